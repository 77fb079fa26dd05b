"""Jobs that react to the ledger's events, a set at a time."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar

from ledger.jobs.registry import Definition, Lane, always, define
from ledger.models import Cursor, Event
from ledger.sql import rows

EventHandler = Callable[[list[Event]], None]
H = TypeVar("H", bound=EventHandler)

BATCH = 2000
TURN = 1.5  # seconds for one that is far behind, since a trip through the queue takes longer than a set
# PostgreSQL commits out of id order, so a missing id may still appear. No transaction lives this long.
GAP_PATIENCE = 3600


def event_consumer(
    name: str,
    *,
    kinds: Collection[str] | None = None,
    pause: float = 0,
    lane: Lane = Lane.QUICK,
    when: Callable[[], bool] = always,
    history: bool = True,
    unhurried: bool = False,
) -> Callable[[H], H]:
    """Declare a job that gets every event of these `kinds` at least once, roughly in order, from the very first.

    It rests for `pause` seconds between sets, and does not run while `when()` is false.
    Without `history`, its first run starts near the newest event, since a long trail would take it hours.
    An `unhurried` one sits out a short burst of events, and leaves the processor to deciding and sending.
    """

    def declare(handler: H) -> H:
        def advance(key: str) -> float | None:
            start = 0 if history else lambda: max(newest_event() - 10 * BATCH, 0)
            turn_ends = time.monotonic() + TURN
            while True:
                cursor, _ = Cursor.objects.get_or_create(name=name, defaults={"position": start})
                far_behind = newest_event() > cursor.position + 2 * BATCH
                delay = _advance(cursor, handler, kinds, pause)
                if not far_behind or time.monotonic() >= turn_ends:
                    return delay

        define(Definition(name, advance, lane, when, False, follows_events=True, unhurried=unhurried))
        return handler

    return declare


def newest_event() -> int:
    return rows.query("SELECT max(id) FROM ledger_event")[0][0] or 0


def _advance(cursor: Cursor, handler: EventHandler, kinds: Collection[str] | None, pause: float) -> float | None:
    found = rows.query("SELECT id, kind FROM ledger_event WHERE id > %s ORDER BY id LIMIT %s", cursor.position, BATCH)
    ahead = len(found)
    if cursor.gaps:
        found = rows.query("SELECT id, kind FROM ledger_event WHERE id IN %s", [int(id) for id in cursor.gaps]) + found
    if wanted := [id for id, kind in found if kinds is None or kind in kinds]:
        handler(rows.select(Event, "WHERE t.id IN %s ORDER BY t.id", wanted))
    seen, now = {id for id, _ in found}, time.time()
    position = max(cursor.position, *seen, 0)
    skipped = {
        str(id): now for id in range(max(cursor.position + 1, position - 10 * BATCH), position) if id not in seen
    }
    gaps = {id: at for id, at in (cursor.gaps | skipped).items() if int(id) not in seen and now - at < GAP_PATIENCE}
    if found or gaps != cursor.gaps:
        # Only from where it was read, so that neither a stalled runner nor a reset is overwritten.
        Cursor.objects.filter(name=cursor.name, position=cursor.position).update(position=position, gaps=gaps)
    if ahead == BATCH or (not pause and newest_event() > position):
        return 0
    return pause if found and pause else max(pause, 1) if gaps else None
