"""Lists of operations, at the same cost however many there are: each query reads one range of an index."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from approvals import open_reviews, permissions
from approvals.models import Person
from approvals.permissions import Caller
from ledger.models import MAX_ID, Agent, Operation, Range
from ledger.states import State

# Of the latest so many unsettled operations, so many are listed. The rest come into view as those are settled.
MAX_EXAMINED = 5000
MAX_LISTED = 500


@dataclass(frozen=True)
class Page:
    operations: list[Operation]
    next: UUID | None


@dataclass
class Scope:
    """A set of operations that can be read in order, from any point."""

    ranges: list[Range]
    channels: Sequence[str]  # if any, the ranges are limited to these
    extra: list[UUID] = field(default_factory=list)  # a few that lie outside the ranges
    without_groups: Sequence[UUID] = ()  # their members are left out, since each is listed as one

    def newest(self, limit: int, before: UUID | None = None) -> list[UUID]:
        before = before or MAX_ID
        found = {*self.extra, *Operation.objects.newest(self.ranges, limit, before, self.channels, self.without_groups)}
        return sorted((id for id in found if id < before), reverse=True)[:limit]


def first_id_at(moment: datetime) -> UUID:
    """An operation's id starts with the millisecond in which it was made."""
    return UUID(int=int(moment.timestamp() * 1000) << 80)


def of_agent(agent_id: int, states: Collection[str]) -> list[Range]:
    return [Range(("agent_id", "state"), (agent_id, str(state))) for state in states]


def _of_audiences(person: Person, states: Collection[str], *, everyone: bool = False) -> list[Range]:
    pairs = Operation.objects.audiences(states)
    mine = [pair for pair in pairs if everyone or permissions.is_in_audience(person, pair[1])]
    return [Range(("state", "audience"), pair) for pair in mine]


def needing_attention(states: Collection[str]) -> QuerySet[Operation]:
    """Those that somebody has to settle, the latest first."""
    recent = Operation.objects.filter(needs_attention_since__isnull=False).order_by("-needs_attention_since")
    for oldest in recent.values_list("needs_attention_since", flat=True)[MAX_EXAMINED - 1 : MAX_EXAMINED]:
        recent = recent.filter(needs_attention_since__gte=oldest)
    # Asking for the wanted states would tempt the database to use the index of all operations by state.
    return recent.exclude(state__in=set(State.values) - set(states))


def visible(caller: Caller, states: Collection[str]) -> Scope:
    """What the caller may see in these states."""
    who = caller.who
    if isinstance(who, Agent):
        return Scope(of_agent(who.pk, states), caller.channels)
    scope = Scope(_of_audiences(who, states, everyone=who.reads_all), caller.channels)
    owned = [channel for channel in permissions.owned_channels(who) if caller.may_use(channel)]
    if owned and not who.is_admin:
        scope.extra += needing_attention(states).filter(channel__in=owned).values_list("id", flat=True)[:MAX_LISTED]
    return scope


def page(
    caller: Caller, *, states: Collection[str] = (), run: str | None = None, before: UUID | None = None, size: int = 50
) -> Page:
    states = states or State.values
    if run is None:
        newest = visible(caller, states).newest(size + 1, before)
        found = list(Operation.objects.filter(id__in=newest).order_by("-id"))
    else:
        # A run is small next to a state, so its own index leads and the rest is checked here.
        found = []
        for operation in Operation.objects.filter(run=run, id__lt=before or MAX_ID).order_by("-id").iterator(200):
            if operation.state in states and permissions.may_see(caller, operation):
                found.append(operation)
            if len(found) > size:
                break
    if len(found) > size:
        return Page(found[:size], found[size - 1].id)
    return Page(found, None)


# "Waiting for me": `under_review` finds the candidates, and `awaiting` picks from them.


def under_review(person: Person) -> Scope:
    """What is pending in this person's audiences, and every request for a resend."""
    if person.is_auditor:
        return Scope([], ())
    resends = Operation.objects.filter(resend_asked=True).values_list("id", flat=True)[:MAX_EXAMINED]
    return Scope(_of_audiences(person, [State.PENDING]), (), list(resends))


def awaiting(person: Person, ids: Sequence[UUID]) -> list[UUID]:
    """Those of these operations that wait for this person's vote, in the order given."""
    now = timezone.now()
    found: set[UUID] = set()
    for review in open_reviews.among(Operation.objects.filter(id__in=ids), now):
        if review.awaits(person, now):
            found.update(item.id for item in review.items)
    return [id for id in ids if id in found]


def waiting_for(caller: Caller, limit: int, without_groups: Sequence[UUID] = ()) -> list[Operation]:
    """What awaits this person among the oldest `limit` that are under review, oldest first."""
    assert isinstance(caller.who, Person)
    scope = under_review(caller.who)
    candidates = set(scope.extra)
    for _, (state, audience) in scope.ranges:
        oldest = Operation.objects.filter(state=state, audience=audience).order_by("id")
        if without_groups:
            oldest = oldest.exclude(membership__group_id__in=without_groups)
        candidates.update(oldest.values_list("id", flat=True)[:limit])
    ids = awaiting(caller.who, sorted(candidates)[:limit])
    return list(Operation.objects.filter(id__in=ids).order_by("id").defer("reason", "warnings"))
