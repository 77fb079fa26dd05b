"""A word-level diff in close to linear time.

Lines are aligned first, then the words of those that differ. Long stretches are split at items that occur once on
each side, and only short ones go to difflib, whose time is quadratic. Past a budget, a change shows as one block.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

Piece = tuple[Literal["same", "removed", "added"], str]
_Stretch = tuple[list[str], list[str]]

SMALL = 200 * 200  # pairs of items that difflib gets at once
BUDGET = 3_000_000  # steps for one diff
_MAX_DEPTH = 8
_WORD = re.compile(r" ?\d+(?:[.,]\d+)+|[\u3040-\u9fff]| ?[^\W\u3040-\u9fff]+|.", re.DOTALL)


def pieces(old: str, new: str) -> list[Piece]:
    """Without the added ones they spell `old`; without the removed ones, `new`."""
    aligner, found = _Aligner(), list[Piece]()
    for was, now in aligner.align(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        finer = [(was, now)] if was is now or aligner.budget < 0 else aligner.align(_words(was), _words(now))
        for before, after in finer:
            found += [("same", "".join(before))] if before is after else _replaced("".join(before), "".join(after))
    filled = (piece for piece in found if piece[1])
    return [(kind, "".join(text for _, text in run)) for kind, run in groupby(filled, key=lambda piece: piece[0])]


def _replaced(was: str, now: str) -> list[Piece]:
    space = int(was[:1] == now[:1] == " ")
    return [("same", was[:space]), ("removed", was[space:]), ("added", now[space:])]


def _words(lines: list[str]) -> list[str]:
    return _WORD.findall("".join(lines))


def _shared_start(was: list[str], now: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), min(len(was), len(now)))


def _same(items: list[str]) -> _Stretch:
    return items, items


class _Aligner:
    def __init__(self) -> None:
        self.budget = BUDGET

    def align(self, was: list[str], now: list[str], depth: int = 0) -> Iterator[_Stretch]:
        """Stretches of both sides, in order. An unchanged one is the same list twice."""
        head = _shared_start(was, now)
        tail = _shared_start(was[head:][::-1], now[head:][::-1])
        yield _same(was[:head])
        yield from self._middle(was[head : len(was) - tail], now[head : len(now) - tail], depth)
        yield _same(was[len(was) - tail :])

    def _middle(self, was: list[str], now: list[str], depth: int) -> Iterator[_Stretch]:
        pairs = len(was) * len(now)
        self.budget -= 20 + (pairs if pairs <= SMALL else 3 * (len(was) + len(now)))
        if pairs <= 1 or self.budget < 0 or depth > _MAX_DEPTH:
            yield was, now
        elif pairs <= SMALL:
            for tag, i, j, k, m in SequenceMatcher(None, was, now).get_opcodes():
                yield _same(was[i:j]) if tag == "equal" else (was[i:j], now[k:m])
        elif anchors := _anchors(was, now):
            i = k = 0
            for j, m in [*anchors, (len(was), len(now))]:
                if (j, m) != (i, k):
                    yield from self.align(was[i:j], now[k:m], depth + 1)
                yield _same(was[j : j + 1])
                i, k = j + 1, m + 1
        else:
            yield was, now


def _anchors(was: list[str], now: list[str]) -> list[tuple[int, int]]:
    """The longest series of items that occur once on each side and in the same order."""
    left, right = Counter(was), Counter(now)
    places = {item: m for m, item in enumerate(now) if right[item] == 1 and left[item] == 1}
    unique = [(j, places[item]) for j, item in enumerate(was) if item in places]
    ends: list[int] = []
    ranks = []
    for _, m in unique:
        ranks.append(rank := bisect_left(ends, m))
        ends[rank : rank + 1] = [m]
    series, wanted = [], len(ends) - 1
    for pair, rank in zip(reversed(unique), reversed(ranks), strict=True):
        if rank == wanted:
            series.append(pair)
            wanted -= 1
    return series[::-1]
