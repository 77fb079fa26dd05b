"""Posts every webhook's backlog from one job. Each post has a thread, so a receiver that hangs delays only itself."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from string import punctuation
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from adapters import exact
from adapters.http_client import NoReply, Remote
from adapters.network.signing import signature_headers
from approvals.actions.controls import note
from approvals.config import operation_url
from approvals.explanations import message_for
from content import masking
from ledger.calls.retry import MAX_HOLD, backoff
from ledger.jobs.overlap import Overlap
from ledger.models import Event
from ledger.states import FINAL
from ledger.transitions.change import SYSTEM
from sendoff.callbacks import webhooks
from sendoff.callbacks.models import Callback, Webhook

TIMEOUT = 15.0
AT_ONCE = 16  # for one webhook; while it fails, one
FIRST_WAIT = 2.0
LONGEST_HOLD = 60.0  # of a whole webhook, so that one callback that it keeps refusing does not delay the rest for long
GIVE_UP_AFTER = timedelta(days=3)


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


CRASHED = Result(False, "Sendoff failed to post it; see the log.")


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


def post(remote: Remote, url: str, secrets: list[str], message: Message) -> Result:
    """Touches no database."""
    query = quote(urlsplit(url).query, punctuation)
    headers = signature_headers(secrets, message.id, message.body) | {"Content-Type": "application/json"}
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
        return post(remote, webhook.url, webhook.secrets, message)


class Poster:
    def __init__(self) -> None:
        self._posts: Overlap[Callback, Result] = Overlap(CRASHED)
        self._remotes: dict[str, Remote] = {}
        self._next_due: float | None = None

    def run(self) -> float | None:
        """Returns the seconds until more is due."""
        try:
            for finished in self._posts.run(self._start_due):
                by_webhook = defaultdict(list)
                for callback, result in finished:
                    by_webhook[callback.webhook_id, callback.webhook.url].append((callback, result))
                for (id, url), results in by_webhook.items():
                    _record(id, url, results)
            return self._next_due
        finally:
            for remote in self._remotes.values():
                remote.close()

    def _start_due(self) -> None:
        first = Callback.objects.filter(webhook=OuterRef("pk")).order_by("due_at").values("due_at")[:1]
        with_backlog = webhooks.working().annotate(due_at=Subquery(first)).filter(due_at__isnull=False)
        self._next_due = min([self._start_posts(webhook) for webhook in with_backlog], default=None)

    def _start_posts(self, webhook: Webhook) -> float:
        now = timezone.now()
        being_told = {each.event.operation_id for each in self._posts.under_way if each.webhook_id == webhook.pk}
        room = 1 if webhook.failures else AT_ONCE
        wait = (max(webhook.due_at, webhook.hold_until) - now).total_seconds()
        if wait > 0 or len(being_told) >= room:
            return max(wait, 0)
        if webhook.url not in self._remotes:
            self._remotes[webhook.url] = Remote(webhook.url)
        due = webhook.backlog.filter(due_at__lte=now).order_by("due_at", "event_id").select_related("event__operation")
        for callback in due[: 3 * room]:
            if len(being_told) < room and callback.event.operation_id not in being_told:
                being_told.add(callback.event.operation_id)
                callback.webhook = webhook  # as it is now, whatever an admin makes of it meanwhile
                arguments = self._remotes[webhook.url], webhook.url, webhook.secrets, about(callback.event)
                self._posts.start(callback, partial(post, *arguments))
        return 0


@transaction.atomic
def _record(id: int, url: str, results: list[tuple[Callback, Result]]) -> None:
    webhook = Webhook.objects.select_for_update().filter(pk=id, url=url, disabled="").first()
    if webhook is None:
        return  # an admin changed it meanwhile, and an old address must not disable the new one
    accepted = [callback.pk for callback, result in results if result.accepted]
    if accepted:
        Callback.objects.filter(pk__in=accepted).delete()
        webhook.delivered_at = timezone.now()
        webhook.failing_since = None
        webhook.failures = 0
    for callback, result in results:
        if not result.accepted:
            _fail(webhook, callback, result)
    webhook.save()
    if webhook.disabled:
        webhook.backlog.all().delete()
        note(SYSTEM, "webhook.disabled", agent=webhook.agent.name, why=webhook.disabled)


def _fail(webhook: Webhook, callback: Callback, result: Result) -> None:
    now = timezone.now()
    row = Callback.objects.filter(pk=callback.pk)
    webhook.trouble = result.detail
    webhook.failing_since = webhook.failing_since or now
    if webhook.hold_until <= now or not webhook.failures:  # posts that fail together count once
        webhook.failures += 1
    hold = max(min(backoff(FIRST_WAIT, webhook.failures), LONGEST_HOLD), min(result.retry_after, MAX_HOLD))
    webhook.hold_until = max(webhook.hold_until, now + timedelta(seconds=hold))
    if result.gone:
        webhook.disabled = result.detail
    elif now - webhook.failing_since > GIVE_UP_AFTER:
        webhook.disabled = f"It accepted nothing for {GIVE_UP_AFTER.days} days. {result.detail}"
    elif now - callback.event.at > GIVE_UP_AFTER and callback.attempts >= 10:
        webhook.dropped += row.delete()[0]
    else:
        attempts = callback.attempts + 1
        row.update(attempts=attempts, due_at=now + timedelta(seconds=backoff(FIRST_WAIT, attempts)))
