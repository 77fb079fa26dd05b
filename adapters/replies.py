"""Reads the body of an HTTP reply: its JSON, the remote's own words in it, and what an agent may be given."""

import json
import re
from contextlib import suppress
from typing import Any

from adapters import exact, intake
from adapters.masking import excerpt, mask_value

MAX_RESULT = 256 * 1024  # a receipt is read whenever its operation is listed

# Where APIs say what went wrong, the most telling first. Spelled as `by_name` spells them.
_WORDS = (
    *("errordescription", "errormessage", "errormessages", "errmsg", "errormsg", "error", "errors"),
    *("message", "detail", "reason", "msg"),
)
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)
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


def complaint(text: str) -> str:
    """What an error says, masked and on one short line. Without a message, the start of the body."""
    body = decode(text)
    words = _message(body)
    if not words and body:
        words = text
    if words.lstrip().lower().startswith(("<!doctype html", "<html")):
        words = "".join(_TITLE.findall(words)[:1])
    return " ".join(excerpt(words, 300).split()).rstrip(".")


def _message(body: Any, depth: int = 0) -> str:
    if isinstance(body, str):
        return body
    if depth > 3:
        return ""
    if isinstance(body, list):
        return "; ".join(filter(None, (_message(item, depth + 1) for item in body[:3])))
    if isinstance(body, dict):
        fields = by_name(body)
        messages = [_message(fields[name], depth + 1) for name in _WORDS if name in fields]
        return ": ".join(dict.fromkeys(filter(None, messages)))
    return ""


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
