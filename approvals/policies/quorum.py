"""Counts distinct, still eligible people. One who covers for a colleague votes either for them or for themselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from uuid import UUID

from django.db.models import prefetch_related_objects
from django.utils import timezone

from approvals.models import Cover, Decision, Person
from approvals.policies.rules import PolicyResult, Requirement, Rule, policy_of, requirement_of
from ledger.models import Agent, Operation, Version


@dataclass(frozen=True)
class Vote:
    person: Person
    at: datetime
    cover: Cover | None = None  # if they cast it for someone who is away

    def __str__(self) -> str:
        return " for ".join(party.email for party in self.parties)

    @property
    def parties(self) -> list[Person]:
        """Each of them has used their vote."""
        return [self.person, self.cover.absent] if self.cover else [self.person]

    def is_from(self, group: str) -> bool:
        return self.cover.lends(group, self.person) if self.cover else self.person.is_in(group)

    def could_meet(self, need: Requirement, *, escalated: bool) -> bool:
        if not all(party.can_decide and party.email != need.excluded for party in self.parties):
            return False
        if need.group is None or self.is_from(need.group):
            return True
        return escalated and need.escalate_to is not None and self.is_from(need.escalate_to)

    def counts_toward(self, need: Requirement, version: Version) -> bool:
        return self.could_meet(need, escalated=self.at >= version.created_at + timedelta(seconds=need.escalate_after))

    def counts(self, version: Version) -> bool:
        return any(self.counts_toward(need, version) for need in policy_of(version).needs)


def _possible_votes(person: Person, at: datetime) -> list[Vote]:
    """For each colleague whom they cover, and last their own."""
    return [*(Vote(person, at, cover) for cover in person.covering(at)), Vote(person, at)]


def eligible_votes(person: Person, version: Version, at: datetime) -> list[Vote]:
    return [vote for vote in _possible_votes(person, at) if vote.counts(version)]


def is_eligible(person: Person, version: Version, at: datetime) -> bool:
    return bool(eligible_votes(person, version, at))


def as_new(version: Version, at: datetime) -> Version:
    """A stand-in with the same rules, none of which has escalated yet."""
    return Version(terms=version.terms, created_at=at)


def next_vote(person: Person, version: Version, at: datetime, cast: Sequence[Vote] = ()) -> Vote | None:
    """The most useful one that this person can add. None if they are not eligible, or their vote has been used."""
    free = [vote for vote in eligible_votes(person, version, at) if not used_by(vote, version, cast)]
    if len(free) < 2:
        return next(iter(free), None)
    return min(free, key=lambda vote: sum(missing(policy_of(version), version, [*cast, vote]).values()))


def with_vote_of(person: Person, version: Version, at: datetime, cast: Sequence[Vote] = ()) -> list[Vote]:
    """The votes as they would stand if this person approved."""
    vote = next_vote(person, version, at, cast)
    return [*cast, vote] if vote else list(cast)


def used_by(vote: Vote, version: Version, cast: Sequence[Vote]) -> Vote | None:
    """The earlier vote that stands for one of its parties. While a cover lasts, the pair has one between them."""
    for earlier in cast:
        if not set(earlier.parties).isdisjoint(vote.parties):
            return earlier
        for cover in vote.person.covers:
            is_pair = {cover.absent, cover.colleague} == {vote.person, earlier.person}
            during = cover.holds_at(earlier.at) and cover.holds_at(vote.at)
            if is_pair and during and Vote(cover.colleague, vote.at, cover).counts(version):
                return earlier
    return None


def why_no_vote(person: Person, version: Version, at: datetime, cast: Sequence[Vote]) -> str:
    """For one who is eligible and has not voted, but has no `next_vote`."""
    for vote in eligible_votes(person, version, at):
        earlier = used_by(vote, version, cast)
        if earlier:
            return f"{earlier} has voted, and one who is away and their cover hold one vote between them."
    return "You may not approve it."


def cover_used(person: Person, version: Version, at: datetime, cast: Sequence[Vote]) -> Cover | None:
    """The one under which this person decides, also if they reject it."""
    own = [vote for vote in cast if vote.person == person]
    for vote in filter(None, [*own, next_vote(person, version, at, cast), *eligible_votes(person, version, at)]):
        return vote.cover
    return None


def votes(operations: Sequence[Operation]) -> dict[UUID, list[Vote]]:
    """The approvals that stand on each operation's present review round, for exactly its stored digest."""
    by_id = {operation.id: operation for operation in operations}
    approvals: dict[tuple[UUID, int], Decision] = {}
    for decision in sorted(Decision.objects.load(operation_id=by_id), key=attrgetter("id")):
        operation = by_id[decision.operation_id]
        is_current = (decision.version, decision.digest) == (operation.version, operation.digest)
        if not is_current or decision.review_round != operation.review_round:
            continue
        if decision.kind in Decision.VOTES:
            approvals[operation.id, decision.person_id] = decision
        elif decision.kind == Decision.Kind.WITHDRAW:
            approvals.pop((operation.id, decision.person_id), None)
    voters = {person.id: person for person in Person.objects.load(id={id for _, id in approvals})}
    used = {decision.cover_id for decision in approvals.values() if decision.cover_id}
    covers = Cover.objects.select_related("absent").in_bulk(used) if used else {}
    found = defaultdict(list)
    for (operation_id, person_id), decision in approvals.items():
        found[operation_id].append(Vote(voters[person_id], decision.created_at, covers.get(decision.cover_id)))
    return found


