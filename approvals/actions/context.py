"""One person and one locked operation inside a transaction: what deciding and resolving share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from approvals import permissions
from approvals.actions.answers import Answer, Done, Refusal, answer_of, forbidden, not_found
from approvals.models import Cover, Decision, Person
from approvals.permissions import Caller
from approvals.policies import quorum
from ledger.models import Operation, with_versions
from ledger.transitions import Change, transact

Votes = dict[tuple[UUID, int], list[quorum.Vote]]  # by operation and review round
_BY_ADMINS = ("delivered", "not_delivered", "resend", "abandon", "dismiss")  # no cover lends these


@dataclass(frozen=True)
class DecisionContext:
    change: Change
    caller: Caller
    person: Person
    operation: Operation
    all_votes: Votes
    shown: dict[str, int] = field(default_factory=dict)  # what the events of its decisions say stood beside them

    @property
    def votes(self) -> list[quorum.Vote]:
        return self.all_votes.setdefault((self.operation.id, self.operation.review_round), [])

    @property
    def is_met(self) -> bool:
        return quorum.is_met(self.operation.current, self.votes)

    @property
    def has_voted(self) -> bool:
        return any(vote.person.pk == self.person.pk for vote in self.votes)

    @property
    def may_approve(self) -> bool:
        return permissions.may_approve(self.caller, self.operation, self.change.now)

    @property
    def next_vote(self) -> quorum.Vote | None:
        return quorum.next_vote(self.person, self.operation.current, self.change.now, self.votes)

    def vote(self, comment: str, answer: str | None = None) -> dict[str, Any]:
        vote = self.next_vote
        if vote is None:
            why = quorum.why_no_vote(self.person, self.operation.current, self.change.now, self.votes)
            raise Refusal(409, "one_vote", f"Nothing changed. {why}", self.operation)
        self.votes.append(vote)
        self.operation.approvals = [vote.person.email for vote in self.votes]
        kind = Decision.Kind.APPROVE if answer is None else Decision.Kind.ANSWER
        return self._record(kind, comment, vote.cover, answer)

    def record(self, kind: str, comment: str) -> dict[str, Any]:
        cover = None
        if self.person.covers and kind not in _BY_ADMINS:
            cover = quorum.cover_used(self.person, self.operation.current, self.change.now, self.votes)
        return self._record(kind, comment, cover)

    def _record(self, kind: str, comment: str, cover: Cover | None, answer: str | None = None) -> dict[str, Any]:
        operation = self.operation
        if kind not in _BY_ADMINS and (cover or operation.decided_for):
            decided_for = {who: whom for who, whom in (operation.decided_for or {}).items() if who != self.person.email}
            if cover:
                decided_for[self.person.email] = cover.absent.email
            operation.decided_for = decided_for or None
        return record(self.change, self.person, self.caller.via, operation, kind, comment, answer, cover) | self.shown

    def note(self, kind: str, **facts: Any) -> None:
        self.change.note(self.operation, kind, self.caller.actor, **facts)

    def refuse(self, attempted: str, message: str) -> Refusal:
        self.note("decision.refused", attempted=attempted, via=self.caller.via)
        return forbidden(message if self.person.is_active else "Your account has been deactivated.")


class Contexts:
    """Locks and reads what a set of decisions needs, with a few queries for all of them."""

    def __init__(self, change: Change, requests: Iterable[tuple[Caller, UUID]]) -> None:
        asked = list(requests)
        self.change = change
        self._operations = change.operations(id for _, id in asked)
        locked = with_versions(self._operations.values(), lazily=True)
        # Read again, because a session or a Slack click may be older than a deactivation.
        people = Person.objects.load(id={caller.who.pk for caller, _ in asked if isinstance(caller.who, Person)})
        self._people = {person.id: person for person in people}
        cast = quorum.votes([operation for operation in locked if operation.approvals])
        self._votes = {(operation.id, operation.review_round): cast[operation.id] for operation in locked}

    def get(self, caller: Caller, id: UUID, attempted: str) -> DecisionContext:
        operation = self._operations.get(id)
        if not isinstance(caller.who, Person):
            if operation and permissions.may_see(caller, operation):
                self.change.note(operation, "decision.refused", caller.actor, attempted=attempted, via=caller.via)
            raise forbidden("Only a person decides. An agent's token cannot.")
        if operation is None:
            raise not_found()
        person = self._people[caller.who.pk]
        return DecisionContext(self.change, replace(caller, who=person), person, operation, self._votes)


def context_for(change: Change, caller: Caller, id: UUID, attempted: str) -> DecisionContext:
    return Contexts(change, [(caller, id)]).get(caller, id, attempted)


def apply_each(requests: Sequence[Any], apply: Callable[[Contexts, Any], Done]) -> list[Answer]:
    """In one transaction. Each request has a `caller`, and the `id` of its operation."""

    def apply_all(change: Change) -> list[Answer]:
        contexts = Contexts(change, ((request.caller, request.id) for request in requests))
        return [answer_of(apply, contexts, request) for request in requests]

    return transact(apply_all)


def record(
    change: Change,
    person: Person,
    via: str,
    operation: Operation,
    kind: str,
    comment: str = "",
    answer: str | None = None,
    cover: Cover | None = None,
) -> dict[str, Any]:
    """Store a decision. Returns the facts that exactly one event must carry."""
    decision = Decision(
        operation_id=operation.id,
        version=operation.version,
        digest=operation.digest,
        review_round=operation.review_round,
        person_id=person.pk,
        kind=str(kind),
        via=via,
        created_at=change.now,
        comment=comment,
        answer=answer,
        cover_id=cover.id if cover else None,
    )
    change.add(decision)
    if cover:
        return decision.facts() | {"on_behalf_of": cover.absent.email}
    return decision.facts()
