"""Collects the calls that arrive while earlier ones are being worked on, and works on them as one set."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from sendoff.server.threads import Threads

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_ITEMS = 200


class Batcher(Generic[Item, Result]):
    """Nobody waits for company, so a lone call pays nothing."""

    def __init__(self, name: str, work: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._work, self._thread = work, Threads(name, 1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        loop = asyncio.get_running_loop()
        self._waiting.append((item, result := loop.create_future()))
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
            await asyncio.sleep(0)  # let those answers leave before the next set takes the interpreter
