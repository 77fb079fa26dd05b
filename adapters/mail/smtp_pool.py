"""Keeps SMTP connections open between mails.

One is opened only when none is idle, so no more are open than there were sends at once. Each carries one mail at a
time, and is kept only if the server accepted that mail. So no reply can be taken for that of another.
"""

import threading
import time

from adapters.mail.smtp_session import Session

MAX_IDLE = 2.0  # short, since an idle connection counts toward the mailbox's limit, which other workers share
MAX_MAILS = 100  # for one connection; Gmail and Amazon SES hang up after about as many


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # also held while saying goodbye, so that none is opened in the meantime
        self._idle: list[tuple[float, Session]] = []  # since when, the oldest first
        self._is_watched = False

    def take(self) -> Session | None:
        """The one that was used last, so that spare ones run out."""
        with self._lock:
            while self._idle:
                _, session = self._idle.pop()
                if session.is_silent():
                    return session
                session.close()
        return None

    def keep(self, session: Session) -> None:
        if session.mails_accepted >= MAX_MAILS:
            session.leave()
            return
        with self._lock:
            self._idle.append((time.monotonic(), session))
            if not self._is_watched:
                threading.Thread(target=self._watch, name="idle SMTP connections", daemon=True).start()
                self._is_watched = True

    def close(self) -> None:
        with self._lock:
            self._close_idle(0)

    def _watch(self) -> None:
        while True:
            time.sleep(MAX_IDLE / 4)
            with self._lock:
                self._close_idle(MAX_IDLE)
                if not self._idle:
                    self._is_watched = False
                    return

    def _close_idle(self, seconds: float) -> None:
        while self._idle and time.monotonic() - self._idle[0][0] >= seconds:
            _, session = self._idle.pop(0)
            session.resume(time.monotonic() + 1)
            session.leave()
