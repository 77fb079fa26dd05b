"""Counts distinct, still eligible people."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from uuid import UUID

from django.utils import timezone

from approvals.models import Decision, Person
from approvals.policies.rules import PolicyResult, Requirement, Rule, policy_of, requirement_of
from ledger.models import Operation, Version


@dataclass(frozen=True)
class Vote:
    person: Person
    at: datetime


def counts_toward(need: Requirement, person: Person, version: Version, at: datetime) -> bool:
    if not person.is_active or person.email == need.excluded:
        return False
    if need.group is None or need.group in person.groups:
        return True
    return need.escalate_to in person.groups and at >= version.created_at + timedelta(seconds=need.escalate_after)


def is_eligible(person: Person, version: Version, at: datetime) -> bool:
    return any(counts_toward(need, person, version, at) for need in policy_of(version).needs)


def votes(operations: Sequence[Operation]) -> dict[UUID, list[Vote]]:
    """The approvals that stand on each operation's present review round, for exactly its stored digest."""
    by_id = {operation.id: operation for operation in operations}
    approvals: dict[tuple[UUID, int], datetime] = {}
    for decision in sorted(Decision.objects.load(operation_id=by_id), key=attrgetter("id")):
        operation = by_id[decision.operation_id]
        is_current = (decision.version, decision.digest) == (operation.version, operation.digest)
        if not is_current or decision.review_round != operation.review_round:
            continue
        if decision.kind in Decision.VOTES:
            approvals[operation.id, decision.person_id] = decision.created_at
        elif decision.kind == Decision.Kind.WITHDRAW:
            approvals.pop((operation.id, decision.person_id), None)
    voters = {person.id: person for person in Person.objects.load(id={id for _, id in approvals})}
    found = defaultdict(list)
    for (operation_id, person_id), at in approvals.items():
        found[operation_id].append(Vote(voters[person_id], at))
    return found


def missing(policy: PolicyResult, version: Version, cast: Sequence[Vote]) -> dict[Requirement, int]:
    """For each requirement that is not met, how many more people it takes."""
    found = {}
    for need in policy.needs:
        count = sum(counts_toward(need, vote.person, version, vote.at) for vote in cast)
        if count < need.quorum:
            found[need] = need.quorum - count
    return found


def is_met(version: Version, cast: Sequence[Vote]) -> bool:
    return not missing(policy_of(version), version, cast)


def deciders(version: Version, among: Iterable[Person] | None = None) -> list[Person]:
    """Who may approve it now."""
    now = timezone.now()
    if among is None:
        among = Person.objects.filter(is_active=True)
    return [person for person in among if is_eligible(person, version, now)]


def unsatisfiable(needs: Iterable[Requirement], everyone: Sequence[Person] | None = None) -> list[str]:
    """A sentence for each requirement that today's people cannot meet, even after escalation."""
    if everyone is None:
        everyone = list(Person.objects.all())
    found = []
    for need in needs:
        able = [p for p in everyone if need.group is None or {need.group, need.escalate_to} & set(p.groups)]
        count = sum(person.is_active and person.email != need.excluded for person in able)
        if count < need.quorum:
            who = f"only {count}" if count else "nobody"
            found.append(f"It needs {need}, but {who} can approve. An admin must add people.")
    return found


def unsatisfiable_rule(rule: Rule, everyone: Sequence[Person]) -> list[str]:
    return [] if rule.deny else unsatisfiable([requirement_of(rule, "")], everyone)
