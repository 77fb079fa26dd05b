"""A channel's `rate`: at most `count` attempts in any window of `per` seconds. Changed under the upstream's lock."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet

from ledger.config import Channel, Rate, config
from ledger.models import Attempt, CountedAttempt, Operation, Upstream
from ledger.transitions import Change


def _in_window(route: str, rate: Rate, now: datetime) -> QuerySet[CountedAttempt]:
    return CountedAttempt.objects.filter(route=route, at__gt=now - rate.window)


def room(channel: Channel, now: datetime) -> int:
    """How many attempts may start now."""
    rate = channel.config.rate
    if rate is None:
        return channel.config.concurrency
    return rate.count - _in_window(channel.name, rate, now).count()


def turn(channel: Channel, now: datetime, ahead: int = 0) -> datetime:
    """The earliest start of a send that has so many ahead of it."""
    rate = channel.config.rate
    if rate is None:
        return now
    windows, place = divmod(ahead, rate.count)
    newest_first = _in_window(channel.name, rate, now).order_by("-at").values_list("at", flat=True)
    in_the_way = newest_first[rate.count - place - 1 :].first()
    start = in_the_way + rate.window if in_the_way else now
    return after_windows(start, rate, windows)


def after_windows(start: datetime, rate: Rate, windows: int) -> datetime:
    """Capped, since a long queue behind a slow rate can outlast the calendar."""
    return start + timedelta(seconds=min(windows * rate.per, 100 * 365 * 86400))


def spend(change: Change, channel: Channel, upstream: Upstream, started: Sequence[Attempt]) -> None:
    """Count these attempts. If that fills the window, stop the clocks of what now waits."""
    rate = channel.config.rate
    if rate is None:
        return
    if started:
        CountedAttempt.objects.filter(route=channel.name, at__lte=change.now - rate.window).delete()
        counted = [CountedAttempt(id=attempt.id, route=channel.name, at=change.now) for attempt in started]
        CountedAttempt.objects.bulk_create(counted)
    free_at = turn(channel, change.now)
    if free_at > change.now:
        _put_off_retries(change, channel, free_at)
        _note_wait(change, channel, upstream, free_at)


def count_from_end(change: Change, ended: Sequence[Attempt]) -> None:
    """The remote saw each at some moment before its end, so this keeps the rate by the remote's clock too."""
    channels = config().channels
    ids = [attempt.id for attempt in ended if attempt.route in channels and channels[attempt.route].rate]
    if ids:
        CountedAttempt.objects.filter(id__in=ids).update(at=change.now)


def _put_off_retries(change: Change, channel: Channel, free_at: datetime) -> None:
    """Their deadlines move with them."""
    due = Operation.objects.filter(route=channel.name, retrying=True, next_attempt_at__lte=change.now)
    for operation in change.lock(due):
        if operation.retrying:  # or this transaction has just started it
            operation.next_attempt_at = free_at
            if operation.deadline_at:
                operation.deadline_at += free_at - change.now


def _note_wait(change: Change, channel: Channel, upstream: Upstream, free_at: datetime) -> None:
    if upstream.trouble:  # the outage holds the queue up, even if its trials fill the window
        return
    if upstream.rate_wait_until is None or upstream.rate_wait_until + channel.grace < change.now:
        upstream.rate_wait_since = change.now
    upstream.rate_wait_until = free_at


def is_late(change: Change, operation: Operation) -> bool:
    """Whether a scheduled send has missed its time. One that has only waited behind the rate is given longer."""
    if operation.late_at is None or change.now < operation.late_at:
        return False
    channel = config().routes.get(operation.route)
    if channel is None or channel.config.rate is None:
        return True
    upstream = change.upstream(channel.name)
    since, until = upstream.rate_wait_since, upstream.rate_wait_until
    if since is None or until is None or since > operation.late_at:
        return True
    operation.late_at = max(operation.late_at, until + channel.grace)
    return operation.late_at <= change.now
