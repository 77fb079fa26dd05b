"""A group's table as HTML. Cells are joined here, since a template takes too long over ten thousand of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any

from django.template import Context
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from approvals.groups import parts
from approvals.groups.comparison import Comparison, Item
from approvals.inspection.flags import Flag
from approvals.models import Person
from approvals.pages.templatetags.pages import marked, when
from content import masking, money
from content.alike import amounts
from content.alike.amounts import Amount
from content.alike.patterns import SLOT, Change
from content.alike.table import TEXTS, Column, Part, Shared
from content.html import markup
from ledger.models import Operation

AROUND_CHANGE = 50  # characters of shared text on each side
AROUND_SLOT = 18
_TAG_OR_HALF = re.compile(r"<[^<>]*(?:>|$)|^[^<>]*>")
_STAND_IN = re.compile("\ue000([0-9]+)\ue001")  # for a slot, while its HTML is read
_VISIBLE_SPACE = str.maketrans({" ": "␣", "\n": "↵", "\r": "␍", "\t": "⇥", "\xa0": "⍽"})
_ABSENT = '<span class="muted">none</span>'
_EMPTY = '<span class="muted">empty</span>'


@dataclass(frozen=True)
class Heading:
    number: int
    label: str
    context: SafeString
    is_fact: bool


@dataclass(frozen=True)
class SharedPart:
    label: str
    kind: str
    html: SafeString
    words: SafeString | None = None  # of HTML


@dataclass
class Line:
    """One operation's row."""

    id: str
    number: str
    url: str
    cells: SafeString
    remarks: SafeString
    review_mark: str
    box: str = ""  # none if it does not wait for this person
    earlier_box: str = ""  # whose tick it keeps, if this person made the present version
    is_flagged: bool = False
    ticked: bool = False
    is_checked: bool = False  # without JavaScript too
    typed_reason: str = ""

    @property
    def name(self) -> str:
        return f"row {self.number}"

    @property
    def first_cell(self) -> SafeString:
        """As web/tick.html, for ticks.js. None of these values is an agent's."""
        fields = ""
        if self.box:
            states = {
                "data-flagged": self.is_flagged,
                f'data-follows="item:{self.earlier_box}"': bool(self.earlier_box),
                "data-suggested": self.ticked,
                "checked": self.is_checked,
            }
            fields = (
                f'<input type="checkbox" name="item:{self.box}" data-operation="{self.id}" '
                f'aria-label="Include {self.name}" {" ".join(name for name, holds in states.items() if holds)}>'
                f'<input type="hidden" name="seen:{self.id}" value="{self.review_mark}">'
            )
        return mark_safe(f'<th scope="row">{fields}<a class="title" href="{self.url}">{self.number}</a></th>')


def _chip(number: int) -> str:
    return f'<span class="slot" title="Column {number}">{number}</span>'


def _with_chips(shared: Shared, text: str, first_slot: int = 0) -> str:
    first, *rest = text.split(SLOT)
    columns = shared.columns[first_slot:]
    return marked(first) + "".join(_chip(c.number) + marked(after) for c, after in zip(columns, rest, strict=False))


def _visible(text: str) -> str:
    return text if text.strip() else text.translate(_VISIBLE_SPACE)


