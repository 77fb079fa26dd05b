"""A model's text becomes a typed value here, through the same intake as an agent's."""

import re
from collections.abc import Iterable
from typing import Any

from adapters.json_schema import FieldSchema
from approvals.llm.prompts import Schema
from approvals.llm.strict import without_fillers
from content import intake
from content.placeholders import Placeholders, each_text

_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)  # local reasoning models write it into the reply
_FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t\r]*$", re.MULTILINE)


def read(text: str, schema: Schema | None, placeholders: Placeholders) -> Any:
    """The reply with its personal data put back: text, decoded JSON or a pydantic model. Raises `intake.Invalid`."""
    value: Any = _THINKING.sub("", text).strip()
    if not value:
        raise intake.Invalid([intake.fault((), "it is empty")])
    if schema is not None:
        value = _decoded(unfenced(value))
    _refuse(intake.unfit(value))
    try:
        value = each_text(value, placeholders.restore)
    except LookupError as error:
        raise intake.Invalid([intake.fault((), f"it holds a made-up placeholder, [{error.args[0]}]")]) from None
    if isinstance(schema, type):
        return intake.parse(schema, value)
    if schema is not None:
        value = without_fillers(value, schema)
        _refuse(intake.fault(*found) for found in FieldSchema(schema).faults(value, ()))
    return value


def _refuse(faults: Iterable[intake.Fault]) -> None:
    if found := list(faults):
        raise intake.Invalid(found)


def unfenced(text: str) -> str:
    """Words around a single fenced block leave no doubt about what is meant."""
    parts = _FENCE.split(text)
    return parts[1] if len(parts) == 3 else text


def _decoded(text: str) -> Any:
    try:
        value = intake.embedded(text)
        return intake.read_json(text) if value is text else value
    except ValueError as error:
        raise intake.Invalid([intake.fault((), f"it {str(error).removeprefix('The text ')}")]) from None
