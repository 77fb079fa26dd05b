"""Runs Django's synchronous code for the event loop, on a few threads that keep their connections."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

from django.db import InterfaceError, OperationalError, close_old_connections

from ledger.config import one_configuration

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
    with one_configuration():
        return function(*arguments)


api = Threads("api", 16)


class GroupCommit(Generic[Item, T]):
    """Gives `work` all the items that arrive together, so that they share one transaction and one flush to disk.

    A lone call never waits for company.
    """

    def __init__(self, name: str, work: Callable[[list[Item]], list[T]]) -> None:
        self.work = work
        self._thread = Threads(name, 1)
        self._waiting: list[tuple[Item, asyncio.Future[T]]] = []
        self._draining: asyncio.Task[None] | None = None
        self._expected = 0
        self._all_back = asyncio.Event()

    async def run(self, item: Item) -> T:
        result: asyncio.Future[T] = asyncio.Future()
        self._waiting.append((item, result))
        if len(self._waiting) >= self._expected:
            self._all_back.set()
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await asyncio.shield(result)

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:MAX_GROUP], self._waiting[MAX_GROUP:]
            await self._commit(group)
            # Busy callers come straight back. Without a moment's wait they settle into two groups of half the size.
            self._expected = min(len(group) + len(self._waiting), MAX_GROUP)
            if self._expected > max(CROWD, len(self._waiting)):
                self._all_back = asyncio.Event()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._all_back.wait(), LINGER)

    async def _commit(self, group: list[tuple[Item, asyncio.Future[T]]]) -> None:
        try:
            answers = await self._thread.run(self.work, [item for item, _ in group])
        except Exception as error:
            for item, result in group:
                if len(group) == 1 or isinstance(error, OperationalError | InterfaceError):
                    result.set_exception(error)
                else:
                    await self._commit([(item, result)])  # one caller's fault must not fail the others
        else:
            for (_, result), answer in zip(group, answers, strict=True):
                result.set_result(answer)