class GroupTable:
    def __init__(self, comparison: Comparison, person: Person) -> None:
        self.table = comparison.table
        self.example = next((item for item in comparison.items if not item.stands_out), comparison.items[0])
        self._context = Context({"user": person})
        self._start, self._end = reverse("operation", args=[self.example.operation.id]).split(
            str(self.example.operation.id)
        )
        self._cell_starts = [_cell_start(column) for column in self.table.columns]

    def url_of(self, operation: Operation) -> str:
        return f"{self._start}{operation.id}{self._end}"

    # What is shared

    @property
    def headings(self) -> list[Heading]:
        return [
            Heading(column.number, column.part.label, _surroundings(column), column.part.kind == "fact")
            for column in self.table.columns
        ]

    def section(self, name: str) -> list[SharedPart]:
        return [self._shared(shared) for shared in self.table.shared if parts.section_of(shared.part) == name]

    def _shared(self, shared: Shared) -> SharedPart:
        part, text = shared.part, shared.pattern.text
        if not shared.columns:
            holder = self.example.operation if self.example.index in shared.fits else None
            html = self._value(part, text, holder)
        else:
            html = _with_chips(shared, text)
        if shared.is_optional:
            html += ' <span class="muted small">where there is one</span>'
        words = _words_of(shared) if part.kind == "html" and text != SLOT else None
        is_short = part.kind not in ("text", "html", "markdown", "code") or text == SLOT
        return SharedPart(part.label, "short" if is_short else part.kind, mark_safe(html), words)

    def _value(self, part: Part, text: str | None, operation: Operation | None) -> str:
        if text is None:
            return _ABSENT
        if not text:
            return _EMPTY
        if part.kind == "time":
            return when(self._context, datetime.fromisoformat(text))
        if part.kind == "file" and operation:
            place = "pictures" if parts.is_picture(part) else f"attachments/{part.key.split()[-1]}"
            return f'{text} <a href="{self.url_of(operation)}versions/{operation.version}/{place}/">Open</a>'
        if text.isascii() and text.isprintable() and text.strip():  # most are, and need no marks
            return escape(text)
        return f"<bdi>{marked(_visible(text))}</bdi>"

    def sums(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "totals": _totals(by_item), "lacking": len(self.table.rows) - len(by_item)}
            for label, by_item in self.table.sums()
        ]

    # A row

    def cells(self, item: Item) -> SafeString:
        cells = []
        for column, start in zip(self.table.columns, self._cell_starts, strict=True):
            tone = ' class="odd"' if column.number in item.row.odd else ""
            value = self._value(column.part, column.values.get(item.index), item.operation)
            cells.append(f"{start}{tone}>{value}</td>")
        return mark_safe("".join(cells))

    def remarks(self, item: Item) -> SafeString:
        """All else that is true of this one and not of the rest, as list items."""
        found = [f'<li class="flag-warning"><span>{each}</span></li>' for each in self._differences(item)]
        found += [self.flag(flag) for flag in item.notes]
        found += [f'<li class="flag-note"><span>{each}</span></li>' for each in self._asides(item)]
        return mark_safe("".join(found))

    def flag(self, flag: Flag, start: str = "") -> SafeString:
        link = f' <a href="{self.url_of(flag.other)}">Open it</a>' if flag.other else ""
        if flag.code == "warning":
            start += "<b>Warning:</b> "
        return mark_safe(f'<li class="flag-{flag.level}"><span>{start}<bdi>{marked(flag.text)}</bdi>{link}</span></li>')

    def _differences(self, item: Item) -> Iterator[str]:
        row = item.row
        for shared, change in sorted(row.changes, key=lambda pair: pair[0].part.kind == "html"):
            yield f"<b>{_label(shared.part)}:</b> {self._change(shared, change, item.operation)}"
        for number, why in row.odd.items():
            column = self.table.columns[number - 1]
            value = self._value(column.part, column.values.get(item.index), item.operation)
            yield f'<b>{_label(column.part)}</b> {_chip(number)} {why}: <mark class="wrap">{value}</mark>'
        for part in row.extra:
            value = self._value(part, part.text, item.operation)
            yield f'<b>{_label(part)}</b>, which the others lack: <ins class="wrap">{value}</ins>'
        if row.lacks:
            yield f"It has no {', '.join(f'<b>{marked(part.label)}</b>' for part in row.lacks)}."

    def _change(self, shared: Shared, change: Change, operation: Operation) -> str:
        text, part = shared.pattern.text, shared.part
        if part.kind not in TEXTS:
            value = self._value(part, change.added, operation)
            return f"<ins>{value}</ins>, where the others have {self._value(part, text, None)}"
        start, end = max(change.start - AROUND_CHANGE, 0), change.end + AROUND_CHANGE

        def shown(first: int, last: int) -> str:
            return _with_chips(shared, _visible(text[first:last]), text.count(SLOT, 0, first))

        before = "…" * (start > 0) + shown(start, change.start)
        after = shown(change.end, end) + "…" * (end < len(text))
        removed = f"<del>{shown(change.start, change.end)}</del>" if change.end > change.start else ""
        added = f"<ins>{marked(_visible(change.added))}</ins>" if change.added else ""
        return f'<bdi class="change">{before}{removed}{added}{after}</bdi>'

    def _asides(self, item: Item) -> Iterator[str]:
        for shared, slot, value in item.row.variants:
            spelled = self._value(shared.part, value, None)
            yield f"In {marked(shared.part.label)}, {_chip(shared.columns[slot].number)} is: {spelled}"
        if item.row.also_lacks:
            yield f"It has no {marked(' or '.join(part.label for part in item.row.also_lacks))}."
        if item.row.order:
            labels = (part.label for part in item.row.order if parts.section_of(part) == "sent")
            yield f"Its fields are in another order: {marked(', '.join(labels))}."
        for flag in item.exempt_from:
            yield f"Not true of this one: <bdi>{marked(flag.text)}</bdi>"


