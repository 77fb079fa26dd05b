"""Slack's long-lived threads in a web process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from approvals.slack import receiving, socket_mode, workspace


@contextmanager
def listening() -> Iterator[None]:
    stopped = threading.Event()
    if workspace.is_configured():
        for loop in (socket_mode.keep_connected, receiving.process_backlog):
            threading.Thread(target=loop, args=(stopped,), name=f"slack {loop.__name__}", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
