"""Tells waiting processes that another one changed the ledger. A hint only: every waiter also polls."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing

from django.db import connection

from ledger.sql.rows import Statement

logger = logging.getLogger(__name__)

_TOPIC = "sendoff"
_SQLITE_POLL = 0.01


def announcing() -> list[Statement]:
    """To be written inside the transaction. On SQLite the commit itself is the announcement."""
    return [Statement(f"NOTIFY {_TOPIC}", [])] if connection.vendor == "postgresql" else []


class Listener:
    """Calls `wake` from a thread of its own after commits, for as long as `wanted` is set."""

    def __init__(self, wake: Callable[[], object]) -> None:
        self.wake, self.wanted, self._closed = wake, threading.Event(), False
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self.wanted.set()

    def _listening(self) -> bool:
        return self.wanted.wait() and not self._closed

    def _listen(self) -> None:
        while self._listening():
            try:
                self._on_postgresql() if connection.vendor == "postgresql" else self._on_sqlite()
            except connection.Database.Error as error:  # type: ignore[attr-defined]
                logger.debug("Not listening for changes: %s", error)
                time.sleep(1)

    def _on_postgresql(self) -> None:
        with connection.Database.connect(**connection.get_connection_params(), autocommit=True) as database:  # type: ignore[attr-defined]
            database.execute(f"LISTEN {_TOPIC}")
            # It reads on even when nobody waits, or the server would have to queue the notices.
            while not self._closed:
                if list(database.notifies(timeout=1, stop_after=1)) and self.wanted.is_set():
                    self.wake()

    def _on_sqlite(self) -> None:
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            seen = None
            while self._listening():
                if (version := database.execute("PRAGMA data_version").fetchone()) != seen:
                    seen = version
                    self.wake()
                time.sleep(_SQLITE_POLL)
