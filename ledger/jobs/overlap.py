"""Lets one job have many network calls under way, so that a remote that hangs delays only itself."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

TICK = 0.2
GATHER = 0.02  # results that come this close together are recorded together
MAX_RUN_TIME = 600.0  # django-q2 ends a longer task. What is then under way is done again


class Overlap(Generic[Item, Result]):
    """Each call has a thread, and must not use the database."""

    def __init__(self, failed: Result) -> None:
        """`failed` is the result of a call that raises."""
        self.under_way: set[Item] = set()
        self._failed = failed
        self._results: SimpleQueue[tuple[Item, Result]] = SimpleQueue()

    def start(self, item: Item, call: Callable[[], Result]) -> None:
        self.under_way.add(item)
        threading.Thread(target=self._call, args=(item, call), daemon=True).start()

    def run(self, start_due: Callable[[], None]) -> Iterator[list[tuple[Item, Result]]]:
        """Gives results as they come, and has `start_due` look for more work, until nothing is under way."""
        end = time.monotonic() + MAX_RUN_TIME
        while time.monotonic() < end:
            start_due()
            if not self.under_way:
                return
            finished: list[tuple[Item, Result]] = []
            with suppress(Empty):
                while self.under_way:
                    item, result = self._results.get(timeout=GATHER if finished else TICK)
                    self.under_way.remove(item)
                    finished.append((item, result))
            yield finished

    def _call(self, item: Item, call: Callable[[], Result]) -> None:
        result = self._failed
        try:
            result = call()
        except Exception:
            logger.exception("A call of a job failed")
        self._results.put((item, result))
