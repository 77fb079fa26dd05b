"""When operations will leave: estimates behind a channel's `rate`, and what an agent is told of times."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from adapters.fields import count
from approvals.config import config
from ledger.config import Channel, Rate
from ledger.delivery import rate
from ledger.models import Operation
from ledger.states import State

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


@dataclass(frozen=True)
class Forecast:
    """For one or more operations that wait, or would wait, behind a channel's rate."""

    limit: str  # in words
    turn: datetime  # of the last of these
    last: datetime  # of the channel's whole queue
    expiring: int  # how many of these expire before their turn


def in_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _in_words(name: str, limit: Rate) -> str:
    window = f"{limit.per:g} seconds"
    for unit, size in (*_UNITS, ("second", 1)):
        if limit.per % size == 0:
            window = count(int(limit.per // size), unit)
            break
    return f"The channel {name} sends at most {limit.count:,} in {window}."


def _queue(channel: Channel, due_by: datetime) -> QuerySet[Operation]:
    return Operation.objects.filter(route=channel.name, waits_for=None, next_attempt_at__lte=due_by)


def behind_rate(operation: Operation) -> Forecast | None:
    """For an approved operation whose time has come. None unless the rate holds it up."""
    channel = config().routes.get(operation.route)
    if channel is None or channel.config.rate is None or operation.next_attempt_at is None:
        return None
    now = timezone.now()
    if operation.start_from(now) > now:
        return None
    ahead = 0
    if not operation.retrying:
        # Those approved together share a time, and leave in any order.
        ahead = _queue(channel, operation.next_attempt_at).exclude(id=operation.id).count()
    turn = rate.turn(channel, now, ahead)
    if turn <= now:
        return None
    last = rate.turn(channel, now, max(_queue(channel, now).count() - 1, ahead))
    return Forecast(_in_words(channel.name, channel.config.rate), turn, last, int(operation.expires_at <= turn))


def if_approved(operations: Sequence[Operation]) -> list[Forecast]:
    """One for each channel whose rate would hold some of them up, if all were approved now."""
    by_channel = defaultdict(list)
    for operation in operations:
        by_channel[operation.channel].append(operation)
    channels = [channel for name, channel in config().routes.items() if name in by_channel]
    forecasts = (_forecast(channel, by_channel[channel.name]) for channel in channels)
    return [forecast for forecast in forecasts if forecast]


def _forecast(channel: Channel, operations: list[Operation]) -> Forecast | None:
    limit = channel.config.rate
    if limit is None:
        return None
    now = timezone.now()
    released = now + timedelta(seconds=channel.config.undo)
    by_start = defaultdict(list)
    for operation in operations:
        by_start[operation.start_from(released)].append(operation)
    turns: list[datetime] = []
    expiring, is_held_up = 0, False
    for start in sorted(by_start):
        queued = _queue(channel, start).count()
        due_with_it = _queue(channel, start).filter(next_attempt_at__gt=max(start - limit.window, now)).count()
        for place, operation in enumerate(by_start[start], due_with_it):
            behind_the_queue = rate.turn(channel, now, queued + len(turns))
            turn = max(behind_the_queue, rate.after_windows(start, limit, place // limit.count))
            if len(turns) >= limit.count:
                turn = max(turn, turns[-limit.count] + limit.window)
            turns.append(turn)
            is_held_up |= turn > start
            expiring += operation.expires_at <= turn
    if not is_held_up:
        return None
    return Forecast(_in_words(channel.name, limit), max(turns), max(turns), expiring)


def sentence_for(operation: Operation) -> str:
    """What its agent is told about when it goes. Empty if there is nothing to say."""
    if operation.state == State.PENDING and operation.send_at:
        if operation.is_scheduled:
            return f"Once approved, it goes at {in_utc(operation.send_at)}."
        return f"Its time, {in_utc(operation.send_at)}, has passed, so it goes as soon as it is approved."
    if operation.state != State.APPROVED:
        return ""
    if operation.held_until:
        if operation.held_until == operation.send_at:
            return f"It is scheduled for {in_utc(operation.held_until)}, and can be cancelled or revoked until then."
        return f"It waits until {in_utc(operation.held_until)}, so that its approval can be undone."
    forecast = behind_rate(operation)
    if forecast is None:
        return ""
    sentence = (
        f"{forecast.limit} Its turn is about {in_utc(forecast.turn)}; the last leaves about {in_utc(forecast.last)}."
    )
    if forecast.expiring:
        sentence += " At that rate it expires before its turn."
    return sentence
