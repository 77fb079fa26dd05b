"""References such as {{news.output.items[0].title}}, and the values that they stand for."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from adapters import exact
from adapters.fields import as_text
from content import intake

BUILT_IN = ("trigger", "prev", "loop", "item")
LOOP_KEYS = ("index", "number", "count", "item")
HOLE = "\0"  # stands for a reference in a text; intake lets no NUL in

_OPENING = re.compile(r"\\\{\{|\{\{(?!\{)\s*+(?:([\w-]++(?:\.[\w-]++|\[\d{1,9}\])*+)\s*+\}\})?")
_STEP = re.compile(r"[\w-]+")


class BadValue(ValueError):
    """A reference has no value, or its value cannot stand where it is. The message follows the reference."""


@dataclass(frozen=True)
class Reference:
    text: str
    head: str
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return "{{" + self.text[:200] + "}}"


@dataclass(frozen=True)
class Absent:
    """The value of anything in a source that did not answer. It is never taken for an empty result."""

    warning: str


Resolver = Callable[[Reference], Any]


@dataclass(frozen=True)
class Text:
    """A string with its references taken out."""

    skeleton: str
    references: list[Reference]
    malformed: list[str]

    @property
    def whole(self) -> Reference | None:
        """The reference, if the string is nothing else."""
        return self.references[0] if self.skeleton.strip() == HOLE else None

    def filled(self, values: list[str]) -> str:
        """One pass, so that a value is never read as a template."""
        literals = self.skeleton.split(HOLE)
        return "".join(piece for pair in zip(literals, [*values, ""], strict=True) for piece in pair)


def parse(text: str) -> Text:
    references, malformed = [], []

    def take(found: re.Match[str]) -> str:
        if found[0].startswith("\\"):
            return "{{"
        if not found[1]:
            start, end, _ = text[found.start() : found.start() + 80].partition("}}")
            malformed.append(start + end)
            return found[0]
        head, *steps = _STEP.findall(found[1])
        references.append(Reference(found[1], head, tuple(steps)))
        return HOLE

    return Text(_OPENING.sub(take, text.replace(HOLE, "")), references, malformed)


def strings_in(value: Any, at: intake.Path = ()) -> Iterator[tuple[intake.Path, str]]:
    if isinstance(value, str):
        yield at, value
    for step, item in entries(value):
        yield from strings_in(item, (*at, step))


def references_in(value: Any) -> list[Reference]:
    return [reference for _, text in strings_in(value) if "{{" in text for reference in parse(text).references]


def dig(value: Any, steps: tuple[str, ...], reference: Reference) -> Any:
    for step in steps:
        if isinstance(value, Absent):
            break
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            value = value[int(step)]
        else:
            raise BadValue(f"{reference} has no value: {step!r} is not in {described(value)}")
    return value


def described(value: Any) -> str:
    """What kind of value it is, without its content."""
    if value in (None, True, False, {}):
        return exact.pretty(value)
    if isinstance(value, dict):
        return f"an object with the keys {', '.join(key[:40] for key in list(value)[:20])}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return "a text" if isinstance(value, str) else "a number"


def spelled(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    text = as_text(value)
    return exact.pretty(as_json(value)) if text is None else text


def as_json(value: Any) -> Any:
    if isinstance(value, Absent):
        return {"disabled": True, "warning": value.warning}
    return value


def entries(value: Any) -> Iterable[tuple[Any, Any]]:
    """The keys or indexes of a JSON value, with what they hold."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def decoded(value: Any) -> Any:
    """An object or a list that was spelled as a string. Anything else stays as it is."""
    with suppress(ValueError):
        return intake.embedded(value)
    return value


def object_in(holder: Any, key: str) -> dict[str, Any]:
    """Empty if there is none, or if either is malformed."""
    if isinstance(holder, dict) and isinstance(holder.get(key), dict):
        return holder[key]
    return {}
