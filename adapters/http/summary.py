"""The line that tells a reviewer what a request means: "Refund ${amount:cents}" gives "Refund $1,250.00"."""

import re
from decimal import Decimal
from string import Formatter
from typing import Any

from adapters import exact
from content.masking import mask_value

_NUMBER_FORMAT = re.compile(r"cents|,|,?\.\df")
_NUMERAL = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
MAX_VALUE = 80


def usable_template(template: str) -> str:
    for _, name, spec, conversion in Formatter().parse(template):
        if name == "" or conversion or (spec and not _NUMBER_FORMAT.fullmatch(spec)):
            raise ValueError("takes {field}, {field.inner}, {field:cents} and {field:,.2f}")
    return template


def summarise(template: str, fields: Any) -> str | None:
    """None if a field is missing or is not the number expected: no summary is better than a wrong one."""
    pieces = []
    for literal, name, spec, _ in Formatter().parse(template):
        pieces.append(literal)
        if name is not None:
            shown = _shown(mask_value(field_at(fields, name), name), spec or "")
            if shown is None:
                return None
            pieces.append(shown)
    return "".join(pieces)


def field_at(value: Any, name: str) -> Any:
    """What a dotted name such as items.0.price leads to, or None."""
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _shown(value: Any, spec: str) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else exact.dumps(value).decode()
    if not spec:
        text = " ".join(text[: MAX_VALUE * 2].split())
        return text if len(text) <= MAX_VALUE else text[:MAX_VALUE] + "…"
    if not _NUMERAL.fullmatch(text):
        return None
    if spec == "cents":
        text, spec = f"{text}e-2", ",.2f"
    number = Decimal(text)
    rounded = format(number, spec)
    return rounded if Decimal(rounded.replace(",", "")) == number else format(number, ",f")  # never round money
