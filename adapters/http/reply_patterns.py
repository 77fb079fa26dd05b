"""How an `http` channel describes replies: which one is a success, and which failures promise no effect."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from adapters.base import Section
from adapters.fields import as_text, field_at
from adapters.network.replies import decode

ANYTHING = "*"


def _conditions(table: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[str | None]]]:
    """Each dotted path with the values that it may have. TOML reads `a.b = 1` as a nested table."""
    for name, wanted in table.items():
        if isinstance(wanted, dict) and wanted:
            yield from _conditions(wanted, f"{above}{name}.")
        elif isinstance(wanted, list):
            yield above + name, [as_text(value) for value in wanted]
        else:
            yield above + name, [as_text(wanted)]


def _usable(pattern: Any) -> Any:
    if isinstance(pattern, str):
        return pattern
    if not isinstance(pattern, dict):
        raise ValueError("must be a table of fields, such as { ok = true }, or the text that a reply starts with")
    for path, values in _conditions(pattern):
        if not values or None in values:
            raise ValueError(f"must give {path} a text, a number, true or false, or a list of those")
    return pattern


def _filled(pattern: Any) -> Any:
    if not pattern:
        raise ValueError("must not be empty, since it would match every reply")
    return pattern


Pattern = Annotated[Any, PlainValidator(_usable)]


class NoEffect(Section):
    when: Annotated[Pattern, AfterValidator(_filled)] = Field(
        description='Fields of the reply, such as {"error": "too_long"}.'
    )
    means: Literal["invalid", "denied", "blocked", "unreachable", "rate_limited", "over_quota"] = Field(
        "invalid", description="The kind of failure."
    )


def matches(pattern: Pattern, text: str) -> bool:
    """Whether a reply starts with this text, or has one of the given values in each of these fields."""
    if isinstance(pattern, str):
        return text.lstrip().startswith(pattern)
    body = decode(text)
    return all(_is_among(field_at(body, path), values) for path, values in _conditions(pattern))


def _is_among(found: Any, values: list[str | None]) -> bool:
    if found is None or found in ("", [], {}):
        return "" in values
    return as_text(found) in values or (ANYTHING in values and found is not False)
