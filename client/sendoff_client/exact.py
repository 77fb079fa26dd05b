"""JSON in which every number keeps its value."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_scalar = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def loads(text: str | bytes) -> Any:
    """A number with a fraction becomes a Decimal."""
    return json.loads(text, parse_float=Decimal)


def dumps(value: object) -> str:
    """A Decimal is written as a number, and whatever else JSON lacks as pydantic writes it."""
    return _spell(value, str)


def encode(text: str) -> bytes:
    """Half a surrogate pair becomes its JSON escape, so that the server can say where it is."""
    return text.encode(errors="backslashreplace")


def store(value: object) -> str:
    """Like `dumps`, but a Decimal gets an exponent (19.99E0), by which `restore` tells it from a float."""
    return _spell(value, lambda number: str(number) if "E" in str(number) else f"{number!s}E0")


def restore(text: str | bytes) -> Any:
    return json.loads(text, parse_float=float_if_spelled_so)


def float_if_spelled_so(literal: str) -> float | Decimal:
    return float(literal) if repr(float(literal)) == literal else Decimal(literal)


def key_of(*parts: object) -> str:
    """A key of fixed length for whatever identifies an action. It is the same for 10.5 and 10.50."""
    return hashlib.sha256(json.dumps(json.loads(dumps(parts)), sort_keys=True).encode()).hexdigest()


def _spell(value: Any, decimal: Callable[[Decimal], str]) -> str:
    if type(value) is int:
        return repr(value)
    if value is None or isinstance(value, str | int | float):
        return _scalar(value)
    if isinstance(value, Decimal):
        return decimal(value) if value.is_finite() else _scalar(float(value))
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{_name(name)}:{_spell(item, decimal)}' for name, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(_spell(item, decimal) for item in value)}]"
    if isinstance(value, set | frozenset):  # sorted, or a rerun would submit other content
        return f"[{','.join(sorted(_spell(item, decimal) for item in value))}]"
    if isinstance(value, BaseModel):
        return _spell(value.model_dump(by_alias=True, round_trip=True), decimal)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _spell({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, decimal)
    return _spell(to_jsonable_python(value), decimal)


def _name(name: Any) -> str:
    return _scalar(name if isinstance(name, str) else next(iter(to_jsonable_python({name: None}))))
