"""Trouble of a whole channel or model, in words for its owner."""

from collections.abc import Sequence

from adapters.fields import count
from approvals.config import config
from approvals.models import Person
from ledger.models import Operation, Upstream
from ledger.states import State

BEGINS = {"breaker": "breaker.opened", "quota": "quota.reached"}  # the event that starts each `Upstream.trouble`
ENDS = {"breaker": "breaker.closed", "quota": "quota.lifted"}


def owners(upstream: str, among: Sequence[Person]) -> list[Person]:
    """The channel's `owner` group, or else the admins."""
    channel = config().channels.get(upstream)
    group = [person for person in among if channel and channel.owner in person.groups]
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
    return f"{cause} Waiting: {count(waiting.count(), 'approved send')}. {remedy}"


def describe_past(name: str, trouble: str) -> str:
    if trouble == "quota":
        return f"The quota of {name} was used up, and has lifted."
    return f"The breaker of {name} opened after repeated failures, and has closed again."
