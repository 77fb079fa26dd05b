"""Questions at a terminal, or answered line by line from standard input."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from getpass import getpass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from adapters import intake, masking

T = TypeVar("T")


class Unusable(Exception):
    """Says what is wrong with an answer. The question is then asked again."""


@dataclass(frozen=True)
class Secret:
    value: str
    variable: str = ""  # where it comes from, if it is to stay out of the file


def say(text: str = "") -> None:
    print(text, flush=True)


def ask(question: str, default: str = "", *, optional: bool = False) -> str:
    while (
        not (answer := input(f"{question}{f' [{default}]' if default else ''}: ").strip() or default) and not optional
    ):
        say("  An answer is needed.")
    return answer


def insist(attempt: Callable[[], T]) -> T:
    while True:
        try:
            return attempt()
        except Unusable as error:
            say(f"  {masking.mask(str(error))}")


def fitting(kind: Any, answer: str) -> str:
    """The answer as that type of sendoff.toml reads it."""
    try:
        return str(TypeAdapter(kind).validate_python(answer))
    except ValidationError as error:
        raise Unusable(f"That {intake.faults_of(error)[0].message}.") from None


def choose(question: str, choices: Sequence[str], default: str) -> str:
    def attempt() -> str:
        answer = ask(f"{question} ({'/'.join(choices)})", default).lower()
        if len(found := [choice for choice in choices if choice.startswith(answer)]) != 1:
            raise Unusable(f"Answer {' or '.join(choices)}.")
        return found[0]

    return insist(attempt)


def confirm(question: str, default: bool = True) -> bool:
    return choose(question, ("yes", "no"), "yes" if default else "no") == "yes"


def ask_secret(question: str) -> Secret:
    def attempt() -> Secret:
        answer = (getpass if sys.stdin.isatty() else input)(f"{question} (or env:NAME): ").strip()
        name = answer.removeprefix("env:").strip() if answer.startswith("env:") else ""
        if not (value := os.environ.get(name, "").strip() if name else answer):
            raise Unusable(f"The environment variable {name} is not set." if name else "An answer is needed.")
        if not value.isprintable():
            raise Unusable("That holds a control character.")
        masking.remember([value])
        return Secret(value, name)

    return insist(attempt)
