"""Why an approved operation has not left yet, and the trouble of a whole channel, in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from adapters.fields import count
from approvals import timing
from approvals.config import config
from approvals.explanations import what_happened
from approvals.models import Person
from ledger import processes
from ledger.calls import health
from ledger.models import Control, Operation, Upstream
from ledger.states import State

_UNITS = (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1))
BEGINS = {"breaker": "breaker.opened", "quota": "quota.reached"}  # the event that starts each `Upstream.trouble`
ENDS = {"breaker": "breaker.closed", "quota": "quota.lifted"}


def duration(seconds: float) -> str:
    """In its largest whole unit: "3 hours". Days start at two."""
    for unit, size, least in _UNITS:
        if seconds >= least * size:
            return count(round(seconds / size), unit)
    return count(round(seconds), "second")


def owners(upstream: str, among: Sequence[Person]) -> list[Person]:
    """The channel's `owner` group, or else the admins."""
    channel = config().channels.get(upstream)
    group = [person for person in among if channel and channel.owner in person.groups and not person.is_auditor]
    return group or [person for person in among if person.is_admin]


def describe(upstream: Upstream) -> str:
    """For one that is in trouble. It holds nothing that the remote wrote; that is in `Upstream.detail`."""
    name = upstream.name
    if upstream.trouble == "quota":
        cause = f"The quota of {name} is used up."
        remedy = "Sendoff tries again now and then, and goes on by itself once the quota lifts."
    else:
        cause = f"The breaker of {name} is open after {count(upstream.failures, 'failed call')} in a row."
        remedy = "A trial call that succeeds closes it."
    if name not in config().routes:
        return f"{cause} {remedy}"
    # One that is being tried has waited too.
    waiting = Operation.objects.filter(state__in=[State.APPROVED, State.SENDING], route=name)
    waiting = waiting.exclude(send_at__gt=timezone.now())
    return f"{cause} Waiting: {count(waiting.count(), 'approved send')}. {remedy}"


def describe_past(name: str, trouble: str) -> str:
    if trouble == "quota":
        return f"The quota of {name} was used up, and has lifted."
    return f"The breaker of {name} opened after repeated failures, and has closed again."


@dataclass(frozen=True)
class Wait:
    code: str
    text: str  # masked sentences, which may quote the remote
    until: datetime | None = None  # the earliest time of its next attempt, if that is known
    forecast: timing.Forecast | None = None  # behind the channel's rate


def why_waiting(operation: Operation) -> Wait | None:
    """None if it is about to leave, or is its agent's to perform."""
    channel = config().routes.get(operation.route)
    if operation.state != State.APPROVED or channel is None:
        return None
    if operation.held_until:
        if operation.held_until == operation.send_at:
            return Wait("scheduled", "It waits for its time.", operation.held_until)
        return Wait("undo", "It waits, so that the approval can be undone.", operation.held_until)
    upstream = Upstream.objects.filter(name=channel.name).first() or Upstream(name=channel.name)
    if Control.objects.get().paused or upstream.paused:
        return Wait("paused", "An admin has paused sending.")
    if operation.after_id and (wait := _for_earlier(Operation.objects.load(id=[operation.after_id])[0])):
        return wait
    if wait := _for_remote(operation, upstream):
        return wait
    if not channel.adapter.performed_by_agent and not processes.a_worker_is_acting():
        return Wait("no_worker", "No worker is running.")
    if forecast := timing.behind_rate(operation):
        return Wait("rate", forecast.limit, forecast=forecast)
    if channel.adapter.performed_by_agent:
        return None
    limit = health.allowed_at_once(upstream, channel.config.concurrency, timezone.now())
    if Operation.objects.filter(route=channel.name, holds_slot=True).count() >= limit:
        return Wait("queued", f"Others are ahead of it on {channel.name}, which sends {limit} at a time.")
    return None


def _for_earlier(earlier: Operation) -> Wait | None:
    if not earlier.final:
        return Wait("after", "It follows another operation, which has not been sent yet.")
    if earlier.look_up_at:
        return Wait("after", "It follows another operation, whose provider is being asked how that went.")
    return None


def _for_remote(operation: Operation, upstream: Upstream) -> Wait | None:
    now, name = timezone.now(), upstream.name
    until = max(filter(None, [operation.next_attempt_at, upstream.hold_until, upstream.open_until]), default=now)
    # What the remote said of another operation may name its recipients, which this one's reviewers may not see.
    said = what_happened(operation) if operation.was_tried else ""
    if upstream.over_quota:
        code, text = "quota", f"The quota of {name} is used up. Sendoff keeps trying, and its owner has been told."
    elif upstream.open_until:
        code, text = "breaker", f"Calls to {name} keep failing. Sendoff keeps trying, and its owner has been told."
    elif upstream.on_hold(now):
        code, text = "throttled", f"The remote of {name} has asked Sendoff to slow down."
    elif operation.was_tried:
        code, text = "retry", "The last attempt did not get through."
    else:
        return None
    return Wait(code, f"{text} {said}".strip(), until if until > now else None)
