"""A request to run a job is a django-q2 `Schedule` that runs once.

django-q2 counts its `repeats` down when it queues the task. The row stays until the job has succeeded, so a task
that is lost can be queued again, and a backup holds all pending work.
"""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.utils import timezone
from django_q.models import Failure, Schedule

from ledger.jobs.registry import all_jobs

TASK = "ledger.jobs.tasks.task"  # stored in each row, so moving the function takes a migration
QUICK, SLOW = "quick", "slow"  # django-q2's queues
WAITING, QUEUED = 1, 0  # values of `repeats`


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
