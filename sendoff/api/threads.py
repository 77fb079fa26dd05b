"""Runs Django's synchronous code for the event loop, on a few threads that keep their connections."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from django.db import InterfaceError, OperationalError, close_old_connections

T = TypeVar("T")
Item = TypeVar("Item")

MAX_GROUP = 100  # a larger one is no cheaper for each item, and keeps the worker waiting
CROWD = 3
LINGER = 0.004


class Threads:
    def __init__(self, name: str, size: int) -> None:
        self._pool = ThreadPoolExecutor(size, name)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, _with_connection, function, arguments)


def _with_connection(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    close_old_connections()  # as Django does before a request: the database may have restarted
    return function(*arguments)


api = Threads("api", 16)


@dataclass
class _Call:
    item: Any
    result: Any = None
    error: Exception | None = None
    done: bool = False


class GroupCommit(Generic[Item, T]):
    """Gives `work` all the items that arrive together, so that they share one transaction and one flush to disk.

    A lone call never waits for company.
    """

    def __init__(self, name: str, work: Callable[[list[Item]], list[T]]) -> None:
        self.work = work
        self._thread = Threads(name, 1)
        self._waiting: SimpleQueue[_Call] = SimpleQueue()
        self._expected = 0

    async def run(self, item: Item) -> T:
        call = _Call(item)
        self._waiting.put(call)
        await self._thread.run(self._finish, call)
        if call.error:
            raise call.error
        return call.result

    def _finish(self, call: _Call) -> None:
        while not call.done:  # most calls are done already, in the group of an earlier one
            group = self._take()
            self._commit(group)
            self._expected = len(group) + self._waiting.qsize()

    def _take(self) -> list[_Call]:
        """Busy callers come straight back. Without a moment's wait they settle into two groups, each half as large."""
        group: list[_Call] = []
        give_up = time.monotonic() + LINGER
        with suppress(Empty):
            while len(group) < MAX_GROUP:
                lingers = self._expected > max(CROWD, len(group))
                group.append(self._waiting.get(lingers, max(give_up - time.monotonic(), 0)))
        return group

    def _commit(self, group: list[_Call]) -> None:
        try:
            for call, result in zip(group, self.work([call.item for call in group]), strict=True):
                call.result, call.done = result, True
        except Exception as error:
            for call in group:
                if len(group) == 1 or isinstance(error, OperationalError | InterfaceError):
                    call.error, call.done = error, True
                else:
                    self._commit([call])  # one caller's fault must not fail the others
