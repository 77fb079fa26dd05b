"""Lets agents wait for their operations without a thread each. However many wait, one query checks on them all."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from uuid import UUID

from django.db import Error, connection
from django.utils import timezone

from approvals.config import config
from approvals.explanations import is_agents_turn
from ledger.models import Operation
from ledger.sql.database import Listener
from ledger.states import State

logger = logging.getLogger(__name__)

HELD_STATES = (State.PENDING, State.APPROVED, State.SENDING)
SLOW_POLL = 1.0
REST_FACTOR = 40  # checking takes at most a fortieth of a core
AT_ONCE = 10_000


def is_held(operation: Operation) -> bool:
    return operation.state in HELD_STATES and not is_agents_turn(operation)


class WaitingRoom:
    def __init__(self) -> None:
        self._waiting: dict[Future[None], UUID] = {}
        self._changed = threading.Event()
        self._listener: Listener | None = None
        self._closed = False

    async def wait(self, id: UUID, seconds: float) -> None:
        """Return when the operation is no longer held, the time is up, or the server stops."""
        if self._closed:
            return
        if self._listener is None:
            self._listener = Listener(self._changed.set)
            threading.Thread(target=self._watch, args=(self._listener,), name="waiting", daemon=True).start()
        released: Future[None] = Future()
        self._waiting[released] = id
        self._changed.set()  # it may have changed since the caller looked
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(released), seconds)
        finally:
            del self._waiting[released]

    def close(self) -> None:
        self._closed = True
        self._release(set(self._waiting.values()))

    def _release(self, ids: set[UUID]) -> None:
        for released, id in self._waiting.copy().items():
            if id in ids:
                with suppress(InvalidStateError):  # its time was up just then
                    released.set_result(None)

    def _watch(self, listener: Listener) -> None:
        while True:
            if self._waiting:
                listener.wanted.set()
                self._changed.wait(SLOW_POLL)
            else:
                listener.wanted.clear()
                self._changed.wait()
            self._changed.clear()
            began = time.thread_time()
            try:
                self._check()
            except Error as error:
                logger.warning("Waiting agents were not checked on: %s", error)
                connection.close()
                time.sleep(SLOW_POLL)
            time.sleep(min((time.thread_time() - began) * REST_FACTOR, SLOW_POLL))

    def _check(self) -> None:
        ids = list(self._waiting.copy().values())
        agent_routes = [name for name, channel in config().routes.items() if channel.adapter.performed_by_agent]
        for start in range(0, len(ids), AT_ONCE):
            self._release(
                Operation.objects.moved_on(ids[start : start + AT_ONCE], HELD_STATES, agent_routes, timezone.now())
            )


room = WaitingRoom()
