"""The first trust boundary: where an agent's or a model's text becomes a typed value.

`parse` is the only way in. It accepts loose spellings that are unambiguous under the schema, and
otherwise reports every fault at once, each with its path.
"""

import copy
import difflib
import json
import math
import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails

from content.numbers import Number

MAX_BYTES = 10 * 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 500_000
MAX_FAULTS = 100
MAX_PATH = 500  # characters; a batch may hold ten thousand faults
MAX_EXPONENT = 1000

CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")

M = TypeVar("M", bound=BaseModel)
Path = tuple[str | int, ...]

_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_FENCED = re.compile(r"```[\w+-]*+(.*)```", re.DOTALL)
# "[urgent] check this" is a sentence; '["a"' is a list that was cut off.
_LIST_START = re.compile(r"""\[\s*(["'{\[\]]|$)|\{\s*"|```""")


@dataclass(frozen=True)
class Fault:
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class Invalid(ValueError):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(islice(faults, MAX_FAULTS))
        super().__init__("; ".join(map(str, self.faults)))


def fault(path: Sequence[str | int], message: str) -> Fault:
    spelled = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:200]}" for step in path)
    if len(spelled) > MAX_PATH:
        spelled = f"{spelled[: MAX_PATH // 2]}…{spelled[-MAX_PATH // 2 :]}"
    return Fault(printable(spelled.removeprefix(".")), printable(message))


def raise_faults(found: Iterable[tuple[Path, str]], at: Path = ()) -> None:
    """Raises `Invalid` if there are any."""
    faults = [fault((*at, *path), message) for path, message in found]
    if faults:
        raise Invalid(faults)


def one_line(text: str) -> str:
    if CONTROL.search(text):
        raise ValueError("must be one line, with no line break or control character")
    return text


def filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def printable(text: str) -> str:
    """Text that any database and encoder can hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


class _RepeatedKeys(dict[str, Any]):
    """An object that named a key twice, kept so that the fault can be reported with its path."""

    repeated: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    marked = _RepeatedKeys(found)
    marked.repeated = next(key for key, _ in pairs if found.pop(key, marked) is marked)
    return marked


def replaced(decoded: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy with one field set. Unlike `|`, it does not forget that a key was given twice."""
    changed = copy.copy(decoded)
    changed[key] = value
    return changed


def _has_too_many_values(text: str | bytes) -> bool:
    """Counted before anything is built, which would take a hundred times the memory of the text."""
    if len(text) < 2 * MAX_VALUES:
        return False
    if isinstance(text, bytes):
        text = text.decode("latin-1")
    if sum(map(text.count, ",[{")) <= MAX_VALUES:
        return False
    structure, strings = _JSON_STRING.subn("", text, count=2 * MAX_VALUES + 1)
    return strings > 2 * MAX_VALUES or max(structure.count(","), sum(map(structure.count, "[{"))) > MAX_VALUES


def read_json(text: str | bytes, at: Path = ()) -> Any:
    """Decode outside JSON with exact numbers. The result still has to go through `parse`."""
    try:
        return json.loads(text, parse_float=Number, object_pairs_hook=_object, strict=False)
    except RecursionError:
        message = f"is nested deeper than {MAX_DEPTH} levels"
    except json.JSONDecodeError as error:
        message = f"is not complete, valid JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    except UnicodeDecodeError:
        message = "is not UTF-8 text"
    except (ValueError, ArithmeticError):
        message = "holds a number that is too large"
    raise Invalid([fault(at, message if at else f"The text {message}")])


def read_request(text: str | bytes) -> Any:
    """As `read_json`, for what must keep to the limits as a whole."""
    if _has_too_many_values(text):
        raise Invalid([fault((), f"The text holds more than {MAX_VALUES:,} values")])
    return read_json(text)


