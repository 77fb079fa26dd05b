"""Diffs by word and by line, in time and memory that grow only in step with the texts.

rapidfuzz does the aligning. Past the limits, whatever lies between the first and the last change shows as one block.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import groupby, islice
from typing import Literal

from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

Piece = tuple[Literal["same", "removed", "added"], str]
Opcode = tuple[str, int, int, int, int]  # as in difflib

MAX_ITEMS = 500_000  # lines or words, of both sides together
MAX_CHANGES = 10_000

_WORD = re.compile(r" ?\d+(?:[.,]\d+)+|[\u3040-\u9fff]| ?[^\W\u3040-\u9fff]+|.", re.DOTALL)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def hunks(old: Sequence[str], new: Sequence[str], context: int) -> Iterable[Sequence[Opcode]]:
    """Each group of changes, with so many unchanged items around it."""
    return _Matcher(old, new).get_grouped_opcodes(context)


def pieces(old: str, new: str) -> list[Piece]:
    """A diff by word. Without the added pieces they spell `old`; without the removed ones, `new`."""
    found: list[Piece] = []
    words_left = MAX_ITEMS
    for was, now in _stretches(*_split(old, new, _LINE)):
        if was == now or words_left <= 0:
            found += _pieces_of(was, now)
            continue
        old_words, new_words = _split(was, now, _WORD)
        words_left -= len(old_words) + len(new_words)
        for before, after in _stretches(old_words, new_words):
            found += _pieces_of(before, after)
    filled = (piece for piece in found if piece[1])
    return [(kind, "".join(text for _, text in run)) for kind, run in groupby(filled, key=lambda piece: piece[0])]


def unified(old: str, new: str, context: int = 3) -> str:
    """A diff by line, without the two lines that name the files."""
    before, after = _LINE.findall(old), _LINE.findall(new)
    parts = []
    for hunk in hunks(before, after, context):
        first, last = hunk[0], hunk[-1]
        parts.append(f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@\n")
        for change, old_start, old_end, new_start, new_end in hunk:
            if change == "equal":
                parts.append(_signed(" ", before[old_start:old_end]))
            else:
                parts += [_signed("-", before[old_start:old_end]), _signed("+", after[new_start:new_end])]
    return "".join(parts)


def _signed(sign: str, lines: list[str]) -> str:
    text = sign.join(["", *lines])
    return f"{text}\n\\ No newline at end of file\n" if lines and not text.endswith("\n") else text


def _split(old: str, new: str, item: re.Pattern[str]) -> list[list[str]]:
    """Both texts as items. Millions would fill the memory, so then each is its start, what changed, and its end."""
    sides = [[found[0] for found in islice(item.finditer(text), MAX_ITEMS // 2)] for text in (old, new)]
    if max(map(len, sides)) < MAX_ITEMS // 2:
        return sides
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    return [[text[:head], text[head : len(text) - tail], text[len(text) - tail :]] for text in (old, new)]


def _range(start: int, end: int) -> str:
    if start == end:
        return f"{start},0"
    return f"{start + 1},{end - start}"


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    for _, old_start, old_end, new_start, new_end in _Matcher(old, new).get_opcodes():
        yield "".join(old[old_start:old_end]), "".join(new[new_start:new_end])


def _pieces_of(was: str, now: str) -> list[Piece]:
    if was == now:
        return [("same", was)]
    if was.startswith(" ") and now.startswith(" "):
        return [("same", " "), ("removed", was[1:]), ("added", now[1:])]
    return [("removed", was), ("added", now)]


class _Matcher(SequenceMatcher[str]):
    """difflib groups the changes. Its own search for matches would take quadratic time."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old = list(old)
        self._new = list(new)

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        old_end, new_end = len(old) - tail, len(new) - tail
        between = [Match(head + a, head + b, size) for a, b, size in _matches(old[head:old_end], new[head:new_end])]
        return [Match(0, 0, head), *between, Match(old_end, new_end, tail)]


def _shared_length(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _matches(old_items: list[str], new_items: list[str]) -> list[Match]:
    if len(old_items) + len(new_items) > MAX_ITEMS:
        return []
    # rapidfuzz would compare texts by their hashes.
    numbers: dict[str, int] = {}
    old, new = ([numbers.setdefault(item, len(numbers)) for item in items] for items in (old_items, new_items))
    if len(old) * len(new) <= MAX_CHANGES**2:
        edits = Indel.editops(old, new)
    else:
        # It keeps a little less than Indel does, but its cost depends on the number of changes.
        changes = Levenshtein.distance(old, new, score_cutoff=MAX_CHANGES)
        if changes > MAX_CHANGES:
            return []
        edits = Levenshtein.editops(old, new, score_hint=changes)
    return [Match(block.a, block.b, block.size) for block in edits.as_matching_blocks()]
