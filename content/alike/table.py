"""Many items as what they share, once, and a row for each with all that differs.

Nothing is lost: the patterns and an item's row spell each of its parts exactly.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from html import unescape
from typing import Literal, NamedTuple

from content.alike import amounts, oddities, patterns
from content.alike.amounts import Amount
from content.alike.patterns import SLOT, Change, Fit, Pattern

# A text is cut into what is shared and what is not. The other kinds are compared whole.
# A "field" is a text if it is usually long, and else a value. A "fact" is not the items' own, and shares no column.
Kind = Literal["line", "text", "html", "markdown", "code", "value", "field", "fact", "address", "time", "file"]
TEXTS = ("line", "text", "html", "markdown", "code")
_LONG = ("text", "html", "markdown", "code")
MAX_VALUE = 60  # characters
MAX_SLOTS = 60  # in one text; with more, it is shown whole in each row
_WHOLE = Pattern(SLOT)


class Part(NamedTuple):
    key: str  # unique within an item, and the same for the same place in another
    label: str
    text: str
    kind: Kind
    amount: tuple[Decimal, str] | None = None


@dataclass
class Shared:
    """A part that more than a few of the items have."""

    part: Part  # of one of them
    pattern: Pattern
    fits: dict[int, Fit]  # by item
    is_optional: bool  # it is short and more than a few lack it, so its column says who has it
    columns: list["Column"] = field(default_factory=list)  # the one that fills each slot


@dataclass
class Column:
    """One slot, or several that nearly always hold the same: a name in the subject and in the greeting."""

    number: int
    slots: list[tuple[Shared, int]]
    values: dict[int, str]  # by item
    amounts: dict[int, Amount] = field(default_factory=dict)

    @property
    def part(self) -> Part:
        return self.slots[0][0].part


@dataclass
class Row:
    """What an item has beside its values in the columns."""

    changes: list[tuple[Shared, Change]] = field(default_factory=list)
    variants: list[tuple[Shared, int, str]] = field(default_factory=list)  # slots that differ from their column
    extra: list[Part] = field(default_factory=list)
    lacks: list[Part] = field(default_factory=list)
    also_lacks: list[Part] = field(default_factory=list)  # as many others do
    order: list[Part] = field(default_factory=list)  # its parts, if they are not in the usual order
    odd: dict[int, str] = field(default_factory=dict)  # why, by the column's number

    @property
    def stands_out(self) -> bool:
        return bool(self.changes or self.extra or self.lacks or self.odd)


class Table:
    def __init__(self, items: Sequence[Sequence[Part]]) -> None:
        self.shared: list[Shared] = []
        self.columns: list[Column] = []
        self.rows = [Row() for _ in items]
        self.few = oddities.few_of(len(items))
        by_key: dict[str, dict[int, Part]] = defaultdict(dict)
        for index, parts in enumerate(items):
            for part in parts:
                by_key[part.key][index] = part
        self._by_key = by_key
        for parts_by_item in by_key.values():
            self._add(parts_by_item)
        self._note_orders(items)
        for column in self.columns:
            column.amounts = self._amounts_in(column)
            for index, why in _oddities(column).items():
                self.rows[index].odd.setdefault(column.number, why)

    def sums(self) -> list[tuple[str, dict[int, Amount]]]:
        """Each series of amounts, by item, with its label. Those in texts count only if no field holds one."""
        found = []
        for parts in self._by_key.values():
            stated = {index: part.amount for index, part in parts.items() if part.amount}
            if stated:
                found.append((next(iter(parts.values())).label, stated))
        return found or [(f"Column {c.number}", c.amounts) for c in self.columns if c.amounts]

    def _add(self, parts: Mapping[int, Part]) -> None:
        if len(parts) <= self.few:
            for index, part in parts.items():
                self.rows[index].extra.append(part)
            return
        first = next(iter(parts.values()))
        if first.kind == "field":
            is_long = 2 * sum(len(part.text) > MAX_VALUE for part in parts.values()) > len(parts)
            first = first._replace(kind="text" if is_long else "value")
        lacking = [row for index, row in enumerate(self.rows) if index not in parts]
        is_rare = len(lacking) <= self.few
        is_optional = not is_rare and first.kind not in _LONG
        if is_optional:
            pattern = _WHOLE
        else:
            pattern = _pattern_for(first.kind, [part.text for part in parts.values()], self.few)
            for row in lacking:
                (row.lacks if is_rare else row.also_lacks).append(first)
        fits = {index: _fit(pattern, first.kind, part.text) for index, part in parts.items()}
        shared = Shared(first, pattern, fits, is_optional)
        self.shared.append(shared)
        for index, fit in shared.fits.items():
            if fit.changes:
                self.rows[index].changes += [(shared, change) for change in fit.changes]
        for slot in range(len(pattern.shared) - 1):
            values = {index: value for index, fit in shared.fits.items() if (value := fit.values[slot]) is not None}
            shared.columns.append(self._place(shared, slot, values))

    def _note_orders(self, items: Sequence[Sequence[Part]]) -> None:
        """The order of a JSON object's keys leaves too."""
        orders = [tuple(part.key for part in parts) for parts in items]
        counts = Counter(orders)
        usual = {key: place for place, key in enumerate(max(counts, key=counts.__getitem__, default=()))}
        self.shared.sort(key=lambda shared: usual.get(shared.part.key, len(usual)))
        places = {order: [usual[key] for key in order if key in usual] for order in counts}
        unusual = {order for order, found in places.items() if found != sorted(found)}
        for row, order, parts in zip(self.rows, orders, items, strict=True):
            if unusual and order in unusual:
                row.order = list(parts)

    def _place(self, shared: Shared, slot: int, values: dict[int, str]) -> Column:
        column = next((column for column in self.columns if self._can_share(column, shared, values)), None)
        if column is None:
            self.columns.append(Column(len(self.columns) + 1, [(shared, slot)], values))
            return self.columns[-1]
        column.slots.append((shared, slot))
        for index, value in values.items():
            if column.values.setdefault(index, value) != value:
                self.rows[index].variants.append((shared, slot, value))
                if not _read_alike(value, column.values[index]):
                    self.rows[index].odd[column.number] = "is not the same everywhere"
        return column

    def _can_share(self, column: Column, shared: Shared, values: dict[int, str]) -> bool:
        if shared.is_optional or column.slots[0][0].is_optional or shared.part.kind not in TEXTS:
            return False
        if column.part.kind in ("time", "file", "fact"):
            return False
        same = different = 0
        for index, value in values.items():
            other = column.values.get(index, value)
            if value != other and not _read_alike(value, other):
                different += 1
            elif value:
                same += 1
            if different > self.few:
                return False
        return same > 3 * different

    def _amounts_in(self, column: Column) -> dict[int, Amount]:
        if column.part.kind not in TEXTS:
            return {index: part.amount for index, part in self._by_key[column.part.key].items() if part.amount}
        for shared, slot in column.slots:
            around = shared.pattern.shared
            at = len(SLOT.join(around[: slot + 1]))
            # A change just beside it may have replaced the currency.
            unsure = {n for n, fit in shared.fits.items() for c in fit.changes if c.start - 5 <= at <= c.end + 5}
            values = {index: value for index, value in column.values.items() if index not in unsure}
            found = amounts.read(values, around[slot], around[slot + 1])
            if found:
                return found
        return {}


def _read_alike(first: str, second: str) -> bool:
    return unescape(first) == unescape(second)


def _pattern_for(kind: Kind, texts: list[str], few: int) -> Pattern:
    [(commonest, times)] = Counter(texts).most_common(1)
    if times == len(texts) or (kind not in TEXTS and times >= len(texts) - few):
        return Pattern(commonest)
    if kind not in TEXTS:
        return _WHOLE
    pattern = patterns.learn(texts)
    return pattern if len(pattern.shared) <= MAX_SLOTS else _WHOLE


def _fit(pattern: Pattern, kind: Kind, text: str) -> Fit:
    if kind in TEXTS or pattern.text in (SLOT, text):
        return pattern.fit(text)
    return Fit([], [Change(0, len(pattern.text), text)])


def _oddities(column: Column) -> dict[int, str]:
    values = column.values
    if not values or column.part.kind == "file":
        return {}
    if column.part.kind == "address":
        return oddities.among_addresses(values)
    if column.part.kind == "time":
        return oddities.among_times({index: datetime.fromisoformat(at).timestamp() for index, at in values.items()})
    numbers = column.amounts or amounts.plain_numbers(values)
    return oddities.among_values(values) | oddities.among_amounts(numbers)
