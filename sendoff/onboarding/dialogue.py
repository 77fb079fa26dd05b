"""Questions at a terminal, or answered line by line from standard input."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from getpass import getpass
from typing import Any, TypeVar

from django.core.management import CommandError
from pydantic import TypeAdapter, ValidationError

from adapters.slack.api import SlackError
from approvals.actions import Refusal
from content import intake, masking

T = TypeVar("T")

SKIP = "skip"


class InvalidAnswer(CommandError):
    """Says what is wrong with an answer. The question is then asked again."""


class Skipped(Exception):
    """The person wants to leave out the step that asked."""


@dataclass(frozen=True)
class Secret:
    value: str
    variable: str = ""  # where it comes from, if it is to stay out of the file


def say(text: str = "") -> None:
    print(text, flush=True)


def ask(
    question: str, default: str = "", *, optional: bool = False, blank_skips: bool = False, hidden: bool = False
) -> str:
    if default:
        question += f" [{default}]"
    read = getpass if hidden and sys.stdin.isatty() else input
    while True:
        answer = read(f"{question}: ").strip() or default
        if answer.lower() == SKIP or (blank_skips and not answer):
            raise Skipped
        if answer or optional:
            return answer
        say(f"  An answer is needed. To leave this step out, type {SKIP}.")


def until_valid(attempt: Callable[[], T]) -> T:
    """What Sendoff or Slack refuses counts as an invalid answer too."""
    while True:
        try:
            return attempt()
        except (InvalidAnswer, Refusal, SlackError) as error:
            say(f"  {masking.mask(str(error))}")


def validated(kind: Any, answer: str) -> str:
    """The answer as that type of sendoff.toml reads it."""
    try:
        return str(TypeAdapter(kind).validate_python(answer))
    except ValidationError as error:
        raise InvalidAnswer(f"That {intake.faults_of(error)[0].message}.") from None


def ask_for(kind: Any, question: str, default: str = "") -> str:
    return until_valid(lambda: validated(kind, ask(question, default)))


def choose(question: str, choices: Sequence[str], default: str) -> str:
    def attempt() -> str:
        answer = ask(f"{question} ({'/'.join(choices)})", default).lower()
        found = [choice for choice in choices if choice.startswith(answer)]
        if len(found) != 1:
            raise InvalidAnswer(f"Answer {' or '.join(choices)}.")
        return found[0]

    return until_valid(attempt)


def confirm(question: str, default: str = "yes") -> bool:
    try:
        return choose(question, ("yes", "no"), default) == "yes"
    except Skipped:
        return False


def ask_secret(question: str, *, blank_skips: bool = False) -> Secret:
    def attempt() -> Secret:
        value = ask(f"{question} (or env:NAME)", blank_skips=blank_skips, hidden=True)
        name = ""
        if value.startswith("env:"):
            name = value.removeprefix("env:").strip()
            value = os.environ.get(name, "").strip()
            if not value:
                raise InvalidAnswer(f"The environment variable {name} is not set.")
        if not value.isprintable():
            raise InvalidAnswer("That holds a control character.")
        masking.remember([value])
        return Secret(value, name)

    return until_valid(attempt)
