"""Reads the body of an HTTP reply: leniently to judge it, and strictly to pass it on to the agent."""

import json
import re
from contextlib import suppress
from typing import Any

from adapters import exact
from content import intake
from content.masking import mask_value

MAX_RESULT = 256 * 1024  # a receipt is read whenever its operation is listed

_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_decoder = json.JSONDecoder(parse_float=exact.Number, strict=False)


def decode(text: str) -> Any:
    """The JSON that a text holds, or else the text. Of an object that is cut off or damaged, its first fields."""
    text = text.removeprefix("\ufeff").strip()
    with suppress(ValueError, ArithmeticError, RecursionError):
        return _decoder.decode(text)
    fields, position = {}, 0
    with suppress(ValueError, ArithmeticError, RecursionError):
        while member := _MEMBER.match(text, position):
            fields[_decoder.decode(member[1])], position = _decoder.raw_decode(text, member.end())
    return fields or text


def by_name(fields: dict[str, Any]) -> dict[str, Any]:
    """The same fields, with error_code, errorCode and Error-Code all spelled errorcode."""
    return {name.lower().replace("_", "").replace("-", ""): value for name, value in fields.items()}


def result(body: bytes) -> Any:
    """A JSON reply as the agent gets it: exact numbers, masked secrets. None if it cannot be stored so."""
    if len(body) > MAX_RESULT:
        return None
    try:
        value = intake.read_json(body)
        if any(intake.unfit(value)):
            return None
    except intake.Invalid:
        return None
    return mask_value(value)
