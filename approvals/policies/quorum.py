"""Counts distinct, still eligible people."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from approvals.config import config
from approvals.models import Decision, Person
from approvals.policies.results import PolicyResult, Requirement, policy_of, requirement_of
from approvals.policies.rules import Rule
from ledger.models import Operation, Version
from ledger.sql import rows


@dataclass(frozen=True)
class Vote:
    person: Person
    at: datetime


def people(ids: Iterable[int]) -> dict[int, Person]:
    wanted = list(set(ids))
    return {person.id: person for person in rows.select(Person, "WHERE t.id IN %s", wanted)} if wanted else {}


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
    standing: dict[tuple[UUID, int], datetime] = {}
    clause = "WHERE t.operation_id IN %s ORDER BY t.id"
    for decision in rows.select(Decision, clause, list(by_id)) if by_id else ():
        operation, voter = by_id[decision.operation_id], (decision.operation_id, decision.person_id)
        if (decision.review_round, decision.version, decision.digest) != (
            operation.review_round,
            operation.version,
            operation.digest,
        ):
            continue
        if decision.kind == Decision.Kind.APPROVE:
            standing[voter] = decision.created_at
        elif decision.kind == Decision.Kind.WITHDRAW:
            standing.pop(voter, None)
    voters, found = people(person for _, person in standing), defaultdict(list)
    for (operation_id, person), at in standing.items():
        found[operation_id].append(Vote(voters[person], at))
    return found


def missing(terms: PolicyResult, version: Version, cast: Sequence[Vote]) -> dict[Requirement, int]:
    """For each need that is not met, how many more people it takes."""
    counted = {need: sum(counts_toward(need, v.person, version, v.at) for v in cast) for need in terms.needs}
    return {need: need.quorum - count for need, count in counted.items() if count < need.quorum}


def is_met(version: Version, cast: Sequence[Vote]) -> bool:
    return not missing(policy_of(version), version, cast)


def deciders(version: Version, among: Iterable[Person] | None = None) -> list[Person]:
    """Who may approve it now."""
    now = timezone.now()
    return [
        p for p in (Person.objects.filter(is_active=True) if among is None else among) if is_eligible(p, version, now)
    ]


def unsatisfiable(needs: Iterable[Requirement], everyone: Sequence[Person] | None = None) -> list[str]:
    """A sentence for each need that today's people cannot meet, even after escalation."""
    active = [person for person in (Person.objects.all() if everyone is None else everyone) if person.is_active]
    found = []
    for need in needs:
        able = [p for p in active if need.group is None or {need.group, need.escalate_to} & set(p.groups)]
        if (count := sum(person.email != need.excluded for person in able)) < need.quorum:
            found.append(
                f"It needs {need}, but {f'only {count}' if count else 'nobody'} can approve. An admin must add people."
            )
    return found


def unsatisfiable_rules(everyone: Sequence[Person]) -> list[tuple[str, str]]:
    """The name of each rule that today's people cannot meet, with a sentence that says why."""
    return [(name, sentence) for name, rule in config().named_rules for sentence in unsatisfiable_rule(rule, everyone)]


def unsatisfiable_rule(rule: Rule, everyone: Sequence[Person]) -> list[str]:
    return [] if rule.deny else unsatisfiable([requirement_of(rule, "")], everyone)
