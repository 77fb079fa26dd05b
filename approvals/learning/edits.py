"""The changes that reviewers make most often to an agent's proposals."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple
from uuid import UUID

from adapters import exact
from approvals.learning import examples, outcomes
from approvals.learning.models import Outcome
from content import diff, masking

COMPARED = 100  # the latest edited operations
LONGEST = 50_000  # characters of one payload
MAX_CHARACTERS = 400_000  # of all those that are compared
LISTED = 10
_PASSAGE = 120


class Edit(NamedTuple):
    field: str
    removed: str
    added: str


class Edits(NamedTuple):
    compared: int  # operations
    fields: list[tuple[str, int]]  # each with the number of operations in which it was changed
    passages: list[tuple[Edit, int, UUID]]  # each with its number of operations, and the latest of them


def commonest(query: examples.Query) -> Edits:
    ids = examples.indexed(replace(query, outcomes=[Outcome.EDITED]), COMPARED)
    payloads = examples.payloads_of(outcomes.endings(ids), longest=LONGEST)
    fields, passages = Counter[str](), Counter[Edit]()
    latest: dict[Edit, UUID] = {}
    compared = characters = 0
    for id in sorted(payloads, reverse=True):
        proposed, approved = payloads[id]
        if not approved or characters > MAX_CHARACTERS:
            continue
        compared += 1
        characters += len(proposed) + len(approved)
        made = dict.fromkeys(_edits(exact.loads(proposed), exact.loads(approved), ()))
        fields.update(sorted({edit.field for edit in made}))
        passages.update(list(made))
        for edit in made:
            latest.setdefault(edit, id)
    listed = [(edit, number, latest[edit]) for edit, number in passages.most_common(LISTED)]
    return Edits(compared, fields.most_common(LISTED), listed)


def _edits(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[Edit]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        changed = [key for key in old | new if old.get(key) != new.get(key) or key in ("name", "key")]
        # Masked by name, and as a whole: a diff could cut a secret into pieces that no longer look like one.
        old, new = (masking.mask_value({key: side[key] for key in changed if key in side}) for side in (old, new))
        for key in old | new:
            yield from _edits(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, str) and isinstance(new, str):
        for removed, added in _passages(old, new):
            yield Edit(".".join(path), _shortened(removed), _shortened(added))
    elif isinstance(old, list) and isinstance(new, list):
        before, after = (dict.fromkeys(map(_spelled, side)) for side in (old, new))
        removed, added = (", ".join(item for item in a if item not in b) for a, b in [(before, after), (after, before)])
        yield Edit(".".join(path), _shortened(removed), _shortened(added))
    else:
        yield Edit(".".join(path), _shortened(_spelled(old)), _shortened(_spelled(new)))


def _passages(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Changed words that only a space parts are one passage."""
    for unchanged, run in groupby(diff.pieces(old, new), key=_parts_passages):
        pieces = list(run)
        if not unchanged and any(kind != "same" for kind, _ in pieces):
            removed, added = ("".join(text for kind, text in pieces if kind != other) for other in ("added", "removed"))
            yield removed, added


def _parts_passages(piece: diff.Piece) -> bool:
    return piece[0] == "same" and piece[1] != " "


def _spelled(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return exact.dumps(value).decode()


def _shortened(text: str) -> str:
    line = re.sub(r"\s+", " ", text[: 4 * _PASSAGE]).strip()
    return line if len(line) <= _PASSAGE else f"{line[: _PASSAGE - 1]}…"
