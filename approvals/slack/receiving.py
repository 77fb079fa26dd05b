"""Acknowledges what Slack sends within its three seconds, whether it came by HTTP or by Socket Mode.

A decision is committed, or else in the backlog, before it is acknowledged. Calls to Slack come afterwards.
The backlog holds the clicks that came while the database was slow or away. It is on disk, to survive a crash.
"""

import json
import logging
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from approvals.config import config
from approvals.slack import handlers, replies, socket_mode, workspace
from approvals.slack.interactions import Interaction, Say, read
from ledger.config import one_configuration
from ledger.models.operations import new_id

logger = logging.getLogger(__name__)

FOLDER = "slack-clicks"
ACKNOWLEDGE_WITHIN = 1.5
BACKLOG_EVERY = 3.0
FAILED = "Sendoff failed to handle that. Open the operation in the browser to see where it stands."

# The body of an acknowledgement: None if the database was away, and cancelled if Slack could wait no longer.
Answer = Future[dict[str, Any] | None]

_in_progress: set[str] = set()


def _path(name: str) -> Path:
    return config().home / FOLDER / f"{name}.json"


def _add_to_backlog(name: str, payload: dict[str, Any]) -> None:
    folder = _path(name).parent
    folder.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
        json.dump(payload, draft)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(_path(name))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def backlog() -> Iterator[tuple[str, dict[str, Any]]]:
    """Oldest first, given names that sort by time."""
    for path in sorted((config().home / FOLDER).glob("*.json")):
        with suppress(FileNotFoundError):
            yield path.stem, json.loads(path.read_text())


def receive(payload: Any) -> dict[str, Any]:
    """Returns the body of the acknowledgement."""
    interaction = read(payload)
    if interaction is None:
        return {}
    name = new_id().hex
    answer: Answer = Future()
    _in_progress.add(name)
    _start(name, interaction, answer)
    wait([answer], ACKNOWLEDGE_WITHIN)
    if answer.done() and answer.result() is not None:
        return answer.result() or {}
    if interaction.decides:
        _add_to_backlog(name, payload)
    if answer.cancel() or answer.result() is None:
        return {}
    _path(name).unlink(missing_ok=True)
    return answer.result() or {}


def _start(name: str, interaction: Interaction, answer: Answer) -> None:
    def work() -> None:
        try:
            _handle(name, interaction, answer)
        finally:
            connection.close()

    Thread(target=work, name="slack click", daemon=True).start()


@one_configuration()
def _handle(name: str, interaction: Interaction, answer: Answer) -> None:
    try:
        reaction = handlers.handle(interaction)
    except (OperationalError, InterfaceError) as error:
        logger.warning("A Slack click waits for the database: %s", error)
        if answer.set_running_or_notify_cancel():
            answer.set_result(None)
        _in_progress.discard(name)
        return
    except Exception:
        logger.exception("A Slack click was not handled")
        reaction = Say(FAILED)
    body = replies.acknowledgement(interaction, reaction)
    in_time = answer.set_running_or_notify_cancel()
    if in_time:
        answer.set_result(body)
    else:
        _path(name).unlink(missing_ok=True)
    _in_progress.discard(name)
    replies.follow_up(interaction, reaction, in_time)


def _process_backlog(stopped: Event) -> None:
    """Handling a click twice is safe, as a double click is."""
    while True:
        for name, payload in backlog() if workspace.is_configured() else ():
            interaction = read(payload)
            if interaction and name not in _in_progress:
                too_late: Answer = Future()
                too_late.cancel()
                _handle(name, interaction, too_late)
                connection.close()
        if stopped.wait(BACKLOG_EVERY):
            return


@contextmanager
def listening() -> Iterator[None]:
    """Run Slack's long-lived threads in a web process. They idle until Slack is configured."""
    stopped = Event()
    Thread(target=socket_mode.keep_connected, args=(stopped, receive), name="slack socket", daemon=True).start()
    Thread(target=_process_backlog, args=(stopped,), name="slack backlog", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
