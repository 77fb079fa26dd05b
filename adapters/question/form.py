"""What a question asks for, as inputs. The browser and Slack draw these, and every answer is checked against them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from adapters import exact
from adapters.fields import as_text, count
from adapters.question import formats
from content import intake, masking
from content.numbers import Number

MAX_TEXT = 10_000
MAX_DIGITS = 100

Kind = Literal["text", "integer", "number", "choice", "choices"]

# "1,250" could be read in two ways, so it is no number.
_TYPED_NUMBER = re.compile(r"(?P<sign>[+-]?)(?=\.?[0-9])(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?")


@dataclass(frozen=True)
class Option:
    label: str
    value: Any

    def matches(self, value: Any) -> bool:
        return self.value == value and isinstance(self.value, bool) == isinstance(value, bool)  # to Python, 1 is True


@dataclass(frozen=True)
class Limits:
    """Under JSON Schema's names."""

    minimum: Decimal | None = None
    maximum: Decimal | None = None
    exclusive_minimum: Decimal | None = None
    exclusive_maximum: Decimal | None = None
    multiple_of: Decimal | None = None
    min_length: int = 0
    max_length: int = MAX_TEXT
    min_items: int = 0
    max_items: int | None = None
    format: str = ""
    pattern: str = ""


@dataclass(frozen=True)
class Input:
    kind: Kind
    name: str = ""  # of its property; "" if it is the whole answer
    label: str = "Your answer"
    description: str = ""
    options: Sequence[Option] = ()
    limits: Limits = field(default_factory=Limits)
    required: bool = True
    nullable: bool = False  # left empty, it is null
    default: Any = None

    @property
    def is_multiline(self) -> bool:
        """Free text of any length, which may well be a paragraph."""
        return self.kind == "text" and not (self.limits.format or self.limits.pattern) and self.limits.max_length > 200

    @property
    def rules(self) -> str:
        """What fits, in words."""
        said = " and ".join(rule for rule, _ in self._rules())
        return said and f"It must {said}."

    def _rules(self) -> Iterator[tuple[str, Any]]:
        """Each as what follows "must", with its test."""
        limits = self.limits
        if self.kind == "integer":
            yield "be a whole number", lambda number: number == int(number)
        if limits.minimum is not None:
            yield f"be at least {limits.minimum}", limits.minimum.__le__
        if limits.exclusive_minimum is not None:
            yield f"be more than {limits.exclusive_minimum}", limits.exclusive_minimum.__lt__
        if limits.maximum is not None:
            yield f"be at most {limits.maximum}", limits.maximum.__ge__
        if limits.exclusive_maximum is not None:
            yield f"be less than {limits.exclusive_maximum}", limits.exclusive_maximum.__gt__
        if limits.multiple_of:
            step = Fraction(limits.multiple_of)
            yield f"be a multiple of {limits.multiple_of}", lambda number: Fraction(number) % step == 0
        if limits.min_length > 1:
            yield f"have at least {count(limits.min_length, 'character')}", lambda text: len(text) >= limits.min_length
        if limits.max_length < MAX_TEXT:
            yield f"have at most {count(limits.max_length, 'character')}", lambda text: len(text) <= limits.max_length
        if limits.format in formats.FORMATS:
            yield formats.FORMATS[limits.format]
        if limits.pattern:
            yield f"match the pattern {limits.pattern}", lambda text: formats.matches(limits.pattern, text)
        if limits.min_items:
            yield f"have at least {count(limits.min_items, 'choice')}", lambda items: len(items) >= limits.min_items
        if limits.max_items is not None:
            most = limits.max_items
            yield f"have at most {count(most, 'choice')}", lambda items: len(items) <= most

    def checked(self, value: Any) -> Any:
        """The value as it is stored. Raises `ValueError`."""
        value = self._of_its_kind(value)
        for rule, holds in self._rules():
            if not holds(value):
                raise ValueError(f"must {rule}")
        return int(value) if self.kind == "integer" else value

    def _of_its_kind(self, value: Any) -> Any:
        if self.kind == "choice":
            return self._option_for(value).value
        if self.kind == "choices":
            if not isinstance(value, list) or len(value) > len(self.options):
                raise ValueError("must be a list of its choices, each at most once")
            chosen = [self._option_for(item) for item in value]
            return [option.value for option in self.options if any(option is each for each in chosen)]
        if self.kind == "text":
            if not isinstance(value, str):
                raise ValueError("must be a string")
            if len(value) > MAX_TEXT:
                raise ValueError(f"must have at most {MAX_TEXT:,} characters")
            return value
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise ValueError("must be a number, such as 1250" + " or 19.90" * (self.kind == "number"))
        if len(str(value)) > MAX_DIGITS:
            raise ValueError(f"must have at most {MAX_DIGITS} digits")
        return Number(repr(value)) if isinstance(value, float) else value

    def _option_for(self, value: Any) -> Option:
        for spelling in (value, value.strip() if isinstance(value, str) else value):
            for option in self.options:
                if option.matches(spelling):
                    return option
        listed = ", ".join(exact.dumps(option.value).decode() for option in self.options)
        raise ValueError(f"must be one of {masking.excerpt(listed, 500)}")

    def from_control(self, texts: Sequence[str]) -> Any:
        """What a control holds, still to be checked. An option is known by its position, since its label is masked."""
        if self.options:
            chosen = [option.value for n, option in enumerate(self.options) if str(n) in texts]
            if self.kind == "choice":
                return chosen[0] if len(chosen) == 1 else None
            return chosen if chosen or self.required else None
        text = "".join(texts[:1]).replace("\r\n", "\n").strip()
        number = _TYPED_NUMBER.fullmatch(text) if len(text) <= MAX_DIGITS else None
        if self.kind == "text" or number is None:
            return text or None
        fraction = f".{number['fraction']}" if number["fraction"] else ""
        return exact.loads(f"{number['sign'].strip('+')}{int(number['whole'] or 0)}{fraction}")

    def to_control(self, value: Any) -> list[str]:
        if self.options:
            return [str(n) for n, option in enumerate(self.options) if any(map(option.matches, _listed(value)))]
        return [as_text(value) or ""]

    def spelled(self, value: Any) -> str:
        """For a person."""
        if self.options:
            return ", ".join(self.options[int(n)].label for n in self.to_control(value)) or "None"
        return as_text(value) or ""

    def described(self) -> str:
        lines = []
        if self.name or not self.options or self.label != Input.label:
            lines.append(self.label + " (optional)" * (not self.required))
        lines += [self.description, self.rules, *(f"{n}. {option.label}" for n, option in enumerate(self.options, 1))]
        return "\n".join(filter(None, lines))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


