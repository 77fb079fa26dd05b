"""Declaring jobs, and asking for them to be run.

A request is a django-q2 `Schedule` that runs once. django-q2 counts its `repeats` down when it queues the task. The row
stays until the job has succeeded, so a task that is lost can be queued again, and a backup holds all pending work.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import TypeVar

from django.db import transaction
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules
from django_q.models import Failure, Schedule

# Takes the job's key. Returns the seconds until it should run again, or None if it is finished.
Handler = Callable[[str], float | None]
H = TypeVar("H", bound=Handler)
TASK = "ledger.jobs.tasks.task"  # stored in each row, so moving the function takes a migration
QUICK, SLOW = "quick", "slow"  # django-q2's queues
WAITING, QUEUED = 1, 0  # values of `repeats`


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
    `at_start` runs it whenever a worker starts or the configuration changes; by returning a delay it becomes periodic.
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


def from_now(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def schedule_name(name: str, key: str) -> str:
    return f"{name} {key}".strip()


def enqueue(name: str, key: str = "", *, delay: float = 0) -> None:
    """Have a job run within `delay` seconds. Inside a transaction, the request commits with it."""
    next_run = from_now(delay)
    waiting = Schedule.objects.filter(name=schedule_name(name, key), repeats=WAITING)
    with transaction.atomic(savepoint=False):
        # Waiting for a locked row could deadlock with the scheduler. A second row is harmless: one run serves both.
        found = waiting.select_for_update(skip_locked=True).first()
        if found:
            waiting.filter(pk=found.pk, next_run__gt=next_run).update(next_run=next_run)
            return
        Schedule.objects.create(
            name=schedule_name(name, key),
            func=TASK,
            args=repr((name, key)),
            kwargs=repr({"q_options": {"cluster": SLOW if all_jobs()[name].slow else QUICK}}),
            schedule_type=Schedule.ONCE,
            repeats=WAITING,
            next_run=next_run,
        )


def due() -> QuerySet[Schedule]:
    return Schedule.objects.filter(repeats=WAITING, next_run__lte=timezone.now())


def failing() -> QuerySet[Schedule]:
    """The jobs whose last run failed, each with its number of `failures` in a row."""
    failures = Failure.objects.filter(group=OuterRef("name")).values("group").annotate(count=Count("*"))
    found = Schedule.objects.filter(name__in=Failure.objects.values("group"))
    return found.annotate(failures=Subquery(failures.values("count"))).order_by("-failures")
