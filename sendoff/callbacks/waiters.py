"""Posts to each `callback_url`, once, when there is no more reason to wait.

Whoever waits, such as n8n's Wait node, goes on at the first call, and a second could wake a later wait.
Each URL is retried by itself, since one that is dead says nothing about the others on its host.
"""

from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.db.models import F, Min
from django.utils import timezone

from adapters.http_client import Remote
from ledger.calls.retry import MAX_HOLD, backoff
from ledger.jobs.overlap import Overlap
from ledger.models import Event
from sendoff.api.waiting import is_held
from sendoff.callbacks import posting
from sendoff.callbacks.models import Prefix, Waiter
from sendoff.callbacks.posting import AT_ONCE, FIRST_WAIT, GIVE_UP_AFTER, Message, Result
from sendoff.callbacks.prefixes import working_waiters

LOOK_AGAIN = 60.0  # while its agent is deactivated


def post_due() -> float | None:
    """Returns the seconds until more is due."""
    posts: Overlap[Waiter, Result] = Overlap(posting.CRASHED)
    for finished in posts.run(partial(_start_due, posts)):
        for waiter, result in finished:
            _record(waiter, result)
    first = working_waiters().filter(due_at__isnull=False).aggregate(first=Min("due_at"))["first"]
    waits = [max((first - timezone.now()).total_seconds(), 0)] if first else []
    if Waiter.objects.filter(due_at__isnull=False, prefix__agent__is_active=False).exists():
        waits.append(LOOK_AGAIN)
    return min(waits, default=None)


def _start_due(posts: Overlap[Waiter, Result]) -> None:
    busy = Counter(waiter.prefix_id for waiter in posts.under_way)
    due = working_waiters().filter(due_at__lte=timezone.now()).exclude(pk__in=[w.pk for w in posts.under_way])
    for prefix_id in set(due.values_list("prefix_id", flat=True).distinct()):
        first = due.filter(prefix_id=prefix_id).order_by("attempts", "due_at").select_related("prefix", "operation")
        for waiter in first[: AT_ONCE - busy[prefix_id]]:
            event = _news_for(waiter)
            if event:
                waiter.told = event.seq  # saved with the result
                posts.start(waiter, partial(_post, waiter, posting.about(event)))
            else:
                _look_again(waiter, waiter.operation.held_until)


def _news_for(waiter: Waiter) -> Event | None:
    """After it has been told, only the agent's own revision starts another wait."""
    operation = waiter.operation
    events = operation.events.filter(seq__lte=operation.seq)
    if is_held(operation):
        return None
    if waiter.told and not events.filter(kind="operation.revised", seq__gt=waiter.told).exists():
        return None
    event = events.filter(kind__startswith="operation.").latest("seq")
    event.operation = operation
    return event


def _post(waiter: Waiter, message: Message) -> Result:
    with closing(Remote(waiter.url)) as remote:
        return posting.post(remote, waiter.url, [waiter.prefix.secret], message)


def _look_again(waiter: Waiter, at: datetime | None) -> None:
    """Unless an event has made it due again since it was read."""
    Waiter.objects.filter(pk=waiter.pk, due_at=waiter.due_at).update(due_at=at)


@transaction.atomic
def _record(waiter: Waiter, result: Result) -> None:
    now = timezone.now()
    row = Waiter.objects.filter(pk=waiter.pk)
    since = waiter.failing_since or now
    if not result.accepted and not result.gone and now - since < GIVE_UP_AFTER:
        row.update(attempts=waiter.attempts + 1, failing_since=since, trouble=result.detail)
        wait = max(backoff(FIRST_WAIT, waiter.attempts + 1), min(result.retry_after, MAX_HOLD))
        _look_again(waiter, now + timedelta(seconds=wait))
        return
    if not result.accepted:
        Prefix.objects.filter(pk=waiter.prefix_id).update(dropped=F("dropped") + 1)
    row.update(told=waiter.told, attempts=0, failing_since=None, trouble="")
    _look_again(waiter, None)
