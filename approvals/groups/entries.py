"""Groups as lists show them: one entry for each."""

from collections import defaultdict
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, F, Min, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from approvals import listing
from approvals.config import absolute
from approvals.groups.models import Member
from approvals.models import Person
from ledger.models import Operation
from ledger.states import State

MAX_LISTED = 50


@dataclass(frozen=True)
class Entry:
    id: UUID
    first: Operation
    size: int
    possibly_sent: int = 0  # of them, since a restore


def title(first: str, size: int) -> str:
    if size == 1:
        return first
    return f"“{first}” and {size - 1:,} like it"


def url(group: UUID) -> str:
    return absolute(f"/groups/{group}/")


def waiting_for(person: Person, channel: str = "", agent: str = "") -> list[Entry]:
    """The groups in which more than one waits for this person's vote, newest first."""
    members = Member.objects.filter(
        is_grouped=True, operation__expires_at__gt=timezone.now(), operation__versions__number=F("operation__version")
    )
    # Asking for the state itself would tempt the database to start from all pending operations.
    members = members.exclude(operation__state__in=set(State.values) - {State.PENDING})
    # Those with the same policy and votes wait for the same people, so one is asked about for all.
    classes = members.values("group_id", "operation__approvals", "operation__versions__terms").annotate(
        size=Count("*"), restored=Count("operation__restored_at"), first=Min(Cast("operation_id", TextField()))
    )
    by_first = {UUID(each["first"]): each for each in classes}
    groups: dict[UUID, list[UUID]] = defaultdict(list)
    for id in listing.awaiting(person, sorted(by_first)):
        groups[by_first[id]["group_id"]].append(id)
    newest = list(groups.items())[::-1][:MAX_LISTED]
    operations = Operation.objects.select_related("agent").in_bulk([ids[0] for _, ids in newest])
    found = []
    for group, ids in newest:
        size, restored = (sum(by_first[id][name] for id in ids) for name in ("size", "restored"))
        first = operations[ids[0]]
        if size > 1 and channel in ("", first.channel) and agent in ("", first.agent.name):
            found.append(Entry(group, first, size, restored))
    return found


def around(operation: Operation) -> Entry | None:
    """The group of a pending operation."""
    member = Member.objects.filter(pk=operation.id, is_grouped=True, version=operation.version)
    group = member.values_list("group_id", flat=True).first()
    if group is None:
        return None
    return Entry(group, operation, Member.objects.filter(group_id=group).count())
