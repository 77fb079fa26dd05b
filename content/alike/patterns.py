"""What many texts share, as one text with slots, and how each of them differs from that."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from content import diff
from content.secrets.secret_shapes import MASK

SLOT = "\ud800"  # half of a surrogate pair, so no text has it
SAMPLE = 60  # texts that a pattern is learnt from. All are then fitted to it, so none is left out.
MIN_LINES = 40  # characters; fewer equal ones between two changes may be chance, as a blank line is
MIN_SHARED = 20  # the same, for what stands between two slots

_LINE = re.compile(r"[^\n>]*[\n>]|[^\n>]+")  # a tag ends one too, since HTML may have no line breaks
_PUNCTUATION = r"!-/:-@\[-^`{-~\u2010-\u2027\u3000-\u9fff\uff00-\uff20\xa1-\xbf\u20a0-\u20cf"
_WORD = re.compile(rf"{MASK.pattern}|\d+(?:[.,]\d+)+|[^\s{_PUNCTUATION}{SLOT}]+|.", re.DOTALL)
_STOPS = frozenset(".!?。")
_JOINS_VALUES = re.compile(r" *|[-./:@_'’]")  # as in a full name, a date or an address


class Change(NamedTuple):
    """In one text, `added` stands where the pattern has its characters from `start` to `end`."""

    start: int
    end: int
    added: str


class Fit(NamedTuple):
    values: Sequence[str | None]  # one for each slot; None if a change has replaced the slot
    changes: Sequence[Change] = ()


@dataclass(frozen=True)
class Pattern:
    text: str

    @cached_property
    def shared(self) -> list[str]:
        """What stands around its slots."""
        return self.text.split(SLOT)

    def fit(self, text: str) -> Fit:
        values = self._values_in(text)
        if values is not None:
            return Fit(values)
        filled: list[str | None] = []
        changes = []
        for change in _changes(self.text, text):
            removed = self.text[change.start : change.end]
            if removed == SLOT:
                filled.append(change.added)
            else:
                filled += [None] * removed.count(SLOT)
                changes.append(change)
        return Fit(filled, changes)

    def _values_in(self, text: str) -> list[str] | None:
        """The quick way, for a text that has all that is shared."""
        if len(self.shared) == 1:
            return [] if text == self.text else None
        first, *between, last = self.shared
        at, end = len(first), len(text) - len(last)
        if at > end or not text.startswith(first) or not text.endswith(last):
            return None
        values = []
        for shared in between:
            found = text.find(shared, at, end)
            if found < 0:
                return None
            values.append(text[at:found])
            at = found + len(shared)
        return [*values, text[at:end]]

    def pieces(self, fit: Fit) -> Iterator[tuple[bool, str]]:
        """The text that was fitted, each piece with whether it is shared."""
        values = (value for value in fit.values if value is not None)
        at = 0
        for change in [*fit.changes, Change(len(self.text), len(self.text), "")]:
            first, *rest = self.text[at : change.start].split(SLOT)
            yield True, first
            for shared in rest:
                yield False, next(values)
                yield True, shared
            if change.added:
                yield False, change.added
            at = change.end


def learn(texts: Sequence[str]) -> Pattern:
    """A slot is wherever several of them differ. What only one or two have is left for `Pattern.fit` to find."""
    sample = random.Random(0).sample(texts, min(len(texts), SAMPLE))
    model = _most_ordinary(sample)
    # Even positions are the gaps between the model's characters, and odd ones the characters.
    steps = Counter[int]()
    for text in sample:
        for start, end, _ in _changes(model, text):
            steps[2 * start] += 1
            steps[2 * end + 1] -= 1
    enough = max(min(2, len(sample) - 1), len(sample) // 20, 1)
    slots: list[tuple[int, int]] = []
    differing, is_disputed = 0, False
    for position, following in pairwise(sorted(steps)):
        differing += steps[position]
        if differing < enough:
            is_disputed |= 10 * differing > len(sample)  # one odd text among many says nothing of the rest
            continue
        start, end = position // 2, following // 2
        if slots and _is_chance(model[slots[-1][1] : start], is_disputed):
            start = slots.pop()[0]
        slots.append((start, end))
        is_disputed = False
    edges = [0, *(edge for slot in slots for edge in slot), len(model)]
    return Pattern(SLOT.join(model[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))


def _is_chance(between_slots: str, is_disputed: bool) -> bool:
    return bool(_JOINS_VALUES.fullmatch(between_slots)) or (is_disputed and len(between_slots) < MIN_SHARED)


def _most_ordinary(texts: Sequence[str]) -> str:
    """It has most of the words that the majority has, and the fewest others."""
    vocabularies = [set(text.split()) for text in texts]
    counts = Counter(word for words in vocabularies for word in words)
    usual = {word for word, count in counts.items() if 2 * count > len(texts)}
    return min(zip(texts, vocabularies, strict=True), key=lambda pair: len(pair[1] ^ usual))[0]


def _changes(old: str, new: str) -> Iterator[Change]:
    """Lines are compared first, which is quick, and then the words of those that differ."""
    if old == new:
        return
    for start, end, lines in _compare(old, new, _LINE):
        for change in _compare(old[start:end], lines, _WORD):
            yield Change(start + change.start, start + change.end, change.added)


def _compare(old: str, new: str, item: re.Pattern[str]) -> Iterator[Change]:
    old_items, new_items = ([found[0] for found in item.finditer(text)] for text in (old, new))
    at = list(accumulate(map(len, old_items), initial=0))
    stretches: list[list[int]] = []
    for hunk in diff.hunks(old_items, new_items, 0):
        _, a, _, c, _ = hunk[0]
        _, _, b, _, d = hunk[-1]
        if stretches and _belong_together(old, at, stretches[-1], [a, b, c, d], by_line=item is _LINE):
            a, _, c, _ = stretches.pop()
        stretches.append([a, b, c, d])
    for a, b, c, d in stretches:
        while a < b and c < d and old_items[a] == new_items[c]:
            a, c = a + 1, c + 1
        while a < b and c < d and old_items[b - 1] == new_items[d - 1]:
            b, d = b - 1, d - 1
        starts_with_stop = a == b and c < d and new_items[c] in _STOPS
        if starts_with_stop and old_items[b : b + 1] == new_items[d : d + 1] == [new_items[c]]:
            a, b, c, d = a + 1, b + 1, c + 1, d + 1  # an added sentence ends with a stop, and does not start with one
        yield Change(at[a], at[b], "".join(new_items[c:d]))


def _belong_together(old: str, at: list[int], first: list[int], second: list[int], *, by_line: bool) -> bool:
    """Whether what is equal between two changes is so little that they read better as one."""
    between = old[at[first[1]] : at[second[0]]]
    if by_line:
        return len(between) < MIN_LINES
    if not between.strip(" "):
        return True
    if SLOT in old[at[first[0]] : at[second[1]]] or "\n" in between:
        return False
    shorter = min(max(b - a, d - c) for a, b, c, d in (first, second))
    return second[0] - first[1] <= min(shorter - 1, 3)
