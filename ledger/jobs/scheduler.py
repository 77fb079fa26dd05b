"""Keeps django-q2's scheduler and clusters going. Left to itself, its scheduler runs only every 30 seconds."""

import logging
import signal
import time

from django.db import Error, connection
from django.utils import timezone
from django_q.brokers import get_broker
from django_q.cluster import Cluster
from django_q.models import OrmQ, Schedule
from django_q.scheduler import scheduler

from ledger.config import config, take_up
from ledger.jobs import queue
from ledger.jobs.consumers import enqueue_consumers
from ledger.jobs.queue import all_jobs
from ledger.sql.database import poll_jobs, try_lock

logger = logging.getLogger(__name__)

TICK = 0.25
SWEEP_EVERY = 5.0
MAX_PER_TICK = 100  # the scheduler queues all that is due in one transaction, which has SQLite's write lock
BURST_EVENTS = 25  # in one tick
LONGEST_BURST = 15.0  # after that it is the normal load, and every consumer has to keep up


def enqueue_startup_jobs() -> None:
    for job in all_jobs().values():
        if job.at_start and job.when():
            queue.enqueue(job.name)


def requeue_lost_jobs() -> None:
    """A job is lost if it was queued a lease ago, but is neither waiting for a worker nor running."""
    overdue = Schedule.objects.filter(repeats=queue.QUEUED, next_run__lt=queue.from_now(-config().lease))
    if not overdue:
        return
    in_queue = {entry.task_id() for entry in OrmQ.objects.filter(lock__lte=timezone.now())}
    for schedule in overdue:
        if schedule.task not in in_queue:
            with try_lock(schedule.name) as locked:
                if locked:
                    overdue.filter(pk=schedule.pk).update(repeats=queue.WAITING, next_run=timezone.now())


class Scheduler:
    def __init__(self) -> None:
        self._clusters: dict[str, Cluster] = {}
        self._newest_event: int | None = None
        self._started_under: object = None
        self._swept_at = self._calm_at = float("-inf")

    def run(self) -> None:
        """Returns only if a cluster has died."""
        while all(cluster.sentinel.is_alive() for cluster in self._clusters.values()):
            try:
                self.tick()
            except Exception as error:
                logger.warning("No jobs were queued: %s", error, exc_info=not isinstance(error, Error))
                connection.close()
                time.sleep(1)
            time.sleep(TICK)

    def tick(self) -> None:
        take_up()
        now = time.monotonic()
        newest, any_due = poll_jobs()
        if self._started_under is not config():
            enqueue_startup_jobs()
            self._started_under = config()
        if self._newest_event is None or newest - self._newest_event < BURST_EVENTS:
            self._calm_at = now
        sweep = now - self._swept_at > min(SWEEP_EVERY, config().lease / 3)
        if sweep:
            requeue_lost_jobs()
            self._swept_at = now
        if sweep or newest != self._newest_event:  # a consumer may have been switched on without any event
            enqueue_consumers()
            any_due = queue.due().exists()
        self._newest_event = newest
        if any_due:
            _postpone_excess(in_burst=0 < now - self._calm_at < LONGEST_BURST)
            scheduler()
        if any_due or sweep:
            self._start_clusters()

    def _start_clusters(self) -> None:
        """Each is started when its queue first has work, to save memory."""
        for name in (queue.QUICK, queue.SLOW):
            if name not in self._clusters and get_broker(name).queue_size():
                cluster = Cluster(get_broker(name))
                # Its own handlers would wait for running jobs. They are safe to repeat, so stop at once.
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                connection.close()  # a forked process must not share it
                cluster.start()
                self._clusters[name] = cluster


def _postpone_excess(*, in_burst: bool) -> None:
    later = queue.from_now(2 * TICK)
    if in_burst:
        queue.due().filter(name__in=[job.name for job in all_jobs().values() if job.low_priority]).update(
            next_run=later
        )
    keyed = queue.due().exclude(name__in=all_jobs())  # only jobs with a key can be numerous
    if keyed.count() > MAX_PER_TICK:
        keyed.exclude(pk__in=keyed[:MAX_PER_TICK]).update(next_run=later)
