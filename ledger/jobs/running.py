"""Hands due jobs to django-q2, and runs them there under a lease."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import uuid4

from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from ledger.calls import retry
from ledger.config import config
from ledger.jobs.consumers import newest_event
from ledger.jobs.queue import enqueue
from ledger.jobs.registry import Lane, definitions
from ledger.models import Control, Job
from ledger.sql import rows

logger = logging.getLogger(__name__)

QUEUED = "queued"
MAX_QUEUED = 8  # per lane; the rest wait as rows, where wishes merge
TICK = 0.25
BURST_EVENTS = 25  # in one tick
LONGEST_BURST = 15.0  # after that it is the normal load, and every follower has to keep up
RECHECK = 5.0  # with no new event: whether a follower that was off is on now

_GLANCE = "SELECT (SELECT coalesce(max(id), 0) FROM ledger_event), (SELECT min(due_at) FROM ledger_job) <= %s"


def queue_name(lane: Lane) -> str:
    """Private to one configuration, so that an outdated cluster takes no work."""
    return f"{lane}-{config().digest[:16]}"


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def schedule_starters() -> None:
    for definition in definitions().values():
        if definition.at_start and definition.when():
            enqueue(definition.name)


def wake_followers() -> None:
    newest = newest_event()
    positions = dict(rows.query("SELECT name, position FROM ledger_cursor"))
    behind = [d for d in definitions().values() if d.follows_events and positions.get(d.name, 0) < newest and d.when()]
    if behind:
        wished = {
            name for (name,) in rows.query("SELECT name FROM ledger_job WHERE name IN %s", [d.name for d in behind])
        }
        for definition in behind:
            if definition.name not in wished:
                enqueue(definition.name)


def take_due(lane: Lane, *, in_burst: bool = False) -> list[Job]:
    """Mark due jobs as queued. If the task is lost or its runner dies, the job falls due again after a lease."""
    names = [d.name for d in definitions().values() if d.lane == lane and not (in_burst and d.unhurried)]
    now = timezone.now()
    due = rows.select(Job, f"WHERE t.due_at <= %s AND t.name IN %s ORDER BY t.due_at LIMIT {MAX_QUEUED}", now, names)
    if not due:
        return []
    room = MAX_QUEUED - Job.objects.filter(name__in=names, runner=QUEUED, due_at__gt=now).count()
    mark = {"runner": QUEUED, "due_at": _in(config().lease)}
    return [job for job in due[: max(room, 0)] if Job.objects.filter(pk=job.pk, due_at=job.due_at).update(**mark)]


class _Dispatcher:
    def __init__(self) -> None:
        from django_q.brokers import get_broker

        self._brokers = {lane: get_broker(queue_name(lane)) for lane in Lane}
        self._newest: int | None = None
        self._followed_at = self._calm_at = time.monotonic()

    def tick(self) -> None:
        from django_q.tasks import async_task

        if Control.objects.current().is_outdated:
            return
        if self._newest is None:
            schedule_starters()
        [(newest, any_due)], now = rows.query(_GLANCE, timezone.now()), time.monotonic()
        if newest != self._newest or now - self._followed_at > RECHECK:
            wake_followers()
            self._followed_at, any_due = now, True
        if self._newest is None or newest - self._newest < BURST_EVENTS:
            self._calm_at = now
        self._newest = newest
        for lane, broker in self._brokers.items() if any_due else ():
            for job in take_due(lane, in_burst=0 < now - self._calm_at < LONGEST_BURST):
                async_task(f"{__name__}.run", job.name, job.key, broker=broker, save=False)


def dispatch(stopped: threading.Event) -> None:
    """The loop of the worker's dispatcher thread."""
    dispatcher = _Dispatcher()
    while not stopped.wait(TICK):
        try:
            dispatcher.tick()
        except Exception as error:
            logger.warning("No jobs were dispatched: %s", error, exc_info=not isinstance(error, Error))
            connection.close()
            stopped.wait(1)


def run(name: str, key: str) -> None:
    """The django-q2 task. A second copy of it finds the job taken, and does nothing."""
    ticket, row = uuid4().hex, Job.objects.filter(name=name, key=key)
    if not row.filter(runner=QUEUED).update(runner=ticket, due_at=_in(config().lease)):
        return
    mine = row.filter(runner=ticket)
    job, failures = mine.get(), 0
    try:
        with _renewing(mine):
            delay = definitions()[name].handler(key)
    except Exception:
        logger.exception("The job %s failed, and will run again", job)
        failures = job.failures + 1
        delay = min(retry.backoff(1, failures), 300)
    unwished = mine if failures else mine.filter(wishes=job.wishes)
    if not (
        unwished.delete()[0] if delay is None else unwished.update(runner="", due_at=_in(delay), failures=failures)
    ):
        mine.update(runner="", due_at=_in(0), failures=0)


@contextmanager
def _renewing(mine: QuerySet[Job]) -> Iterator[None]:
    ended, lease = threading.Event(), config().lease

    def renew() -> None:
        while not ended.wait(lease / 3):
            try:
                mine.update(due_at=_in(lease))
            except Error as error:
                logger.warning("A job's lease was not renewed: %s", error)
            connection.close()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
