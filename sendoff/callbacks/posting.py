"""Posts every webhook's backlog from one job. Each post has a thread, so a receiver that hangs delays only itself."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from queue import Empty, SimpleQueue

from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from adapters.http_client import Remote
from approvals.actions.controls import note
from ledger.calls.retry import MAX_HOLD, backoff
from ledger.transitions.change import SYSTEM
from sendoff.callbacks import messages, webhooks
from sendoff.callbacks.messages import Message, Result
from sendoff.callbacks.models import Callback, Webhook

AT_ONCE = 16  # for one webhook; while it fails, one
FIRST_WAIT = 2.0
LONGEST_HOLD = 60.0  # of a whole webhook, so that one callback that it keeps refusing does not delay the rest for long
GIVE_UP_AFTER = timedelta(days=3)
TICK = 0.2
GATHER = 0.02  # results that come this close together share a commit
SHIFT = 600.0  # django-q2 ends a longer task. What is then in flight is posted again


class Poster:
    def __init__(self) -> None:
        self._flying: dict[int, set[object]] = defaultdict(set)  # for each webhook, the operations being told of
        self._landed: SimpleQueue[tuple[str, Callback, Result]] = SimpleQueue()
        self._remotes: dict[str, Remote] = {}

    def run(self) -> float | None:
        """Returns the seconds until more is due."""
        end = time.monotonic() + SHIFT
        try:
            while time.monotonic() < end:
                waits = [self._launch(webhook) for webhook in self._with_backlog()]
                if not any(self._flying.values()):
                    return min(waits, default=None)
                self._collect()
            return 0
        finally:
            for remote in self._remotes.values():
                remote.close()

    def _with_backlog(self) -> list[Webhook]:
        first = Callback.objects.filter(webhook=OuterRef("pk")).order_by("due_at").values("due_at")[:1]
        return [w for w in webhooks.working().annotate(due_at=Subquery(first)) if w.__dict__["due_at"]]

    def _launch(self, webhook: Webhook) -> float:
        now, flying, room = timezone.now(), self._flying[webhook.pk], 1 if webhook.failures else AT_ONCE
        if (wait := (max(webhook.__dict__["due_at"], webhook.hold_until) - now).total_seconds()) > 0:
            return wait
        if len(flying) >= room:
            return 0
        if webhook.url not in self._remotes:
            self._remotes[webhook.url] = Remote(webhook.url)
        due = webhook.backlog.filter(due_at__lte=now).order_by("due_at", "event_id").select_related("event__operation")
        for callback in due[: 3 * room]:
            if len(flying) < room and callback.event.operation_id not in flying:
                flying.add(callback.event.operation_id)
                arguments = webhook, callback, messages.about(callback.event)
                threading.Thread(target=self._post, args=arguments, daemon=True).start()
        return 0

    def _post(self, webhook: Webhook, callback: Callback, message: Message) -> None:
        result = Result(False, "Sendoff failed to post it; see the log.")
        try:
            result = messages.post(self._remotes[webhook.url], webhook, message)
        finally:
            self._landed.put((webhook.url, callback, result))

    def _collect(self) -> None:
        landed, flying = defaultdict(list), sum(map(len, self._flying.values()))
        with suppress(Empty):
            for count in range(flying):
                url, callback, result = self._landed.get(timeout=GATHER if count else TICK)
                self._flying[callback.webhook_id].discard(callback.event.operation_id)
                landed[callback.webhook_id, url].append((callback, result))
        for (id, url), results in landed.items():
            _record(id, url, results)


@transaction.atomic
def _record(id: int, url: str, results: list[tuple[Callback, Result]]) -> None:
    if (webhook := Webhook.objects.select_for_update().filter(pk=id, url=url, disabled="").first()) is None:
        return  # an admin changed it meanwhile, and an old address must not disable the new one
    if accepted := [callback.pk for callback, result in results if result.accepted]:
        Callback.objects.filter(pk__in=accepted).delete()
        webhook.delivered_at, webhook.failing_since, webhook.failures = timezone.now(), None, 0
    for callback, result in results:
        if not result.accepted:
            _fail(webhook, callback, result)
    webhook.save()
    if webhook.disabled:
        webhook.backlog.all().delete()
        note(SYSTEM, "webhook.disabled", agent=webhook.agent.name, why=webhook.disabled)


def _fail(webhook: Webhook, callback: Callback, result: Result) -> None:
    now, row = timezone.now(), Callback.objects.filter(pk=callback.pk)
    webhook.trouble, webhook.failing_since = result.detail, webhook.failing_since or now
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
