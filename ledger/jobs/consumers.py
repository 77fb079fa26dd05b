"""Jobs that react to the ledger's events, a batch at a time. Each has a cursor that says how far it has read."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar

from django.db.models import Max
from django_q.models import Schedule

from ledger.jobs.queue import Job, active_consumers, always, enqueue, register
from ledger.models import Cursor, Event

EventHandler = Callable[[list[Event]], None]
H = TypeVar("H", bound=EventHandler)

BATCH = 2000
TURN = 1.5  # seconds for one that is far behind, since a trip through the queue takes longer than a batch
# PostgreSQL commits out of id order, so a missing id may still appear. No transaction lives this long.
GAP_PATIENCE = 3600


def event_consumer(
    name: str,
    *,
    kinds: Collection[str] | None = None,
    pause: float = 0,
    when: Callable[[], bool] = always,
    history: bool = True,
    low_priority: bool = False,
) -> Callable[[H], H]:
    """Declare a job that gets every event of these `kinds` at least once, roughly in order, from the very first.

    It rests for `pause` seconds between batches, and does not run while `when()` is false.
    Without `history`, its first run starts near the newest event, since a long trail would take it hours.
    With `low_priority` it sits out a short burst of events, and leaves the processor to deciding and sending.
    """

    def first_position() -> int:
        return 0 if history else max(newest_event() - 10 * BATCH, 0)

    def declare(handler: H) -> H:
        def consume(key: str) -> float | None:
            turn_ends = time.monotonic() + TURN
            while True:
                cursor, _ = Cursor.objects.get_or_create(name=name, defaults={"position": first_position})
                far_behind = newest_event() > cursor.position + 2 * BATCH
                delay = _consume_batch(cursor, handler, kinds, pause)
                if delay != 0 or not far_behind or time.monotonic() >= turn_ends:
                    return delay

        register(Job(name, consume, when, consumes_events=True, low_priority=low_priority))
        return handler

    return declare


def newest_event() -> int:
    return Event.objects.aggregate(newest=Max("id"))["newest"] or 0


def consumer_positions() -> dict[str, int]:
    """The last event that each active consumer has read."""
    positions = dict(Cursor.objects.values_list("name", "position"))
    return {name: positions.get(name, 0) for name in active_consumers()}


def enqueue_consumers() -> None:
    """Those that are behind, unless they are scheduled already: that would cut their pause short."""
    newest = newest_event()
    behind = {name for name, position in consumer_positions().items() if position < newest}
    scheduled = Schedule.objects.filter(name__in=behind).values_list("name", flat=True)
    for name in sorted(behind.difference(scheduled)):
        enqueue(name)


def _consume_batch(cursor: Cursor, handler: EventHandler, kinds: Collection[str] | None, pause: float) -> float | None:
    events = Event.objects.order_by("id")
    new = dict(events.filter(id__gt=cursor.position).values_list("id", "kind")[:BATCH])
    found = dict(events.filter(id__in=list(cursor.gaps)).values_list("id", "kind")) | new
    wanted = [id for id, kind in found.items() if kinds is None or kind in kinds]
    if wanted:
        handler(list(events.filter(id__in=wanted)))
    now = time.time()
    position = max(new, default=cursor.position)
    passed = {str(id): now for id in range(max(cursor.position + 1, position - 10 * BATCH), position)}
    gaps = {id: at for id, at in (cursor.gaps | passed).items() if int(id) not in found and now - at < GAP_PATIENCE}
    if found or gaps != cursor.gaps:
        # Only from where it was read, so that a reset of the cursor is not overwritten.
        Cursor.objects.filter(name=cursor.name, position=cursor.position).update(position=position, gaps=gaps)
    if len(new) == BATCH or (not pause and newest_event() > position):
        return 0
    if found and pause:
        return pause
    return max(pause, 1) if gaps else None