@dataclass(frozen=True)
class Form:
    inputs: Sequence[Input]
    description: str = ""

    @property
    def is_one_value(self) -> bool:
        """Otherwise the answer is an object."""
        return not self.inputs[0].name

    def path_of(self, input: Input) -> intake.Path:
        return ("answer",) if self.is_one_value else ("answer", input.name)

    def checked(self, answer: Any) -> Any:
        """The answer as it is stored. Raises `intake.Invalid` with every fault."""
        given = self._by_name(answer)
        names = [input.name for input in self.inputs]
        faults: list[tuple[intake.Path, str]] = []
        for name in [name for name in given if name not in names][: intake.MAX_FAULTS]:
            faults.append((("answer", name), f"was not asked for; {intake.hint(name, names, 'fields')}"))
        stored = {}
        for input in self.inputs:
            try:
                if not _is_blank(given.get(input.name)):
                    stored[input.name] = input.checked(given[input.name])
                elif input.required:
                    raise ValueError("is required")
                elif input.nullable:
                    stored[input.name] = None
            except ValueError as error:
                faults.append((self.path_of(input), str(error)))
        intake.raise_faults(faults)
        return stored[""] if self.is_one_value else stored

    def _by_name(self, answer: Any) -> dict[str, Any]:
        if self.is_one_value:
            return {"": answer}
        with suppress(ValueError):
            answer = intake.embedded(answer)
        if not isinstance(answer, dict):
            raise intake.Invalid([intake.fault(("answer",), "must be an object")])
        return answer

    def from_controls(self, texts: Sequence[Sequence[str]]) -> Any:
        """The answer that these controls hold, one for each input."""
        values = {input.name: input.from_control(held) for input, held in zip(self.inputs, texts, strict=True)}
        return values[""] if self.is_one_value else values

    def parts(self, answer: Any) -> list[tuple[Input, Any]]:
        """Each input with its value, which is None if it was left empty."""
        given = self._by_name(answer)
        return [(input, given.get(input.name)) for input in self.inputs]

    def described(self) -> str:
        return "\n\n".join(filter(None, [self.description, *(input.described() for input in self.inputs)]))
