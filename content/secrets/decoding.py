"""A text as its reader will see it, with the way back to where each part stands in the source.

Secrets are looked for in these readings too, since escapes and tags can stand between a name and its value.
"""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from content.secrets import acting
from content.secrets.acting import Span

NEXT_BLOCK = "\v"  # stands where one cell, line or paragraph of HTML ends and another starts

_ESCAPE = re.compile(
    r"(&(?:amp;){0,3}(?:#\d{1,7};?|#[xX][0-9a-fA-F]{1,6};?|[A-Za-z]\w{1,30};)"
    r"""|\\{1,15}+(?:["'/nrt]|u[0-9a-fA-F]{4})|%[2-7][0-9A-F])"""
)
_TAG = re.compile(r"""<(?:/?[A-Za-z]|!--)(?:="[^"<]{0,4000}+"|[^<>]){0,4000}+>""")
_TAGS_AND_SPACE = re.compile(rf"((?:(?<!\s)\s++)?(?:{_TAG.pattern}\s*+)++)")
_BLOCK_TAG = re.compile(r"</?(?:p|div|br|hr|li|t[dhr]|table|d[dt]|h\d|pre|blockquote|title|style|script)\b", re.I)
_SPACE_OUTSIDE_TAGS = re.compile(r"^\s|>\s")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_BLANKS = str.maketrans("\xa0\u2002\u2003\u2009\u202f", "     ", "\xad\u200b\u200c\u200d\u2060\ufeff")


class Reading:
    """`source` with each match of `pattern` replaced by what `read` makes of it."""

    def __init__(self, source: str, pattern: re.Pattern[str], read: Callable[[str], str]) -> None:
        self._written = pattern.split(source)  # every second one is a match
        self._read = self._written.copy()
        meanings = {match: read(match) for match in set(self._written[1::2])}
        self._read[1::2] = [meanings[match] for match in self._written[1::2]]
        self._source = source
        self.text = "".join(self._read)

    @property
    def differs(self) -> bool:
        return len(self._written) > 1

    def in_source(self, spans: Iterable[Span]) -> Iterator[Span]:
        """Where these parts of `text` are written, leaving out the tags and the operators that spell them."""
        for start, end in spans:
            touched = range(bisect_right(self._read_starts, start) - 1, bisect_left(self._read_starts, end))
            yield from filter(None, (self._part(index, start, end) for index in touched))

    def _part(self, index: int, start: int, end: int) -> Span | None:
        written, written_at, read_at = self._written[index], self._written_starts[index], self._read_starts[index]
        if index % 2:
            if self._may_cover(written):
                return written_at, written_at + len(written)
            return None
        first, last = max(start - read_at, 0), min(end - read_at, len(written))
        if first >= last:
            return None
        # To a shell, what follows the `>` of a tag is a file, and what follows the `;` of an entity is a command.
        if first == 0 and index and not self._may_cover(self._written[index - 1]):
            part = written[:last]
            if acting.is_place(part) or (read_at > start and part.isalpha() and part.islower() and not self._is_html):
                return None
        return written_at + first, written_at + last

    def _may_cover(self, written: str) -> bool:
        if written.startswith("&"):
            return self._is_html
        return written.startswith(("\\", "%"))

    @cached_property
    def _is_html(self) -> bool:
        return bool(_TAG.search(self._source))

    @cached_property
    def _written_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._written))]

    @cached_property
    def _read_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._read))]


def unescaped(text: str) -> Reading:
    """With HTML entities, backslash escapes and percent signs read."""
    return Reading(text, _ESCAPE, _character)


def untagged(text: str) -> Reading:
    return Reading(text, _TAGS_AND_SPACE, _gap)


def _character(escape: str) -> str:
    if escape.startswith("%"):
        return chr(int(escape[1:], 16))
    if escape.startswith("&"):
        return html.unescape(re.sub("^&(?:amp;)+(?=.)", "&", escape)).translate(_BLANKS)
    name = escape.lstrip("\\")
    if name.startswith("u"):
        return chr(int(name[1:], 16)).translate(_BLANKS)
    return _CONTROLS.get(name, name)


def _gap(tags: str) -> str:
    if _BLOCK_TAG.search(tags):
        return NEXT_BLOCK
    if _SPACE_OUTSIDE_TAGS.search(tags):
        return " "
    return ""
