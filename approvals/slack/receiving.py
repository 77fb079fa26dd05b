"""Acknowledges what Slack sends within its three seconds, whether it came by HTTP or by Socket Mode.

A decision is committed, or else in the backlog, before it is acknowledged. Calls to Slack come afterwards.
"""

import logging
import threading
from concurrent.futures import Future, wait
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from approvals.slack import backlog, handlers, replies
from approvals.slack.interactions import Interaction, Reaction, Say, read
from ledger.models.operations import new_id

logger = logging.getLogger(__name__)

PATIENCE = 1.5
BACKLOG_EVERY = 3.0
FAILED = "Sendoff failed to handle that. Open the operation in the browser to see where it stands."

_in_hand: set[str] = set()


def receive(payload: Any) -> dict[str, Any]:
    """Returns the body of the acknowledgement."""
    if (interaction := read(payload)) is None:
        return {}
    name, answer = new_id().hex, Future[dict[str, Any] | None]()
    _in_hand.add(name)
    _start(name, interaction, answer)
    wait([answer], PATIENCE)
    if answer.done() and (body := answer.result()) is not None:
        return body
    if interaction.decides:
        backlog.keep(name, payload)
    if answer.cancel() or (body := answer.result()) is None:
        return {}
    backlog.forget(name)
    return body


def _start(name: str, interaction: Interaction, answer: Future[dict[str, Any] | None]) -> None:
    def work() -> None:
        try:
            _handle(name, interaction, answer)
        finally:
            connection.close()

    threading.Thread(target=work, name="slack click", daemon=True).start()


def _handle(name: str, interaction: Interaction, answer: Future[dict[str, Any] | None]) -> None:
    """`answer` is cancelled if the acknowledgement has gone without it. Its result is None if nothing was handled."""
    reaction: Reaction = None
    handled = True
    try:
        reaction = handlers.handle(interaction)
    except (OperationalError, InterfaceError) as error:
        logger.warning("A Slack click waits for the database: %s", error)
        handled = False
    except Exception:
        logger.exception("A Slack click was not handled")
        reaction = Say(FAILED)
    body = replies.acknowledgement(interaction, reaction) if handled else None
    if in_time := answer.set_running_or_notify_cancel():
        answer.set_result(body)
    elif handled:
        backlog.forget(name)
    _in_hand.discard(name)
    if handled:
        replies.follow_up(interaction, reaction, in_time)


def work_off_backlog(stopped: threading.Event) -> None:
    """Handling a click twice is safe, as a double click is."""
    while True:
        for name, payload in backlog.kept():
            if name not in _in_hand and (interaction := read(payload)):
                (gone := Future[dict[str, Any] | None]()).cancel()
                _handle(name, interaction, gone)
                connection.close()
        if stopped.wait(BACKLOG_EVERY):
            return
