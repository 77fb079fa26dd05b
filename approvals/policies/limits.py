"""A rule's `total` and `count`: what one payload adds, and whether a sum passes. `totals.py` keeps the sums."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_UP, Context, Decimal
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pydantic import Field

from adapters.base import Seconds, Section
from adapters.fields import count
from approvals.policies.field_tests import OneOrMore, Text, as_read, as_seen, plain_number, values_at
from content.intake import Whole

MAX_KEYS = 100  # for one payload, whose `by` may name a list
_EXACT = Context(prec=100, rounding=ROUND_UP)
_TOO_LARGE = Decimal("1e40")
_CURRENCY = r"(?:(?:us|ca?|au?)?\$|[€£¥₩₹]|usd|eur|gbp|jpy|chf|cad|aud|inr|krw|cny|dollars?|euros?)"
_WRITTEN = re.compile(rf"([+-]?) ?(?:{_CURRENCY} ?)?([+-]?)([0-9.,' _]*[0-9])(?: ?{_CURRENCY})?")
# The whole part and the fraction. Thousands come first, so that "1,250" and "€1.250" get their larger reading.
_SPELLINGS = (
    re.compile(r"([1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,([0-9]{1,2}))?"),
    re.compile(r"([0-9]{1,3}(?:[,' _][0-9]{2,3})*[,' _][0-9]{3}|[0-9]*)(?:\.([0-9]+))?"),
    re.compile(r"([0-9]{1,3}(?:[' ][0-9]{3})+|[0-9]+),([0-9]{1,2})"),
)
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


class Bucket(NamedTuple):
    """Operations that are added up together."""

    counter: str  # see `Rule.counters`
    key: str  # the values of `by`


@dataclass(frozen=True)
class Sum:
    known: Decimal = Decimal(0)
    operations: int = 0
    unreadable: int = 0  # those of them whose amount could not be read

    def plus(self, amount: Decimal | None, times: int = 1) -> "Sum":
        if amount is None:
            return Sum(self.known, self.operations + times, self.unreadable + times)
        return Sum(_EXACT.fma(amount, times, self.known), self.operations + times, self.unreadable)


Shares = dict[Bucket, Decimal | None]  # what one payload adds to each; None if its amount cannot be read
Sums = Mapping[Bucket, Sum]


def read_amount(value: Any) -> Decimal | None:
    """Also as text such as "$1,250.00" or "12,50 EUR". A negative one counts as nothing."""
    number = plain_number(value)
    if number is None and isinstance(value, str) and len(value) < 60:
        number = _written_amount(as_seen(value).strip())
    if number is None or number >= _TOO_LARGE:
        return None
    return max(number, Decimal(0))


def _written_amount(text: str) -> Decimal | None:
    written = _WRITTEN.fullmatch(text)
    if written is None:
        return None
    for spelling in _SPELLINGS:
        parts = spelling.fullmatch(written[3])
        if parts:
            sign = "-" if "-" in (written[1], written[2]) else ""
            return Decimal(f"{sign}0{re.sub('[^0-9]', '', parts[1])}.{parts[2] or ''}")
    return None


def _key_part(value: Any) -> str | None:
    """The same for the spellings that a receiver may take for one value."""
    if isinstance(value, str):
        value = as_read(as_seen(value).strip()).rstrip("/ ")
        if value.isascii() and value.isdigit():
            return value.lstrip("0") or "0"
    number = plain_number(value)
    if number is not None and abs(number.adjusted()) < 60:
        return f"{_EXACT.normalize(number):f}"
    if isinstance(value, str | bool):
        return str(value).lower() or None
    return None


def _key_parts(payload: dict[str, Any], field: str) -> set[str | None]:
    found: list[Any] = []
    for value in values_at(payload, field):
        found += value if value and isinstance(value, list) else [value]
    return set(map(_key_part, found))


class Limit(Section):
    by: OneOrMore[Text] | None = Field(
        None, description="Keep apart by the value of this field, such as json.payment. Without it, all go together."
    )
    within: Seconds = Field(description="For how long what was sent counts. What is still open always does.")
    over: Decimal | int

    def amount(self, payload: dict[str, Any]) -> Decimal | None:
        raise NotImplementedError

    def describe(self, *, sure: bool = True) -> str:
        raise NotImplementedError

    def keys_of(self, payload: dict[str, Any]) -> tuple[list[str], bool]:
        """Those that it counts toward, and whether they are all of them."""
        found = [_key_parts(payload, field) for field in self.by or ()]
        readable = [sorted(filter(None, parts)) for parts in found]
        if prod(map(len, readable)) > MAX_KEYS:
            return [], False
        return ["\n".join(parts) for parts in product(*readable)], all(None not in parts for parts in found)

    def holds(self, counter: str, payload: dict[str, Any], others: Sums) -> bool | None:
        keys, complete = self.keys_of(payload)
        amount = self.amount(payload)
        sums = [others.get(Bucket(counter, key), Sum()).plus(amount) for key in keys] or [Sum().plus(amount)]
        if any(each.known > self.over for each in sums):
            return True
        if not complete or any(each.unreadable for each in sums):
            return None
        return False

    @property
    def scope(self) -> str:
        unit, size = next((pair for pair in _UNITS if self.within % pair[1] == 0), _UNITS[-1])
        words = f"within {count(round(self.within / size), unit)}"
        if self.by:
            words += f" with the same {' and '.join(self.by)}"
        return words


class Count(Limit):
    over: Whole = Field(ge=0, description="It matches when there are more operations than this, this one included.")

    def amount(self, payload: dict[str, Any]) -> Decimal:
        return Decimal(1)

    def describe(self, *, sure: bool = True) -> str:
        return f"there {'are' if sure else 'may be'} more than {count(self.over, 'operation')} {self.scope}"


class Total(Limit):
    field: Text = Field(description="The amount to add up, such as json.amount or json.lines.*.price.")
    over: Decimal = Field(ge=0, description="It matches when the sum is above this, this operation included.")

    def amount(self, payload: dict[str, Any]) -> Decimal | None:
        own = Sum()
        for value in values_at(payload, self.field):
            own = own.plus(read_amount(value))
        return None if own.unreadable else own.known

    def describe(self, *, sure: bool = True) -> str:
        return f"{self.field} {'totals' if sure else 'may total'} more than {self.over:,} {self.scope}"