def walk(value: Any) -> Iterator[Any]:
    """A decoded value, and every key and value inside it, however deep."""
    stack = [value]
    while stack:
        item = stack.pop()
        yield item
        if isinstance(item, dict):
            stack += [*item, *item.values()]
        elif isinstance(item, list):
            stack += item


def _text_fault(text: str) -> str | None:
    if "\0" in text:
        return "holds a NUL character; remove it, or send binary data as base64"
    if not text.isascii() and _SURROGATE.search(text):
        return "holds half of a surrogate pair, so it is not valid Unicode; it may have been cut off"
    return None


def unfit(value: Any, at: Path = ()) -> Iterator[Fault]:
    """What makes a decoded value impossible to store exactly, whatever the schema. Raises past a size limit."""
    stack, seen = [(at, value)], 0
    while stack:
        path, item = stack.pop()
        if isinstance(item, str):
            message = _text_fault(item)
            if message:
                yield fault(path, message)
        elif isinstance(item, dict | list):
            seen += len(item)
            if len(path) - len(at) >= MAX_DEPTH:
                raise Invalid([fault(path[: len(at) + 3], f"is nested deeper than {MAX_DEPTH} levels")])
            if seen > MAX_VALUES:
                raise Invalid([fault(at, f"holds more than {MAX_VALUES:,} values")])
            if isinstance(item, _RepeatedKeys):
                yield fault((*path, item.repeated), "appears twice; give it once")
            if isinstance(item, dict) and (message := _text_fault("".join(map(str, item)))):
                yield fault(path, f"has a key that {message}")
            children = item.items() if isinstance(item, dict) else enumerate(item)
            stack.extend(((*path, step), child) for step, child in children)
        elif isinstance(item, float) and not math.isfinite(item):
            yield fault(path, "is not a finite number")
        elif isinstance(item, Decimal) and abs(item.adjusted()) > MAX_EXPONENT:
            yield fault(path, f"is a number with an exponent beyond {MAX_EXPONENT}")


def check_storable(value: Any, at: Path = ()) -> None:
    """Raises `Invalid` with what `unfit` finds."""
    faults = list(islice(unfit(value, at), MAX_FAULTS))
    if faults:
        raise Invalid(faults)


def is_storable(value: Any) -> bool:
    with suppress(Invalid):
        return not any(unfit(value))
    return False


def _unfenced(text: str) -> str:
    text = text.strip().removeprefix("\ufeff")
    fenced = _FENCED.fullmatch(text)
    return fenced[1].strip() if fenced else text


def embedded(value: Any) -> Any:
    """The object or list that a string spells, fenced or not. Anything else comes back as it is."""
    if not isinstance(value, str) or not _unfenced(value).startswith(("{", "[", "```")):
        return value
    try:
        decoded = read_request(_unfenced(value))
        check_storable(decoded)
    except Invalid as error:
        raise ValueError(str(error.faults[0]).removeprefix("The text ")) from None
    return decoded


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and not _LIST_START.match(_unfenced(value)):
        return [value] if value.strip() else []
    value = embedded(value)
    return [value] if isinstance(value, dict) else value


