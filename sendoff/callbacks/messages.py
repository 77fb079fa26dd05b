"""What a callback says, and one attempt to post it."""

import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from string import punctuation
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

from django.utils import timezone

from adapters import exact
from adapters.http_client import NoReply, Remote
from adapters.network.signing import signature_headers
from approvals.config import operation_url
from approvals.explanations import message_for
from content import masking
from ledger.models import Event
from ledger.states import FINAL
from sendoff.callbacks.models import Webhook

TIMEOUT = 15.0


@dataclass(frozen=True)
class Message:
    id: str
    body: bytes


@dataclass(frozen=True)
class Result:
    accepted: bool
    detail: str
    gone: bool = False
    retry_after: float = 0


def _message(id: str, kind: str, at: datetime, data: dict[str, Any]) -> Message:
    return Message(f"msg_{id}", exact.dumps({"type": kind, "timestamp": at, "data": data}))


def about(event: Event) -> Message:
    """No payload and no result: the agent fetches those with its token."""
    operation = event.operation
    assert operation
    is_current = (operation.state, operation.version) == (event.state, event.version)
    data = {
        "id": operation.id,
        "key": operation.key,
        "run": operation.run,
        "channel": operation.channel,
        "state": event.state,
        "final": event.state in FINAL,
        "version": event.version,
        "sequence": event.seq,
        "url": operation_url(operation),
        "message": masking.mask(message_for(operation)) if is_current else None,
    }
    return _message(event.hash[:32], event.kind, event.at, data)  # an event's id would be used again after a restore


def post(remote: Remote, webhook: Webhook, message: Message) -> Result:
    """Touches no database."""
    query = quote(urlsplit(webhook.url).query, punctuation)
    headers = signature_headers(webhook.secrets, message.id, message.body) | {"Content-Type": "application/json"}
    try:
        reply = remote.exchange("POST", query and f"?{query}", headers, message.body, time.monotonic() + TIMEOUT)
    except NoReply as failure:
        return Result(False, failure.outcome.detail)
    if 200 <= reply.status < 300:
        return Result(True, f"{remote.host} answered {reply.status_line}.")
    detail = f"{remote.host} answered {reply.status_and_complaint}."
    return Result(False, detail, reply.status == 410, reply.retry_after or 0)


def post_test(webhook: Webhook) -> Result:
    message = _message(uuid4().hex, "webhook.test", timezone.now(), {"agent": webhook.agent.name})
    with closing(Remote(webhook.url)) as remote:
        return post(remote, webhook, message)
