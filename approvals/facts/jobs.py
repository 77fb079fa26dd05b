"""When facts are read: for each new version, after a send about the same thing, and when a person asks."""

import time
from collections.abc import Collection
from datetime import timedelta
from functools import partial
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from approvals import drafts
from approvals.config import config
from approvals.facts import fetching, readings
from approvals.facts.fetching import Fetched
from approvals.facts.models import READ, DueReading, Reading
from ledger import jobs
from ledger.models import Event, Operation, with_versions
from ledger.states import State
from ledger.transitions import Change, transact
from ledger.transitions.change import SYSTEM

JOB = "facts.read"
NEW_VERSION = {f"operation.{kind}" for kind in ("submitted", "revised", "edited", "reopened")}
MAY_HAVE_ACTED = {"operation.sent", "operation.unknown"}
RETRY_WAITS = (5, 30, 300)
MAX_WAIT = 3600
MAX_AFFECTED = 50  # readings about the same thing, of which one send renews those still under review
STILL_NEWS = timedelta(minutes=10)  # one that was sent before its first read still needs its currency
BATCH = 2 * fetching.AT_ONCE
TURN = 3  # seconds, after which it queues again behind other slow jobs


def _channels() -> list[str]:
    return [name for name, channel in config().channels.items() if channel.facts]


def request(operations: Collection[Operation]) -> None:
    """Have their facts read soon."""
    due = [DueReading(operation=each, channel=each.channel, due_at=timezone.now()) for each in operations]
    with transaction.atomic():
        DueReading.objects.bulk_create(
            due, update_conflicts=True, unique_fields=["operation"], update_fields=["due_at", "tries"]
        )
        for channel in {operation.channel for operation in operations}:
            jobs.enqueue(JOB, channel)


def is_requested(operation: Operation) -> bool:
    """Whether a reading is about to come. A retry may be minutes away, so it does not count."""
    return bool(readings.reads_of(operation.channel)) and DueReading.objects.filter(pk=operation.id, tries=0).exists()


@jobs.event_consumer("facts.enlist", kinds=NEW_VERSION | MAY_HAVE_ACTED, when=lambda: bool(_channels()), history=False)
def enlist(events: list[Event]) -> None:
    new = {event.operation_id for event in events if event.kind in NEW_VERSION}
    acted = {event.operation_id for event in events if event.kind in MAY_HAVE_ACTED}
    # What is already refunded changes with each refund, and the next one's reviewer must see that.
    affected = set()
    for asked in set(Reading.objects.filter(operation__in=acted).values_list("asked", flat=True)):
        alike = Reading.objects.filter(asked=asked).order_by("-id").values_list("operation_id", flat=True)
        affected.update(alike[:MAX_AFFECTED])
    recent = timezone.now() - STILL_NEWS
    due = []
    for operation in Operation.objects.load(id=new | affected):
        is_new = operation.id in new and (not operation.final or operation.updated_at > recent)
        if readings.reads_of(operation.channel) and (is_new or operation.state == State.PENDING):
            due.append(operation)
    request(due)


@jobs.job("facts.catch_up", at_start=True, when=lambda: bool(_channels()))
def catch_up(key: str = "") -> None:
    """Under a new configuration, what waits may lack its facts, or have others than it would now get."""
    waiting = Operation.objects.filter(state=State.PENDING, route__in=_channels())
    ids = list(waiting.values_list("id", flat=True))
    for start in range(0, len(ids), 50):
        operations = Operation.objects.load(id=ids[start : start + 50])
        readings.load(operations)
        request([operation for operation in operations if _is_outdated(operation)])


def _is_outdated(operation: Operation) -> bool:
    reading = readings.of(operation)
    if reading is None or reading.failed:
        return True
    return reading.asked != readings.asked_about(operation.channel, operation.current.payload)


@jobs.job(JOB, slow=True)
def read(channel: str) -> float | None:
    """One job for each channel, so that a backlog takes only one of the processes for slow jobs."""
    queue = DueReading.objects.filter(channel=channel).order_by("due_at")
    if not readings.reads_of(channel):
        queue.delete()
    end = time.monotonic() + TURN
    while time.monotonic() < end:
        due = list(queue.filter(due_at__lte=timezone.now())[:BATCH])
        if not due:
            break
        _read_some(due)
    following = queue.first()
    return max((following.due_at - timezone.now()).total_seconds(), 0) if following else None


def _read_some(due: list[DueReading]) -> None:
    operations = with_versions(Operation.objects.load(id=[row.operation_id for row in due]))
    readings.load(operations)
    wanted = [operation for operation in operations if _needs_reading(operation)]
    found = fetching.fetch(wanted)
    transact(partial(_store, versions={operation.id: operation.version for operation in operations}, found=found))
    waits = {operation.id: fetched.retry_after for operation, fetched in found.items()}
    for row in due:
        untouched = DueReading.objects.filter(pk=row.pk, due_at=row.due_at)  # or it was asked for again meanwhile
        wait = waits.get(row.operation_id)
        if wait is not None and row.tries < len(RETRY_WAITS):
            wait = min(max(RETRY_WAITS[row.tries], wait), MAX_WAIT)
            untouched.update(tries=F("tries") + 1, due_at=timezone.now() + timedelta(seconds=wait))
        else:
            untouched.delete()


def _needs_reading(operation: Operation) -> bool:
    """Once it is decided, its page keeps the facts on which that was done."""
    if operation.purged_at:
        return False
    return operation.state in readings.UNDECIDED or readings.of(operation) is None


def _store(change: Change, versions: dict[UUID, int], found: dict[Operation, Fetched]) -> None:
    locked = with_versions(change.operations(versions).values())
    readings.load(locked)
    for operation in locked:
        if operation.version != versions[operation.id] or operation.purged_at:
            continue
        reading = readings.of(operation)
        if operation in found and _needs_reading(operation):
            reading = _add_reading(change, operation, found[operation], reading)
        if reading:
            _put_currency_in_summary(operation, reading.currency)


def _add_reading(change: Change, operation: Operation, fetched: Fetched, before: Reading | None) -> Reading:
    results = fetched.results
    if before and before.asked == fetched.asked:  # a currency does not change, so a failure need not lose it
        pairs = zip(results, before.results, strict=True)
        results = [msgspec.structs.replace(new, currency=old.currency) if new.failure else new for new, old in pairs]
    reading = Reading(
        operation_id=operation.id,
        number=Reading.objects.filter(operation=operation).count() + 1,
        version=operation.version,
        asked=fetched.asked,
        text=msgspec.json.encode(results).decode(),
    )
    change.add(reading)
    change.note(operation, READ, SYSTEM, failed=reading.failed, **reading.facts())
    return reading


def _put_currency_in_summary(operation: Operation, currency: str) -> None:
    """Lists, notices and cards show the stored summary, which was written before the currency was known."""
    channel = config().routes[operation.channel]
    if not currency or not channel.goes_to(operation.current.destination):
        return
    try:
        payload = channel.adapter.thaw(operation.current.payload)
    except ValueError:
        return
    summary = dict(channel.adapter.preview(payload, {"currency": currency}).facts).get("Summary")
    if summary and getattr(channel.config.settings, "may_lack_currency", False):
        operation.summary = drafts.as_summary(summary)
