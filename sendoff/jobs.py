"""Housekeeping: retention, and the log's account of what an operator should know."""

import logging
import time
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.utils import timezone

from approvals import retention
from ledger import jobs
from ledger.jobs.consumers import consumer_positions
from ledger.models import Event, Operation
from ledger.sql import database
from ledger.transitions.change import SYSTEM
from ledger.transitions.purging import PURGED
from sendoff import purging
from sendoff.config import config
from workflows.engine.runs import purge_some_runs

logger = logging.getLogger("sendoff.events")

PURGE_EVERY = 600
SCRUB_EVERY = 3600
CONSUMER_PATIENCE = timedelta(minutes=5)
PURGE_AT_A_STRETCH = 2.0  # seconds; then other jobs get their turn

_WARNINGS = (
    *("operation.unknown", "operation.failed", "operation.troubled", "operation.diverted"),
    *("attempt.failed", "attempt.arrived_late", "decision.refused", "breaker.opened", "backup.restored"),
    "quota.reached",
)
_NEWS = (
    *("breaker.closed", "delivery.paused", "delivery.resumed", "config.changed", "restore.cleared"),
    *("operation.resent", "operation.repeating", "operation.abandoned", "operation.expired"),
    "quota.lifted",
)
_LOGGED_FACTS = ("attempt", "verdict", "upstream", "channel")


def _purges() -> bool:
    return config().purge_after is not None


@jobs.job("retention.purge", at_start=True, when=_purges)
def purge(key: str) -> float | None:
    age = config().purge_after
    if age is None:
        return None
    before = timezone.now() - timedelta(seconds=age)
    end = time.monotonic() + PURGE_AT_A_STRETCH
    kinds = (partial(retention.purge_some_operations, actor=SYSTEM), retention.purge_some_steps, purge_some_runs)
    while any(purge_some(before) for purge_some in kinds):
        jobs.enqueue("retention.scrub", delay=min(age, SCRUB_EVERY))
        if time.monotonic() > end:
            return PURGE_AT_A_STRETCH
    return min(max(age / 2, 1), PURGE_EVERY)


@jobs.event_consumer("retention.late", kinds=retention.LATE_CONTENT, pause=5, when=_purges)
def notice_late_content(events: list[Event]) -> None:
    touched = Operation.objects.filter(id__in={event.operation_id for event in events})
    for id in touched.filter(purged_at__isnull=False).values_list("id", flat=True):
        jobs.enqueue("retention.again", str(id), delay=config().purge_after or 0)


@jobs.job("retention.again")
def purge_again(key: str) -> None:
    if _purges():
        retention.purge([UUID(key)], SYSTEM)
        jobs.enqueue("retention.scrub")


@jobs.job("retention.scrub")
def scrub(key: str) -> float | None:
    """Other features remove their copies when they reach the purge's events, so it waits for them."""
    read = min(consumer_positions().values())
    unread = Event.objects.filter(id__gt=read, kind=PURGED).order_by("id").first()
    if unread and unread.at > timezone.now() - CONSUMER_PATIENCE:
        return 1
    vacuum = purging.can_vacuum_quickly()
    if not database.scrub(vacuum=vacuum, timeout=0.5):
        return 5
    if not vacuum:
        logger.warning(purging.FRAGMENTS_REMAIN)
    return None


@jobs.event_consumer("logs.events", kinds=(*_WARNINGS, *_NEWS), pause=2)
def log_events(events: list[Event]) -> None:
    """Here rather than in the transitions, so that a line costs a send nothing and never tells of a rollback."""
    operations = Operation.objects.filter(id__in={event.operation_id for event in events})
    routes = dict(operations.values_list("id", "route"))
    for event in events:
        facts = {name: event.facts[name] for name in _LOGGED_FACTS if event.facts.get(name) is not None}
        if event.operation_id:
            facts = {"operation": event.operation_id, "channel": routes.get(event.operation_id)} | facts
        logger.log(
            logging.WARNING if event.kind in _WARNINGS else logging.INFO,
            " ".join([event.kind, *(f"{name}={value}" for name, value in facts.items())]),
            extra={"facts": {"event": event.kind, "at": event.at.isoformat(), **facts}},
        )
