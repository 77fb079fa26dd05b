"""Collects the calls that arrive while earlier ones are being worked on, and works on them as one set."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from sendoff.server.threads import Threads

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ITEMS = 100
CROWD = 3
LINGER = 0.004


class Batcher(Generic[Item, Result]):
    """A lone call never waits for company."""

    def __init__(self, name: str, work: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._work, self._thread = work, Threads(name, 1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None
        self._expected, self._all_back = 0, asyncio.Event()

    async def __call__(self, item: Item) -> Result:
        loop = asyncio.get_running_loop()
        self._waiting.append((item, result := loop.create_future()))
        if len(self._waiting) >= self._expected:
            self._all_back.set()
        if self._draining is None or self._draining.done():
            self._draining = loop.create_task(self._drain())
        return await asyncio.shield(result)

    async def _drain(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting[:MAX_ITEMS], self._waiting[MAX_ITEMS:]
            try:
                results = await self._thread.run(self._work, [item for item, _ in taken])
            except Exception as error:
                for _, future in taken:
                    future.set_exception(error)
            else:
                for (_, future), result in zip(taken, results, strict=True):
                    future.set_result(result)
            if (callers := len(taken) + len(self._waiting)) > CROWD:
                await self._linger(min(callers, MAX_ITEMS))

    async def _linger(self, callers: int) -> None:
        """Busy callers come straight back. Without a moment's wait they settle into two sets, each half as large."""
        self._expected, self._all_back = callers, asyncio.Event()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._all_back.wait(), LINGER if len(self._waiting) < callers else 0)
