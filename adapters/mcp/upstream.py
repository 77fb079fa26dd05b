"""Keeps one session with an MCP server, and the list of its tools."""

import logging
import threading
import time
from collections.abc import Callable

from adapters.base import Unavailable
from adapters.http_client import NoReply
from adapters.mcp.session import Session, Transport
from adapters.mcp.tools import Tool
from adapters.outcome import Outcome, Verdict

logger = logging.getLogger(__name__)

FRESH = 60.0
LISTING_SECONDS = 120.0  # `npx` and `uvx` may download the server first
ASK_AGAIN_AFTER = 1.0
# Callers hold the server's threads. A few may wait for a slow start; a crowd waits briefly, and once.
PATIENT_CALLERS, PATIENCE, CROWD_PATIENCE = 2, 10.0, 2.0


class Upstream:
    def __init__(self, connect: Callable[[], Transport]) -> None:
        self._connect = connect
        self._connecting = threading.Lock()
        self._session: Session | None = None

    def session(self, deadline: float) -> Session:
        """Raises `NoReply`."""
        left = deadline - time.monotonic()
        if left <= 0 or not self._connecting.acquire(timeout=left):
            raise NoReply(Outcome(Verdict.UNREACHABLE, "The MCP server was not ready in time.", "connecting"))
        try:
            if self._session is None or not self._session.transport.usable:
                self._session = session = Session(self._connect())
                try:
                    session.open(deadline)
                except BaseException:
                    session.transport.retire()
                    raise
            return self._session
        finally:
            self._connecting.release()

    def list_tools(self, deadline: float) -> tuple[Session, dict[str, Tool]]:
        """A session that has just answered, with the tools that it listed. Raises `NoReply`."""
        earlier, session = self._session, self.session(deadline)
        try:
            return session, session.tools(deadline)
        except NoReply:
            if session is not earlier or session.transport.usable or time.monotonic() >= deadline:
                raise
        session = self.session(deadline)  # the old one had ended while it was idle
        return session, session.tools(deadline)

    def close(self) -> None:
        if self._session:
            self._session.transport.close()


class Catalog:
    """The tools as last listed. One thread of its own asks, so a silent server holds up no caller for long."""

    def __init__(self, channel: str, upstream: Upstream) -> None:
        self._channel = channel
        self._upstream = upstream
        self._lock = threading.Lock()
        self.known: dict[str, Tool] | None = None
        self._failure = ""  # of the latest listing
        self._asked_at = self._answered_at = -FRESH
        self._patient = threading.Semaphore(PATIENT_CALLERS)
        self._answered = threading.Event()
        self._answered.set()

    @property
    def trouble(self) -> str:
        overdue = not self._answered.is_set() and time.monotonic() - self._asked_at >= PATIENCE
        return "Its MCP server does not answer." if overdue else self._failure

    def tools(self, *, fresh: bool = False) -> dict[str, Tool]:
        """An old list serves while a new one is fetched, unless `fresh`. Raises `Unavailable`."""
        wanted = fresh or self.known is None
        self.refresh(urgently=wanted)
        if wanted:
            self._wait()
        if self.known is None:
            why = self.trouble or "It has not answered yet."
            raise Unavailable(f"The MCP server of the channel {self._channel} has not listed its tools. {why}")
        return self.known

    def refresh(self, *, urgently: bool = False) -> None:
        max_age = ASK_AGAIN_AFTER if urgently or self.trouble else FRESH
        with self._lock:
            if self._answered.is_set() and time.monotonic() - self._answered_at >= max_age:
                self._answered, self._asked_at = threading.Event(), time.monotonic()
                threading.Thread(target=self._ask, name=f"tools of {self._channel}", daemon=True).start()

    def _wait(self) -> None:
        if self._patient.acquire(blocking=False):
            self._answered.wait(self._asked_at + PATIENCE - time.monotonic())
            self._patient.release()
        elif not self.trouble:
            self._answered.wait(self._asked_at + CROWD_PATIENCE - time.monotonic())

    def _ask(self) -> None:
        try:
            _, self.known = self._upstream.list_tools(time.monotonic() + LISTING_SECONDS)
            self._failure = ""
        except NoReply as failure:
            if self._failure != failure.outcome.detail:
                logger.warning("%s: %s %s", self._channel, failure.outcome.detail, failure.outcome.reply)
            self._failure = failure.outcome.detail
        finally:
            self._answered_at = time.monotonic()
            self._answered.set()
