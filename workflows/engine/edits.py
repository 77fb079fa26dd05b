"""What reviewers changed by hand in a payload, and how to make the same change in another text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any
from uuid import UUID

from adapters import exact
from adapters.mail.payload import as_written
from content import diff, intake, masking
from ledger.models import Version
from workflows.language.references import spelled

MISSING: Any = object()
MAX_CORRECTIONS = 50  # past this, an edit counts as one, which keeps applying it linear
CONTEXT = 2  # tokens: a word and the space beside it

_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_TOKEN = re.compile(rf"{_FIGURE.pattern}|[^\W\d]+|\s+|.", re.DOTALL)


def _places(words: str, text: str) -> list[int]:
    """Where the words stand in the text, other than as part of a longer word or figure."""
    if not words.strip():
        return []
    spans = (found.span() for found in re.finditer(re.escape(words), text))
    return [start for start, end in spans if not _is_inside_a_token(text, start) and not _is_inside_a_token(text, end)]


def _is_inside_a_token(text: str, at: int) -> bool:
    start = max(at - 2, 0)
    tokens = _TOKEN.finditer(text, start, at + 2)
    return any(token.start() < at < token.end() and not token[0].isspace() for token in tokens)


@dataclass(frozen=True)
class Correction:
    """`old` became `new`, between `left` and `right`."""

    left: str
    old: str
    new: str
    right: str

    @property
    def is_of_a_figure(self) -> bool:
        return bool(self.dropped_figures and _FIGURE.search(self.new)) and len(self.old + self.new) <= 80

    @property
    def dropped_figures(self) -> set[str]:
        return set(_FIGURE.findall(self.old)) - set(_FIGURE.findall(self.new))

    def is_made_in(self, text: str) -> bool:
        if not self.new.strip():
            return not _places(self.old.strip(), text)
        if self.old.strip() not in self.new and _places(self.left + self.old + self.right, text):
            return False
        return bool(_places(self.new.strip(), text))

    def is_due_in(self, text: str) -> bool:
        """Whether the text still has the passage as it was."""
        return not self.is_made_in(text) and bool(_places(self.left + self.old + self.right, text))

    def leaves_a_figure_in(self, text: str) -> bool:
        return not self.dropped_figures.isdisjoint(_FIGURE.findall(text))

    def applied_to(self, text: str) -> str:
        """The text is unchanged unless the passage stands in it exactly once. For a figure, one side will do."""
        surroundings = [(self.left, self.right)]
        if self.is_of_a_figure:
            surroundings += [sides for sides in ((self.left, ""), ("", self.right)) if re.search(r"\w", "".join(sides))]
        for left, right in surroundings:
            places = _places(left + self.old + right, text)
            if len(places) == 1:
                start = places[0] + len(left)
                return text[:start] + self.new + text[start + len(self.old) :]
        return text


def corrections_between(before: str, after: str) -> list[Correction]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    hunks = list(diff.hunks(old, new, CONTEXT))
    if len(hunks) > MAX_CORRECTIONS:
        hunks = [[*hunks[0], *hunks[-1]]]
    found = []
    for hunk in hunks:
        changes = [step for step in hunk if step[0] != "equal"]
        _, old_start, _, new_start, _ = changes[0]
        _, _, old_end, _, new_end = changes[-1]
        left = "".join(old[hunk[0][1] : old_start]).rpartition("\n")[2]
        right = "".join(old[old_end : hunk[-1][2]]).partition("\n")[0]
        found.append(Correction(left, "".join(old[old_start:old_end]), "".join(new[new_start:new_end]), right))
    return found


@dataclass(frozen=True)
class Edit:
    """One field that was changed by hand. Either value is `MISSING` if the field was added or removed."""

    version: int
    path: intake.Path
    before: Any
    after: Any

    @property
    def texts(self) -> list[str]:
        return ["" if value is MISSING else spelled(value) for value in (self.before, self.after)]

    @cached_property
    def corrections(self) -> list[Correction]:
        return corrections_between(*self.texts)

    @cached_property
    def secrets(self) -> list[str]:
        return list(masking.secrets_in({str(self.path[-1]): self.texts}).values())

    def may_quote(self, correction: Correction) -> bool:
        """A part of a secret, quoted without what surrounds it, would no longer be masked."""
        parts = [part for part in (correction.old.strip(), correction.new.strip()) if part]
        return not any(part in secret or secret in part for part in parts for secret in self.secrets)


def hand_edits(operation_id: UUID) -> list[Edit]:
    """Oldest first. Edits that follow each other count as one, so that one which was taken back is none."""
    versions = Version.objects.filter(operation_id=operation_id).exclude(payload="").order_by("number")
    grouped = groupby(versions.only("number", "by_agent", "payload"), key=lambda version: version.by_agent)
    found: list[Edit] = []
    for proposed, edited in pairwise(list(group)[-1] for _, group in grouped):
        if proposed.by_agent:
            before, after = (as_written(exact.loads(version.payload)) for version in (proposed, edited))
            found += _differences(edited.number, (), before, after)
    return found


def _differences(version: int, path: intake.Path, before: Any, after: Any) -> Iterator[Edit]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(version, (*path, key), before.get(key, MISSING), after.get(key, MISSING))
    elif _is_list_of_objects(before) and _is_list_of_objects(after) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(version, (*path, index), *pair)
    elif before != after:
        yield Edit(version, path, before, after)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def value_at(value: Any, path: intake.Path) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return MISSING
    return value


def make_again(edits: list[Edit], payload: dict[str, Any]) -> list[str]:
    """Make the edits in a payload that was filled in anew. Returns a warning for each that has no place in it."""
    warnings = []
    for edit in edits:
        holder, value = value_at(payload, edit.path[:-1]), value_at(payload, edit.path)
        if not isinstance(holder, dict):
            warnings.append(_lost(edit, None))
        elif edit.after is MISSING:
            holder.pop(edit.path[-1], None)
        elif value == edit.before or not all(isinstance(text, str) for text in (value, edit.before, edit.after)):
            holder[edit.path[-1]] = edit.after
        elif value != edit.after:
            for correction in edit.corrections:
                if not correction.is_made_in(value):
                    value = correction.applied_to(value)
                if not correction.is_made_in(value):
                    warnings.append(_lost(edit, correction))
            holder[edit.path[-1]] = value
    return warnings


def _lost(edit: Edit, correction: Correction | None) -> str:
    field = intake.fault(edit.path, "").path
    warning = f"This does not hold an edit that was made by hand in version {edit.version}, in {field}"
    if correction is None or not edit.may_quote(correction):
        return f"{warning}."
    old, new = (masking.excerpt(text, 200) for text in (correction.old, correction.new))
    if not old:
        return f"{warning}: “{new}” had been added."
    if not new:
        return f"{warning}: “{old}” had been removed."
    return f"{warning}: “{old}” had been changed to “{new}”."
