"""Removes the copies of purged content that other features hold, without waiting for a worker."""

import time

from django.db.models import Q
from django.utils import timezone

from approvals.search.cursor import CONSUMER
from ledger import jobs
from ledger.jobs import running
from ledger.jobs.registry import definitions
from ledger.models import Cursor, Event, Job
from ledger.transitions.purging import PURGED

# The followers that store content, and delete it when they read the event of a purge.
HOLDERS = (CONSUMER, "judge.forget")
PATIENCE = 120  # seconds without progress


def remove() -> list[str]:
    """Returns the followers that may still hold some."""
    return [name for name in HOLDERS if not _catch_up(name)]


def _catch_up(name: str) -> bool:
    position, moved_at = None, time.monotonic()
    while definitions()[name].when():
        cursor = Cursor.objects.filter(name=name).first() or Cursor(position=0)
        unread = Q(id__gt=cursor.position) | Q(id__in=list(cursor.gaps))
        if not Event.objects.filter(unread, kind=PURGED).exists():
            break
        if cursor.position != position:
            position, moved_at = cursor.position, time.monotonic()
        if time.monotonic() - moved_at > PATIENCE or not _take_a_turn(name):
            return False
    return True


def _take_a_turn(name: str) -> bool:
    """Under the job's own lease, so that it never runs here and in a worker at once. False if it failed."""
    jobs.enqueue(name)
    job = Job.objects.filter(name=name, key="")
    is_free = Q(runner__in=["", running.QUEUED]) | Q(due_at__lte=timezone.now())
    if not job.filter(is_free).update(runner=running.QUEUED, failures=0):
        time.sleep(0.2)
        return True
    running.run(name, "")
    return not job.filter(failures__gt=0).exists()
