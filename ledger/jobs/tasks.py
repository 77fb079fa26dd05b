"""Runs one job, in a django-q2 worker."""

import logging

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django_q.models import Failure, Schedule

from ledger.calls import retry
from ledger.config import take_up
from ledger.jobs.queue import QUEUED, WAITING, all_jobs, enqueue, schedule_name
from ledger.sql.database import try_lock

logger = logging.getLogger(__name__)

MAX_BACKOFF = 300


class JobFailed(Exception):
    """Stands in for the job's own exception, since django-q2 stores it and it may quote secrets or content."""


def task(name: str, key: str) -> None:
    """What django-q2 calls."""
    take_up()
    run(name, key)


def run(name: str, key: str = "") -> bool:
    """Run a job if it is due and is not running elsewhere. Returns whether it ran."""
    label = schedule_name(name, key)
    schedules = Schedule.objects.filter(name=label)
    failures = Failure.objects.filter(group=label)
    with try_lock(label) as locked:
        if not locked or not schedules.filter(Q(repeats=QUEUED) | Q(next_run__lte=timezone.now())).exists():
            return False
        # This run serves every request so far. Those that come from here on get a new row.
        schedules.update(repeats=QUEUED)
        served = list(schedules.filter(repeats=QUEUED).values_list("pk", flat=True))
        try:
            job = all_jobs()[name]
            delay = job.handler(key) if job.when() else None
        except Exception:
            logger.exception("The job %s failed, and will run again", label)
            with transaction.atomic():
                schedules.delete()
                enqueue(name, key, delay=min(retry.backoff(1, failures.count() + 1), MAX_BACKOFF))
            raise JobFailed(f"{label} failed; the log has the reason") from None
        with transaction.atomic():
            failures.delete()
            schedules.filter(pk__in=served).delete()
            schedules.filter(repeats=QUEUED).update(repeats=WAITING)  # their tasks may have found the lock taken
            if delay is not None:
                enqueue(name, key, delay=delay)
    return True
