"""Runs Django's synchronous code for the event loop, on a few threads that keep their connections."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")

CHECK_AFTER_IDLE = 1.0


class Threads:
    def __init__(self, name: str, size: int) -> None:
        self._pool, self._local = ThreadPoolExecutor(size, name), threading.local()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._call, function, arguments)

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        # The database may have restarted meanwhile. Checking costs a round trip, so a busy thread does not.
        idle = time.monotonic() - getattr(self._local, "used_at", 0)
        if idle > CHECK_AFTER_IDLE and connection.connection is not None and not connection.is_usable():
            connection.close()
        try:
            return function(*arguments)
        except Exception:
            connection.close_if_unusable_or_obsolete()
            raise
        finally:
            self._local.used_at = time.monotonic()


# Apart, so that agents under load cannot keep people, Slack or a health check waiting.
api = Threads("api", 16)
pages = Threads("pages", 8)
slack = Threads("slack", 32)  # each waits up to 1.5 s when the database is busy, and Slack allows 3 s
