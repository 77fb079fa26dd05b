"""After a purge: the copies of the content that other features and SQLite's files still hold."""

import time

from django.db import connection
from django.db.models import Q

from approvals.search.cursor import CONSUMER
from ledger import jobs
from ledger.jobs import tasks
from ledger.jobs.queue import active_consumers
from ledger.models import Cursor, Event
from ledger.sql.database import sqlite_path
from ledger.transitions.purging import PURGED

# The consumers that store content, and delete it when they read the event of a purge.
HOLDERS = (CONSUMER, "judge.forget", "callbacks.wake", "groups.follow")
PATIENCE = 120  # seconds without progress
MAX_VACUUM_SIZE = 128 * 2**20  # writers wait while the file is rewritten, at this size for about a second
FRAGMENTS_REMAIN = (
    "The SQLite file is too large to rewrite while Sendoff runs, so its unused space may hold fragments of "
    "purged content. Stop Sendoff and run `sendoff purge` to remove them."
)


def can_vacuum_quickly() -> bool:
    return connection.vendor != "sqlite" or sqlite_path().stat().st_size <= MAX_VACUUM_SIZE


def remove_copies(consumer: str) -> bool:
    """Run a consumer until it has read every purge, without waiting for a worker. Returns whether it has."""
    position = None
    moved_at = time.monotonic()
    while consumer in active_consumers():
        read = Cursor.objects.filter(name=consumer).first() or Cursor(position=0)
        if not Event.objects.filter(Q(id__gt=read.position) | Q(id__in=list(read.gaps)), kind=PURGED).exists():
            break
        if read.position != position:
            position = read.position
            moved_at = time.monotonic()
        if time.monotonic() - moved_at > PATIENCE:
            return False
        jobs.enqueue(consumer)
        try:
            if not tasks.run(consumer):
                time.sleep(0.2)  # a worker is running it
        except tasks.JobFailed:
            return False
    return True
