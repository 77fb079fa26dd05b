"""Whose vote an operation waits for. The inbox, Slack and the notices all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet

from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.rules import Requirement, policy_of, thaw
from ledger.models import Operation, Version
from ledger.states import State


class Item(NamedTuple):
    id: UUID
    version: int
    review_round: int
    since: datetime


@dataclass
class OpenReview:
    """Operations with the same policy, votes and escalations. They call for the same people."""

    sample: Version
    votes: list[quorum.Vote]
    unmet: list[Requirement]
    items: list[Item] = field(default_factory=list)

    def awaits(self, person: Person, at: datetime, *, escalations: bool = True) -> bool:
        """Whether this person's vote would bring them closer to approval."""
        version = self.sample if escalations else quorum.as_new(self.sample, at)
        vote = quorum.next_vote(person, version, at, self.votes)
        if vote is None:
            return False
        # Votes that came to suffice through a change of groups approve nothing, so one more is asked for.
        needs = self.unmet or policy_of(self.sample).needs
        return any(vote.counts_toward(need, version) for need in needs)

    def to_tell(self, people: Sequence[Person], at: datetime) -> list[Person]:
        return quorum.without_the_covered([person for person in people if self.awaits(person, at)], self.sample, at)


def among(operations: QuerySet[Operation], now: datetime) -> list[OpenReview]:
    """Those of these operations that are pending, or whose resend is being voted on."""
    rows = operations.filter(versions__number=F("version")).values_list(
        *("id", "version", "review_round", "state", "resend_asked", "approvals", "expires_at", "needs_attention_since"),
        *("versions__terms", "versions__created_at", "decided_for"),
        named=True,
    )
    alike: dict[object, OpenReview] = {}
    for row in rows.iterator():
        is_pending = row.state == State.PENDING and row.expires_at > now
        if not is_pending and not row.resend_asked:
            continue
        terms, created_at, voters = row.versions__terms, row.versions__created_at, tuple(row.approvals)
        age = (now - created_at).total_seconds()
        kind = (terms, voters, str(row.decided_for), tuple(age >= need.escalate_after for need in thaw(terms).needs))
        if kind not in alike:
            sample = Version(terms=terms, created_at=created_at)
            votes = quorum.votes(Operation.objects.load(id=[row.id]))[row.id] if voters else []
            alike[kind] = OpenReview(sample, votes, list(quorum.missing(policy_of(sample), sample, votes)))
        alike[kind].items.append(Item(row.id, row.version, row.review_round, row.needs_attention_since or created_at))
    return list(alike.values())


def everywhere(now: datetime) -> list[OpenReview]:
    # Two reads, as each has an index of its own.
    pending = Operation.objects.filter(state=State.PENDING)
    resends = Operation.objects.filter(needs_attention_since__isnull=False, resend_asked=True)
    return [*among(pending, now), *among(resends, now)]
