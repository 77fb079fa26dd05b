"""A line for a reviewer, filled from fields: "Refund {amount}" gives "Refund $1,250.00"."""

import re
from decimal import Decimal
from string import Formatter
from typing import Any

from adapters import exact
from adapters.amounts import Amounts
from adapters.fields import field_at
from content.masking import mask_value
from content.money import NUMERAL

_NUMBER_FORMAT = re.compile(r"cents|,|,?\.\df")
MAX_VALUE = 80


def usable_template(template: str) -> str:
    for _, name, spec, conversion in Formatter().parse(template):
        if name == "" or conversion or (spec and not _NUMBER_FORMAT.fullmatch(spec)):
            raise ValueError("takes {field}, {field.inner}, {field|other}, {field:cents} and {field:,.2f}")
    return template


def summarise(template: str, fields: Any, amounts: Amounts, currency: str, limit: int = MAX_VALUE) -> str | None:
    """None if a field is missing or is not the number expected: no summary is better than a wrong one."""
    pieces = []
    for literal, names, spec, _ in Formatter().parse(template):
        pieces.append(literal)
        if names is None:
            continue
        name = _first_given(fields, names.split("|"))
        value = mask_value(field_at(fields, name), name)
        if amounts.is_amount(name) and not spec:
            money = amounts.money(name, value, currency)
            shown = str(money) if money else None
        elif amounts.currency == f"{{{name}}}" and currency:
            shown = currency
        else:
            shown = _shown(value, spec or "", limit)
        if shown is None:
            return None
        pieces.append(shown)
    return "".join(pieces)


def _first_given(fields: Any, names: list[str]) -> str:
    return next((name for name in names if field_at(fields, name) not in (None, "")), names[-1])


def _shown(value: Any, spec: str, limit: int) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else exact.dumps(value).decode()
    if not spec:
        text = " ".join(text[: limit * 2].split())
        return text if len(text) <= limit else text[:limit] + "…"
    if not NUMERAL.fullmatch(text):
        return None
    if spec == "cents":
        text, spec = f"{text}e-2", ",.2f"
    number = Decimal(text)
    rounded = format(number, spec)
    return rounded if Decimal(rounded.replace(",", "")) == number else format(number, ",f")  # never round money
