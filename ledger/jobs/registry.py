from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TypeVar

from django.utils.module_loading import autodiscover_modules

# Takes the job's key. Returns the seconds until it should run again, or None if it is finished.
Handler = Callable[[str], float | None]
H = TypeVar("H", bound=Handler)


class Lane(StrEnum):
    """Each lane has a django-q2 cluster of its own, so slow calls cannot starve the rest."""

    QUICK = "quick"
    SLOW = "slow"


@dataclass(frozen=True)
class Definition:
    name: str
    handler: Handler
    lane: Lane
    when: Callable[[], bool]
    at_start: bool
    follows_events: bool = False
    unhurried: bool = False


_definitions: dict[str, Definition] = {}


def define(definition: Definition) -> None:
    _definitions[definition.name] = definition


def always() -> bool:
    return True


def job(
    name: str, *, lane: Lane = Lane.QUICK, at_start: bool = False, when: Callable[[], bool] = always
) -> Callable[[H], H]:
    """Declare a job. One name and key never run twice at once, but may run early or again.

    `at_start` runs it whenever a worker starts, provided that `when()` holds; by returning a delay it becomes periodic.
    """

    def declare(handler: H) -> H:
        define(Definition(name, handler, lane, when, at_start))
        return handler

    return declare


@cache
def definitions() -> dict[str, Definition]:
    autodiscover_modules("jobs")
    return _definitions
