"""Counts events into hours, each exactly once."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db import transaction

from approvals.console.models import Counted, Hour
from ledger.jobs.consumers import BATCH, newest_event
from ledger.models import Cursor, Event, Operation, Version

CONSUMER = "console.rollup"
OUTCOMES = ("sent", "rejected", "failed", "unknown", "expired", "cancelled")
DECISIONS = ("approved", "rejected", "changes_requested", "answered")
TROUBLED = "operation.troubled"
KINDS = frozenset(f"operation.{name}" for name in ("submitted", "troubled", *OUTCOMES, *DECISIONS))

# A time to decision is counted as "wait:N", where N is the greatest of these that it reaches.
WAITS = (
    *(0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45),
    *(60 * minutes for minutes in (1, 2, 3, 5, 7, 10, 15, 20, 30, 45)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 120, 168, 336, 720)),
)


def count(events: Sequence[Event]) -> None:
    waits = _waits(events)
    sent_at = _late_failures(events)
    with transaction.atomic():
        counted, _ = Counted.objects.select_for_update().get_or_create(id=1)
        cursor = Cursor.objects.filter(name=CONSUMER).first() or Cursor()
        # The consumer moves its cursor only after this commits, so a crash in between brings these events again.
        known = set(counted.events)
        hours = defaultdict[datetime, Counter[str]](Counter)
        for event in events:
            if event.id not in known and _is_ahead(event.id, cursor):
                known.add(event.id)
                tally = hours[_hour_of(event.at)]
                if event.id in sent_at:
                    hours[_hour_of(sent_at[event.id])]["sent"] -= 1
                    tally["failed"] += 1
                elif event.facts.get("with_error"):
                    tally["failed"] += 1
                elif event.kind != TROUBLED:
                    tally.update([event.kind.removeprefix("operation."), *waits.get(event.id, ())])
        for hour in Hour.objects.filter(start__in=hours):
            hours[hour.start].update(hour.counts)
        changed = [Hour(start, dict(counts)) for start, counts in hours.items()]
        Hour.objects.bulk_create(changed, update_conflicts=True, update_fields=["counts"], unique_fields=["start"])
        counted.events = sorted(id for id in known if _is_ahead(id, cursor))
        counted.save()


def _hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def _late_failures(events: Sequence[Event]) -> dict[int, datetime]:
    """The events in which a provider fails a send that it had taken, each with the time that was counted as sent."""
    failures = [event for event in events if event.kind == TROUBLED and "status" in event.facts]
    sends = Event.objects.filter(operation_id__in={event.operation_id for event in failures}, kind="operation.sent")
    sent_at = dict(sends.order_by("seq").values_list("operation_id", "at"))
    return {event.id: sent_at[event.operation_id] for event in failures if event.operation_id in sent_at}


def _is_ahead(id: int, cursor: Cursor) -> bool:
    return id > cursor.position or str(id) in cursor.gaps


def _waits(events: Sequence[Event]) -> dict[int, list[str]]:
    """From the agent's latest version to the decision, so that a reviewer's own edit does not stop the clock."""
    decided = [e for e in events if e.kind.removeprefix("operation.") in DECISIONS and e.actor.startswith("person:")]
    versions = Version.objects.filter(operation_id__in={event.operation_id for event in decided}, by_agent=True)
    proposed = defaultdict(list)
    for operation, number, at in versions.values_list("operation_id", "number", "created_at"):
        proposed[operation].append((number, at))
    found = {}
    for event in decided:
        since = max((at for number, at in proposed[event.operation_id] if number <= event.version), default=event.at)
        seconds = max((event.at - since).total_seconds(), 0)
        found[event.id] = [f"wait:{WAITS[bisect_right(WAITS, seconds) - 1]}"]
    return found


@transaction.atomic
def rebuild() -> None:
    """Forget the counts. The consumer then reads the trail again from its start."""
    Counted.objects.update_or_create(id=1, defaults={"events": []})  # first, since it takes the lock
    Hour.objects.all().delete()
    Cursor.objects.filter(name=CONSUMER).update(position=0, gaps={})


def is_behind() -> bool:
    position = Cursor.objects.filter(name=CONSUMER).values_list("position", flat=True).first() or 0
    return newest_event() - position > 10 * BATCH or (position == 0 and Operation.objects.exists())
