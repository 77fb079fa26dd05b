"""A rule's tests of single fields. A test answers True, False, or None when the payload does not let it tell."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from operator import contains
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import unquote

from pydantic import BeforeValidator, Field, StrictBool, StrictStr, model_validator

from adapters.base import Section
from content import characters

T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)]
Scalar = StrictBool | StrictStr | Decimal
Text = Annotated[str, Field(min_length=1)]

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_NAMED_ADDRESS = re.compile(r"<([^<>@]+@[^<>@]+)>$")
_SLASHES = re.compile("//+")
_SPACES = re.compile(r"\s+")
MISSING = object()


def plain_number(value: Any) -> Decimal | None:
    """Forms carry numbers as text, so plain digits count. "1,250" or "1e3" could be read in several ways."""
    if isinstance(value, str):
        return Decimal(value) if _PLAIN_NUMBER.fullmatch(value) else None
    return Decimal(value) if isinstance(value, int | Decimal) and not isinstance(value, bool) else None


def as_read(text: str) -> str:
    """What a receiver may make of it. Many mind neither case, escapes, doubled slashes nor a display name."""
    address = _NAMED_ADDRESS.search(text)
    return _SLASHES.sub("/", unquote(address[1] if address else text)).lstrip().casefold()


def as_seen(text: str) -> str:
    """What a person makes of it, who sees no difference in spaces, invisible characters or wide letters."""
    return _SPACES.sub(" ", unicodedata.normalize("NFKC", characters.without_unseen(text))).casefold()


def _starts(value: Any, start: str) -> bool | None:
    if not isinstance(value, str):
        return None
    alike = value.casefold().startswith(start.casefold()) or as_read(value).startswith(as_read(start))
    return value.startswith(start) or (None if alike else False)


def _equal(value: Any, expected: bool | str | Decimal) -> bool | None:
    if isinstance(expected, Decimal):
        return None if (number := plain_number(value)) is None else number == expected
    if type(value) is not type(expected):
        return None
    if value != expected and len({as_read(str(text)).rstrip().rstrip("/") for text in (value, expected)}) == 1:
        return None
    return value == expected


def _fits(value: Any, patterns: Sequence[str], test: Callable[[str, str], bool]) -> bool | None:
    """Whether it passes the test with one of the patterns. None if only another spelling of it does."""
    if not isinstance(value, str):
        return None
    if any(test(value, pattern) for pattern in patterns):
        return True
    seen, read = as_seen(value), as_read(value)
    for pattern in patterns:
        alike = as_seen(pattern)
        if test(seen, alike) or test(seen.strip(), alike) or test(read, _SLASHES.sub("/", alike)):
            return None
    return False


def any_of(answers: Sequence[bool | None]) -> bool | None:
    return True if True in answers else None if None in answers else False


def all_of(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def values_at(payload: dict[str, Any], field: str) -> list[Any]:
    """At least one value, which may be `MISSING`."""
    return list(_walk(payload, field.split(".")))


def _walk(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    if not steps:
        yield value
    elif steps[0] == "*" and isinstance(value, list) and value:
        for item in value:
            yield from _walk(item, steps[1:])
    elif isinstance(value, dict) and steps[0] in value:
        # Many receivers ignore the case of keys, so "Amount" beside "amount" is tested too.
        for key in (key for key in value if key.casefold() == steps[0].casefold()):
            yield from _walk(value[key], steps[1:])
    elif isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        yield from _walk(value[int(steps[0])], steps[1:])
    else:
        yield MISSING


class FieldTest(Section):
    field: Text = Field(description="A path into the payload, such as json.amount or json.lines.*.price.")
    over: Decimal | None = Field(None, description="It is a number above this.")
    at_least: Decimal | None = Field(None, description="It is this number or a greater one.")
    under: Decimal | None = Field(None, description="It is a number below this.")
    at_most: Decimal | None = Field(None, description="It is this number or a smaller one.")
    equals: OneOrMore[Scalar] | None = Field(None, description="It is one of these.")
    starts_with: str | None = Field(None, description="It is text that begins with this.")
    contains: OneOrMore[Text] | None = Field(None, description="It is text that has one of these anywhere in it.")
    glob: OneOrMore[Text] | None = Field(
        None, description="All of its text fits one of these patterns, in which * is any text and ? any character."
    )

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if self.model_fields_set == {"field"}:
            raise ValueError("give over, at_least, under, at_most, equals, starts_with, contains or glob")
        return self

    def holds(self, payload: dict[str, Any]) -> bool | None:
        answers = {self._holds_for(value) for value in values_at(payload, self.field)}
        return answers.pop() if len(answers) == 1 else None

    def _holds_for(self, value: Any) -> bool | None:
        number = plain_number(value)
        bounds = [(self.over, {1}), (self.at_least, {0, 1}), (self.under, {-1}), (self.at_most, {-1, 0})]
        answers = [
            None if number is None else number.compare(bound) in signs for bound, signs in bounds if bound is not None
        ]
        if self.equals is not None:
            answers.append(any_of([_equal(value, expected) for expected in self.equals]))
        if self.starts_with is not None:
            answers.append(_starts(value, self.starts_with))
        if self.contains is not None:
            answers.append(_fits(value, self.contains, contains))
        if self.glob is not None:
            answers.append(_fits(value, self.glob, fnmatchcase))
        return all_of(answers)