def _shapes(annotation: Any) -> set[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _shapes(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return {shape for member in get_args(annotation) for shape in _shapes(member)}
    is_model = isinstance(annotation, type) and origin is None and issubclass(annotation, BaseModel)
    return {dict if is_model else origin or annotation}


_READERS = {str: None, dict: embedded, list: _as_list}  # the first shape that a field allows decides


@cache
def _readers(model: type[BaseModel]) -> dict[str, tuple[Any, bool]]:
    """For each field: how a loose spelling is read, if at all, and whether null means "left out"."""
    readers: dict[str, tuple[Any, bool]] = {}
    for name, field in model.model_fields.items():
        shapes = _shapes(field.annotation)
        reader = next((reader for shape, reader in _READERS.items() if shape in shapes), None)
        readers[field.alias or name] = reader, not field.is_required()
    return readers


T = TypeVar("T")
# Models often fill an optional field with "" instead of leaving it out.
Blankable = Annotated[T | None, BeforeValidator(lambda value: None if value == "" else value)]


class Loose(BaseModel):
    """A schema for outside input. Fields that expect text are never reinterpreted; unknown fields are faults."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    @model_validator(mode="wrap")
    @classmethod
    def _read_loosely(cls, value: Any, validate: Any) -> Any:
        value = embedded(value)
        if not isinstance(value, dict):
            return validate(value)
        readers = _readers(cls)
        fields, errors = {}, []
        for name, item in value.items():
            if name not in readers:
                errors.append(line_error((str(name),), "is not a known field; " + hint(name, list(readers), "fields")))
                if len(errors) > MAX_FAULTS:
                    break
                continue
            reader, optional = readers[name]
            try:
                if item is not None and not (optional and reader and item == ""):
                    fields[name] = reader(item) if reader else item
                elif not optional:
                    fields[name] = item
            except ValueError as error:
                errors.append(line_error((name,), str(error)))
        try:
            parsed = validate(fields)
        except ValidationError as error:
            if not errors:
                raise
            unread = {entry["loc"] for entry in errors}
            errors += [line_error(e["loc"], _wording(e)) for e in error.errors() if e["loc"][:1] not in unread]
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return parsed


def line_error(at: Path, message: str) -> InitErrorDetails:
    """A fault in the form that pydantic takes."""
    return {"type": "value_error", "loc": at, "input": None, "ctx": {"error": ValueError(message)}}


def hint(name: str, known: list[str], noun: str) -> str:
    """For a name that is not among the known ones."""
    listed = f"the {noun} are: {', '.join(known[:100]) or 'none'}"
    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(str(name)[:100].lower(), by_lower_case, n=1)
    if close:
        return f"did you mean {by_lower_case[close[0]]!r}? {listed}"
    return listed


_WORDING = {
    "missing": "is required",
    "string_type": "must be a string",
    "list_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "extra_forbidden": "is not a known key",
    "uuid_parsing": "must be the id of an operation",
    "uuid_type": "must be the id of an operation",
}


def _wording(error: ErrorDetails) -> str:
    return _WORDING.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "should")


def faults_of(error: ValidationError, at: Path = ()) -> list[Fault]:
    details = error.errors(include_url=False, include_input=False)[:MAX_FAULTS]
    return [fault((*at, *entry["loc"]), _wording(entry)) for entry in details]


def parse(model: type[M], value: Any, at: Path = ()) -> M:
    """Turn a decoded value, or a string that spells one, into `model`. Raises `Invalid` with every fault."""
    faults = list(islice(unfit(value, at), MAX_FAULTS))
    try:
        parsed = model.model_validate(value)
    except ValidationError as error:
        named = {found.path for found in faults}
        faults += [found for found in faults_of(error, at) if found.path not in named]
    if faults:
        raise Invalid(faults)
    return parsed


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_truth_value)]


class Reading:
    """Reads a body and the payload inside it, so that the faults of both are reported at once."""

    def __init__(self, body: Any) -> None:
        self.faults: list[Fault] = []
        try:
            self.raw = embedded(body)
        except ValueError as error:
            raise Invalid([fault((), f"The body {error}")]) from None
        if not isinstance(self.raw, dict):
            raise Invalid([fault((), "The body must be a JSON object")])

    def envelope(self, model: type[M]) -> M | None:
        """All but the payload, which is read once, by its channel."""
        hollow = self.raw
        if isinstance(self.raw.get("payload"), dict):
            hollow = replaced(self.raw, "payload", {})
        return self.collect(parse, model, hollow)

    def parse(self, model: type[M]) -> M:
        return self.raise_if_invalid(self.envelope(model))

    def collect(self, read: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return read(*arguments)
        except Invalid as error:
            self.faults += [found for found in error.faults if found not in self.faults]
            return None

    def raise_if_invalid(self, value: T | None) -> T:
        if self.faults or value is None:
            raise Invalid(self.faults)
        return value
