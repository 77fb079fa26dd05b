"""Why an approved operation has not left yet."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from approvals.config import config
from approvals.explanations import what_happened
from ledger import processes
from ledger.calls import throttle
from ledger.models import Control, Operation, Upstream
from ledger.states import State


@dataclass(frozen=True)
class Wait:
    code: str
    text: str  # masked sentences, which may quote the remote
    until: datetime | None = None  # the earliest time of its next attempt, if that is known


def why_waiting(operation: Operation) -> Wait | None:
    """None if it is about to leave, or is its agent's to perform."""
    channel = config().routes.get(operation.route)
    if operation.state != State.APPROVED or channel is None:
        return None
    upstream = Upstream.objects.filter(name=channel.name).first() or Upstream(name=channel.name)
    if Control.objects.get().paused or upstream.paused:
        return Wait("paused", "An admin has paused sending.")
    if operation.after_id and (wait := _for_earlier(Operation.objects.load(id=[operation.after_id])[0])):
        return wait
    if wait := _for_remote(operation, upstream):
        return wait
    if channel.adapter.performed_by_agent:
        return None
    if not processes.a_worker_is_acting():
        return Wait("no_worker", "No worker is running.")
    limit = throttle.allowed_at_once(upstream, channel.config.concurrency, timezone.now())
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
