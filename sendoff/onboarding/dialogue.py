"""Questions at a terminal, or answered line by line from standard input."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from getpass import getpass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from content import intake, masking

T = TypeVar("T")

SKIP = "skip"


class Unusable(Exception):
    """Says what is wrong with an answer. The question is then asked again."""


class Skipped(Exception):
    """The person wants to leave out the step that asked."""


@dataclass(frozen=True)
class Secret:
    value: str
    variable: str = ""  # where it comes from, if it is to stay out of the file


def say(text: str = "") -> None:
    print(text, flush=True)


def _read(prompt: str, read: Callable[[str], str] = input) -> str:
    answer = read(prompt).strip()
    if answer.lower() == SKIP:
        raise Skipped
    return answer


def ask(question: str, default: str = "", *, optional: bool = False, blank_skips: bool = False) -> str:
    if default:
        question += f" [{default}]"
    while True:
        answer = _read(f"{question}: ") or default
        if answer or optional:
            return answer
        if blank_skips:
            raise Skipped
        say(f"  An answer is needed. To leave this step out, type {SKIP}.")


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
    try:
        return choose(question, ("yes", "no"), "yes" if default else "no") == "yes"
    except Skipped:
        return False


def ask_secret(question: str, *, blank_skips: bool = False) -> Secret:
    def attempt() -> Secret:
        answer = _read(f"{question} (or env:NAME): ", getpass if sys.stdin.isatty() else input)
        if not answer and blank_skips:
            raise Skipped
        name = answer.removeprefix("env:").strip() if answer.startswith("env:") else ""
        if not (value := os.environ.get(name, "").strip() if name else answer):
            raise Unusable(f"The environment variable {name} is not set." if name else "An answer is needed.")
        if not value.isprintable():
            raise Unusable("That holds a control character.")
        masking.remember([value])
        return Secret(value, name)

    return insist(attempt)
