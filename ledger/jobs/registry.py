from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from django.utils.module_loading import autodiscover_modules

# Takes the job's key. Returns the seconds until it should run again, or None if it is finished.
Handler = Callable[[str], float | None]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Job:
    name: str
    handler: Handler
    when: Callable[[], bool]
    slow: bool = False
    at_start: bool = False
    consumes_events: bool = False
    low_priority: bool = False


_jobs: dict[str, Job] = {}


def register(job: Job) -> None:
    _jobs[job.name] = job


def always() -> bool:
    return True


def job(
    name: str, *, slow: bool = False, at_start: bool = False, when: Callable[[], bool] = always
) -> Callable[[H], H]:
    """Declare a job. One name and key never run twice at once, but may run early or again.

    `slow` jobs have a django-q2 cluster of their own, so that they cannot starve the rest.
    `at_start` runs it whenever a worker starts; by returning a delay it becomes periodic.
    While `when()` is false, requests to run it are dropped.
    """

    def declare(handler: H) -> H:
        register(Job(name, handler, when, slow=slow, at_start=at_start))
        return handler

    return declare


@cache
def _discover() -> None:
    autodiscover_modules("jobs")


def all_jobs() -> dict[str, Job]:
    _discover()
    return _jobs


def active_consumers() -> list[str]:
    return [job.name for job in all_jobs().values() if job.consumes_events and job.when()]
