"""Parks waiting agents on the event loop. However many wait, one query checks on them all."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from uuid import UUID

from django.db import Error

from approvals.messages import is_agents_turn
from ledger import wakeups
from ledger.models import Operation
from ledger.sql import rows
from ledger.states import State
from sendoff.config import config
from sendoff.server.threads import Threads

logger = logging.getLogger(__name__)

HELD_STATES = (State.PENDING, State.APPROVED, State.SENDING)
SLOW_POLL = 1.0
REST_FACTOR = 40  # checking takes at most a fortieth of a core
AT_ONCE = 10_000


def is_held(operation: Operation) -> bool:
    return operation.state in HELD_STATES and not is_agents_turn(operation)


def _released(ids: list[UUID]) -> tuple[set[UUID], float]:
    began, released = time.thread_time(), set()
    performed = [name for name, channel in config().routes.items() if channel.adapter.performed_by_agent] or [""]
    sql = """SELECT id FROM ledger_operation WHERE id IN %s
        AND (state NOT IN ('pending', 'approved', 'sending') OR (state || route) IN %s)"""
    for start in range(0, len(ids), AT_ONCE):
        found = rows.query(sql, ids[start : start + AT_ONCE], [State.APPROVED + name for name in performed])
        released |= {UUID(str(id)) for (id,) in found}
    return released, time.thread_time() - began


class WaitingRoom:
    def __init__(self) -> None:
        self._waiting: dict[UUID, set[asyncio.Future[None]]] = defaultdict(set)
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    async def wait(self, id: UUID, seconds: float) -> None:
        """Return when the operation is no longer held, the time is up, or the server stops."""
        if self._closed:
            return
        loop = asyncio.get_running_loop()
        if self._watcher is None:
            self._changed = asyncio.Event()
            self._listener = wakeups.Listener(lambda: loop.call_soon_threadsafe(self._changed.set))
            self._watcher = loop.create_task(self._watch())
        released = loop.create_future()
        self._waiting[id].add(released)
        self._listener.wanted.set()
        self._changed.set()  # it may have changed since the caller looked
        try:
            await asyncio.wait([released], timeout=seconds)
        finally:
            self._waiting[id].discard(released)
            if not self._waiting[id]:
                del self._waiting[id]

    def close(self) -> None:
        self._closed = True
        self._release(set(self._waiting))

    def _release(self, ids: set[UUID]) -> None:
        for released in (future for id in ids for future in self._waiting.get(id, ())):
            if not released.done():
                released.set_result(None)

    async def _watch(self) -> None:
        thread = Threads("waiting", 1)
        while True:
            if not self._waiting:
                self._listener.wanted.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), SLOW_POLL if self._waiting else None)
            self._changed.clear()
            try:
                released, cost = await thread.run(_released, list(self._waiting))
            except Error as error:
                logger.warning("Waiting agents were not checked on: %s", error)
                released, cost = set(), SLOW_POLL / REST_FACTOR
            self._release(released)
            await asyncio.sleep(min(cost * REST_FACTOR, SLOW_POLL))


room = WaitingRoom()
