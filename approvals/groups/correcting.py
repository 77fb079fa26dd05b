"""One correction to what a group shares, made to each member as an edit of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

from approvals import editing
from approvals.actions import Refusal
from approvals.actions.answers import answer_of
from approvals.groups import parts
from content.alike.table import Shared, Table
from ledger.models import Operation, Version

MAX_LENGTH = 5000
ONE_PART = "Those words were found in only one of its text and its HTML, and recipients get both."
_CORRECTED = ("line", "text", "html", "markdown", "code", "value")
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"  # of a script in which a word stands apart
_SPELLINGS = {"&": "&amp;|&", "<": "&lt;", ">": "&gt;", "'": "'|&#39;|&#x27;|&apos;", '"': '"|&quot;|&#34;'}
_MARKUP = re.compile(r"<style\b.*?(?:</style>|$)|<[^<>]*>|&#?\w+;", re.IGNORECASE | re.DOTALL)
_WORDED_ATTRIBUTE = re.compile(r"""\b(?:href|alt|title)\s*=\s*(?:"([^"]*)"|'([^']*)')""", re.IGNORECASE)


@dataclass(frozen=True)
class Correction:
    old: str
    new: str

    def _finder(self, spellings: dict[str, str], space: str) -> re.Pattern[str]:
        """Whole words only, wherever their lines happen to break."""
        words = ("".join(f"(?:{spellings.get(c) or re.escape(c)})" for c in word) for word in self.old.split())
        start = f"(?<!{_LETTER})" if re.match(_LETTER, self.old) else ""
        end = f"(?!{_LETTER})" if re.match(_LETTER, self.old[-1]) else ""
        return re.compile(start + space.join(words) + end)

    @cached_property
    def _in_text(self) -> re.Pattern[str]:
        return self._finder({}, r"\s+")

    @cached_property
    def _in_html(self) -> re.Pattern[str]:
        return self._finder(_SPELLINGS, r"(?:\s|&nbsp;)+")

    def applied_to(self, shared: Shared, index: int) -> tuple[str, str]:
        """One item's text, before and after. What is its own, such as a name, is left alone."""
        pieces = list(shared.pattern.pieces(shared.fits[index]))
        text = "".join(piece for _, piece in pieces)
        is_html = shared.part.kind == "html"
        own, at = [], 0
        for is_shared, piece in pieces:
            if not is_shared:
                own.append((at, at + len(piece)))
            at += len(piece)
        markup = list(_markup_in(text)) if is_html else []

        def replace(found: re.Match[str]) -> str:
            start, end = found.span()
            if any(a < end and start < b for a, b in own) or any(_cuts(start, end, a, b) for a, b in markup):
                return found[0]
            return escape(self.new).replace("\n", "<br>") if is_html else self.new

        return text, (self._in_html if is_html else self._in_text).sub(replace, text)


def _cuts(start: int, end: int, first: int, last: int) -> bool:
    """Whether a match overlaps some markup without holding all of it, as it may hold an entity."""
    return first < end and start < last and not (start <= first and last <= end)


def _markup_in(html: str) -> Iterator[tuple[int, int]]:
    """Tags and styles, but for the targets of links and the words in attributes."""
    for found in _MARKUP.finditer(html):
        at = found.start()
        for attribute in _WORDED_ATTRIBUTE.finditer(html, at, found.end()):
            start, end = attribute.span(attribute.lastindex or 0)
            yield at, start
            at = end
        yield at, found.end()


def edited(correction: Correction, table: Table, index: int, operation: Operation) -> dict[str, Any] | Refusal | None:
    """The corrected payload of one of the table's items. None if it lacks the words."""
    texts = {
        shared.part.key: correction.applied_to(shared, index)
        for shared in table.shared
        if index in shared.fits and shared.part.kind in _CORRECTED and parts.section_of(shared.part) == "sent"
    }
    if all(before == after for before, after in texts.values()):
        return None
    both = [texts.get(f"sent body {label}") for label in ("Text", "HTML")]
    if all(both) and len({pair[0] == pair[1] for pair in both if pair}) > 1:
        return Refusal(422, "invalid", ONE_PART)
    [version] = Version.objects.load(operation_id=[operation.id], number=[operation.version])
    fields = [field for field in editing.fields_of(operation, version) if field.kind in ("line", "text")]
    typed = {}
    for key, (before, after) in texts.items():
        holders = _holders(fields, key, before)
        typed.update({field.name: after for field in holders if after != before})
    if not typed:
        return Refusal(422, "invalid", "Those words are in a part that cannot be edited.")
    return answer_of(editing.edited_payload, operation, typed, version)


def _holders(fields: list[editing.Field], key: str, text: str) -> list[editing.Field]:
    """The editor's fields for one part. Another field may hold the same text by chance, and as its own."""
    same = [field for field in fields if field.value == text]
    if key.startswith("sent field "):
        return [field for field in same if key.startswith(f"sent field {'.'.join(map(str, field.path))} ")]
    return [field for field in same if not field.parent]