def _distinct(cast: Iterable[Vote]) -> int:
    """How many there are, with nobody counted twice."""
    counted: set[int] = set()
    number = 0
    for vote in cast:
        parties = {party.id for party in vote.parties}
        if counted.isdisjoint(parties):
            counted |= parties
            number += 1
    return number


def missing(policy: PolicyResult, version: Version, cast: Sequence[Vote]) -> dict[Requirement, int]:
    """For each requirement that is not met, how many more people it takes."""
    found = {}
    for need in policy.needs:
        count = _distinct(vote for vote in cast if vote.counts_toward(need, version))
        if count < need.quorum:
            found[need] = need.quorum - count
    return found


def is_met(version: Version, cast: Sequence[Vote]) -> bool:
    return not missing(policy_of(version), version, cast)


def deciders(version: Version, among: Sequence[Person], cast: Sequence[Vote] = ()) -> list[Person]:
    """Who can add an approval now."""
    now = timezone.now()
    _load_agents(policy_of(version).needs, among)
    return [person for person in among if next_vote(person, version, now, cast)]


def without_the_covered(people: Sequence[Person], version: Version, at: datetime) -> list[Person]:
    """Whom to disturb, of those who can decide: not one who is away, if their colleague is among them."""
    votes = [vote for person in people if person.covers for vote in eligible_votes(person, version, at)]
    away = {vote.cover.absent for vote in votes if vote.cover}
    return [person for person in people if person not in away] or list(people)


def _load_agents(needs: Iterable[Requirement], people: Sequence[Person]) -> None:
    if any(need.owner_of for need in needs):
        prefetch_related_objects(list(people), "agents")


def unsatisfiable(needs: Sequence[Requirement], everyone: Sequence[Person] | None = None) -> list[str]:
    """A sentence for each requirement that today's people cannot meet, even after escalation."""
    if everyone is None:
        everyone = list(Person.objects.all())
    _load_agents(needs, everyone)
    now = timezone.now()
    possible = [vote for person in everyone for vote in _possible_votes(person, now)]
    found = []
    for need in needs:
        able = [vote for vote in possible if vote.could_meet(need, escalated=True)]
        covered = [vote for vote in able if vote.cover]
        count = _distinct([*covered, *able])
        if count >= need.quorum:
            continue
        advice = "An admin must add people."
        if need.owner_of:
            advice = f"An admin must give {need.owner_of} an active owner."
            if need.excluded:
                advice = f"An admin must see that {need.owner_of} has an active owner who is not the requester."
        elif covered:
            advice = f"One who is away and their cover hold one vote. {advice}"
        found.append(f"It needs {need}, but {f'only {count}' if count else 'nobody'} can approve. {advice}")
    return found


def unsatisfiable_rule(rule: Rule, everyone: Sequence[Person]) -> list[str]:
    if rule.deny:
        return []
    if not rule.owner_decides:
        return unsatisfiable([requirement_of(rule, "")], everyone)
    # A rule for all agents would name those that never use its channel. Their operations say so if they do.
    agents = Agent.objects.filter(is_active=True, name__in=rule.agent or ()).order_by("name")
    return unsatisfiable([requirement_of(rule, "", agent.name) for agent in agents], everyone)
