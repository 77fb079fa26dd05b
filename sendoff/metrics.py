"""Prometheus metrics. They are read from the database, so any one web process speaks for the whole installation.

No query reads a final operation, so a scrape costs the same however long the history is.
"""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from importlib.metadata import version
from uuid import UUID

from django.db import connection
from django.db.models import Count, Min, Q, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adapters import exact
from ledger import processes
from ledger.audit import checkpoints
from ledger.jobs import queue
from ledger.jobs.consumers import consumer_positions, newest_event
from ledger.models import Control, Operation, Process, Upstream
from ledger.states import OPEN, State
from sendoff.config import config

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Shown from 0, or Prometheus would miss the first of each.
_OUTCOMES = ("submitted", "approved", "rejected", "sent", "failed", "unknown", "expired")


def render() -> bytes:
    return generate_latest(_Installation())


class _Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        now = timezone.now()
        for part in (_operations, _channels, _upstreams, _processes, _background):
            yield from part(now)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sendoff_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"sendoff_{name}", meaning, labels=[label])
    for key, value in sorted(values.items()):
        family.add_metric([key], value)
    return family


def _since(moment: datetime | None, now: datetime) -> float:
    return max((now - moment).total_seconds(), 0) if moment else 0


def _operations(now: datetime) -> Iterator[Metric]:
    counts: dict[str, float] = {state.value: 0 for state in OPEN}
    ages = dict(counts)
    # An id begins with its time in milliseconds, so the index answers without a look at the rows.
    grouped = Operation.objects.filter(state__in=OPEN).values_list("state")
    for state, count, oldest in grouped.annotate(number=Count("*"), oldest=Min(Cast("id", TextField()))):
        counts[state], ages[state] = count, max(now.timestamp() - (UUID(oldest).int >> 80) / 1000, 0)
    yield _gauges("operations", "Operations that are not final", "state", counts)
    yield _gauges("oldest_operation_age_seconds", "Time since the oldest of them was submitted", "state", ages)


def _channels(now: datetime) -> Iterator[Metric]:
    queued, delay, unknown, failed, waiting = (dict.fromkeys(config().channels, 0.0) for _ in range(5))
    approved = Operation.objects.filter(next_attempt_at__isnull=False).values_list("route")
    held = Q(send_at__gt=now) | Q(undo_until__gt=now)
    scheduled = dict.fromkeys(config().channels, 0.0) | dict(approved.filter(held).annotate(number=Count("*")))
    for route, count, due in approved.exclude(held).annotate(number=Count("*"), due=Min("next_attempt_at")):
        queued[route], delay[route] = count, _since(due, now)
    troubled = Operation.objects.filter(needs_attention_since__isnull=False).values_list("route")
    # Grouping by state too would make SQLite read the index of all operations.
    counts = {"all": Count("pk"), "unknown": Count("pk", filter=Q(state=State.UNKNOWN))}
    for route, count, doubtful, since in troubled.annotate(**counts, since=Min("needs_attention_since")):
        unknown[route], failed[route], waiting[route] = doubtful, count - doubtful, _since(since, now)
    yield _gauges("queue_length", "Approved operations that wait for an attempt", "channel", queued)
    yield _gauges("scheduled", "Approved operations whose time has not come", "channel", scheduled)
    yield _gauges("queue_delay_seconds", "How long the most overdue of them has been due", "channel", delay)
    yield _gauges("unknown", "Sends that may or may not have happened", "channel", unknown)
    yield _gauges("failed", "Failures that nobody has settled", "channel", failed)
    yield _gauges("trouble_age_seconds", "How long the oldest unknown or failure has waited", "channel", waiting)


def _upstreams(now: datetime) -> Iterator[Metric]:
    found = {name: Upstream(name=name) for name in config().channels} | Upstream.objects.in_bulk()
    for name, meaning, value in (
        ("breaker_open", "1 while the breaker is open or half-open", lambda up: up.open_until is not None),
        ("upstream_rate_limited", "1 while the remote has asked Sendoff to wait", lambda up: up.on_hold(now)),
        ("upstream_over_quota", "1 while the account's quota is used up", lambda up: up.over_quota),
        ("upstream_paused", "1 while an admin has paused it", lambda up: up.paused),
    ):
        yield _gauges(name, meaning, "upstream", {key: value(upstream) for key, upstream in found.items()})


def _processes(now: datetime) -> Iterator[Metric]:
    control, living = Control.objects.get(), list(processes.living())
    acting = Counter(process.role for process in living)
    by_role = {role: acting[role] for role in Process.Role.values}
    yield _gauges("build_info", "The release of the process that answered", "version", {version("sendoff"): 1})
    yield _gauges("processes", "Living processes", "role", by_role)
    yield _gauge("config_revision", "The number of the configuration that is in force", control.revision)
    lacking = sum(bool(process.unusable) for process in living)
    yield _gauge("incomplete_processes", "Living processes that cannot use a part of the configuration", lacking)
    yield _gauge("paused", "1 while all sending is paused", control.paused)
    yield _gauge("restored", "1 from a restore until an admin clears it", control.restored_at is not None)
    if connection.vendor == "sqlite":
        yield _gauge("disk_free_bytes", "Room left for the SQLite database", shutil.disk_usage(config().home).free)


def _background(now: datetime) -> Iterator[Metric]:
    newest = newest_event()
    lags = {name: max(newest - position, 0) for name, position in consumer_positions().items()}
    yield _gauges("follower_lag_events", "Events that a background feature has yet to read", "follower", lags)
    yield _gauge("jobs_failing", "Background jobs whose last run failed", queue.failing().count())
    events = CounterMetricFamily("sendoff_events", "Audit events, as of the newest checkpoint", labels=["kind"])
    totals = exact.loads(checkpoint.totals) if (checkpoint := checkpoints.newest()) else {}
    for kind, count in sorted(({f"operation.{name}": 0 for name in _OUTCOMES} | totals).items()):
        events.add_metric([kind], count)
    yield events