def _totals(by_item: dict[int, Amount]) -> list[dict[str, Any]]:
    """For each currency. sums.js adds up the rows that are ticked, as whole numbers of the last decimal."""
    found = []
    for unit in sorted({unit for _, unit in by_item.values()}):
        numbers = {index: number for index, (number, each) in by_item.items() if each == unit}
        [text] = amounts.totals((number, unit) for number in numbers.values())
        decimals = max(len(f"{number:f}".partition(".")[2]) for number in numbers.values())
        decimals = max(decimals, money.DECIMALS.get(unit, 0))
        by_row = " ".join(f"{index + 1}:{number:.{decimals}f}".replace(".", "") for index, number in numbers.items())
        found.append({"text": text, "decimals": decimals, "by_row": by_row})
    return found


def _label(part: Part) -> str:
    return marked(part.label) + (" (read by Sendoff)" if part.kind == "fact" else "")


def _cell_start(column: Column) -> str:
    """With what stands before its value where there is no room for columns."""
    if column.slots[0][0].pattern.text == SLOT and len(column.slots) == 1:
        return format_html('<td data-label="{}"', column.part.label)
    return f'<td data-slot="{column.number}"'


def _surroundings(column: Column) -> SafeString:
    """A few words from each side of its first slot."""
    shared, slot = column.slots[0]
    before, after = shared.pattern.shared[slot : slot + 2]
    before, after = before[-AROUND_SLOT:].rpartition("\n")[2], after[:AROUND_SLOT].partition("\n")[0]
    if shared.part.kind == "html":
        before, after = _TAG_OR_HALF.sub("", before), _TAG_OR_HALF.sub("", after)
    if len(before) == AROUND_SLOT:
        before = before.split(" ", 1)[-1]
    if len(after) == AROUND_SLOT:
        after = after.rsplit(" ", 1)[0]
    if not (before + after).strip():
        return SafeString()
    return format_html("{}▢{}", marked(before), marked(after))


def _words_of(shared: Shared) -> SafeString:
    first, *rest = (text.replace("\ue000", "\ufffd") for text in shared.pattern.shared)
    source = first + "".join(f"\ue000{c.number}\ue001{after}" for c, after in zip(shared.columns, rest, strict=True))
    reading = markup.read(source)
    links = [f"{link.text} → {link.target}" for link in reading.links]
    words = marked(masking.mask("\n".join([reading.text, *reading.labels, *links])))
    return mark_safe(_STAND_IN.sub(lambda found: _chip(int(found[1][:4])), words))
