"""JSON Schema's `format` and `pattern`, for the text in an answer."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Annotated, Any

from pydantic import StringConstraints, TypeAdapter, ValidationError
from pydantic_core import SchemaError

_COUNT = re.compile(r"\{\s*(?:[0-9]+\s*,\s*)?([0-9]+)[\s,]*\}")
_SLOW_TO_COMPILE = re.compile(r"\(\?[^:]|\\[pP]")
_ASCII_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[0-9A-Za-z_]", r"\W": "[^0-9A-Za-z_]"}  # as in ECMAScript
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"


def _written_as(pattern: str, read: Callable[[str], Any] = str) -> Callable[[str], bool]:
    def holds(text: str) -> bool:
        try:
            return bool(re.fullmatch(pattern, text) and read(text))
        except ValueError:
            return False

    return holds


# Any other format is only a remark, as the specification has it.
FORMATS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "email": ("be a mail address", _written_as(r"[^@\s<>,]+@[^@\s<>,.]+(\.[^@\s<>,.]+)+")),
    "uri": ("be a whole address, such as https://example.test/page", _written_as(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")),
    "uuid": ("be a UUID", _written_as(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")),
    "date": ("be a date, such as 2031-05-17", _written_as(_DAY, date.fromisoformat)),
    "date-time": (
        "be a time with its offset, such as 2031-05-17T09:00:00+02:00",
        _written_as(rf"{_DAY}T[0-9:]{{8}}(\.[0-9]+)?(Z|[+-][0-9:]{{5}})", datetime.fromisoformat),
    ),
}


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> TypeAdapter[str]:
    """Pydantic's engine takes linear time. With `re`, an agent's pattern could hold up the server for hours."""
    in_ascii = re.sub(r"\\.", lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), pattern)
    return TypeAdapter(Annotated[str, StringConstraints(pattern=in_ascii)])


def size_of(pattern: str) -> int:
    """At most how long it is with its repeats written out. Compiling and matching take time in proportion."""
    length, times = len(pattern), 1
    for count in _COUNT.finditer(pattern):
        if pattern[count.start() - 1] in ")}?+*":  # it repeats more than one character
            times *= max(int(count[1]), 1)
        else:
            length += int(count[1])
    return length * times


def usable_pattern(pattern: str) -> str:
    if not _SLOW_TO_COMPILE.search(pattern):
        with suppress(SchemaError):
            _compiled(pattern)
            return pattern
    raise ValueError(r"must be a regular expression without look-around, back-references, flags or \p")


def matches(pattern: str, text: str) -> bool:
    try:
        _compiled(pattern).validate_python(text)
    except ValidationError:
        return False
    return True
