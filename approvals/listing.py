"""Lists of operations, newest first, at the same cost however many there are."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from approvals import permissions
from approvals.callers import Caller
from ledger import reading, rows
from ledger.models import Agent, Operation
from ledger.states import State

# Steps from one distinct value of the index to the next, instead of reading every row.
_AUDIENCES = """WITH RECURSIVE seen(audience) AS (
        SELECT min(audience) FROM ledger_operation WHERE state = %s
        UNION ALL
        SELECT (SELECT min(o.audience) FROM ledger_operation o WHERE o.state = %s AND o.audience > seen.audience)
            FROM seen WHERE seen.audience IS NOT NULL
    ) SELECT audience FROM seen WHERE audience IS NOT NULL"""


@dataclass(frozen=True)
class Page:
    operations: list[Operation]
    next: UUID | None


def slices(caller: Caller, states: Collection[str]) -> list[Q]:
    """Filters that together cover what the caller may see in these states. Each is one range of an index."""
    who = caller.who
    if isinstance(who, Agent):
        found = [Q(agent=who, state=state) for state in states]
    else:
        found = [
            Q(state=state, audience=audience)
            for state in states
            for (audience,) in rows.query(_AUDIENCES, str(state), str(state))
            if who.is_admin or permissions.is_in_audience(who, audience)
        ]
        if not who.is_admin and (owned := permissions.owned_channels(who)):
            troubled = Operation.objects.filter(trouble_since__isnull=False, channel__in=owned)
            found.append(Q(id__in=[id for id, state in troubled.values_list("id", "state") if state in states]))
    return [part & Q(channel__in=caller.channels) for part in found] if caller.channels else found


def page(
    caller: Caller,
    *,
    states: Collection[str] = (),
    run: str | None = None,
    where: Q | None = None,
    before: UUID | None = None,
    size: int = 50,
) -> Page:
    base = Operation.objects.filter(where or Q()).order_by("-id")
    if before:
        base = base.filter(id__lt=before)
    if run is None:
        parts = slices(caller, states or State.values)
        newest = {id for part in parts for id in base.filter(part).values_list("id", flat=True)[: size + 1]}
        found = sorted(reading.operations(sorted(newest, reverse=True)[: size + 1]), key=lambda op: op.id, reverse=True)
    else:
        # A run is small next to a state, so its own index leads and the rest is checked here.
        found = []
        for operation in base.filter(run=run).iterator(200):
            if permissions.may_see(caller, operation) and (not states or operation.state in states):
                found.append(operation)
            if len(found) > size:
                break
    return Page(found[:size], found[size - 1].id if len(found) > size else None)
