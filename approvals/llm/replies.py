"""A model's text becomes a typed value here, through the same intake as an agent's."""

import re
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
    if not (text := _THINKING.sub("", text).strip()):
        raise intake.Invalid([intake.fault((), "it is empty")])
    value = text if schema is None else _decoded(text)
    if faults := list(intake.unfit(value)):
        raise intake.Invalid(faults)
    try:
        value = each_text(value, placeholders.restore)
    except LookupError as error:
        raise intake.Invalid([intake.fault((), f"it holds a made-up placeholder, [{error.args[0]}]")]) from None
    if isinstance(schema, type):
        return intake.parse(schema, value)
    if schema is None:
        return value
    value = without_fillers(value, schema)
    if faults := [intake.fault(*found) for found in FieldSchema(schema).faults(value, ())]:
        raise intake.Invalid(faults)
    return value


def _decoded(text: str) -> Any:
    if len(parts := _FENCE.split(text)) == 3:  # words around a single fenced block leave no doubt
        text = parts[1]
    try:
        value = intake.embedded(text)
        return intake.read_json(text) if value is text else value
    except ValueError as error:
        raise intake.Invalid([intake.fault((), f"it {str(error).removeprefix('The text ')}")]) from None
