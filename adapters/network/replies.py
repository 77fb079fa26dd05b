"""Reads the body of an HTTP reply leniently, to judge it and to quote it."""

import html
import json
import re
from contextlib import suppress
from typing import Any

import nh3

from adapters import exact

_MESSAGE_KEYS = ("message", "detail", "error_description", "error", "errors", "description", "title")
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


def message_in(error: Any) -> str:
    """The message of a JSON error, where most APIs put it."""
    if isinstance(error, list) and error:
        return message_in(error[0])
    if isinstance(error, dict):
        return next(filter(None, (message_in(error.get(key)) for key in _MESSAGE_KEYS)), "")
    return error if isinstance(error, str) else ""


def words_of_page(page: str) -> str:
    """Proxies and firewalls explain themselves in HTML."""
    spaced = page.replace("<", " <")  # or neighbouring paragraphs would run together
    words = html.unescape(nh3.clean(spaced, tags=set(), clean_content_tags={"title", "script", "style"}))
    return " ".join(words.split())
