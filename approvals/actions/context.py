"""People and operations inside one transaction: what deciding and resolving share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import UUID

from approvals import permissions
from approvals.actions.answers import Refusal, forbidden, not_found
from approvals.callers import Caller
from approvals.models import Decision, Person
from approvals.policies import quorum
from ledger.models import Operation, with_versions
from ledger.sql import rows
from ledger.transitions import Change


class DecisionContext:
    def __init__(self, change: Change, requests: Iterable[tuple[Caller, UUID]]) -> None:
        asked = list(requests)
        self.change, self._operations = change, change.operations(id for _, id in asked)
        locked = with_versions(list(self._operations.values()))
        # Read again, because a session or a Slack click may be older than a deactivation.
        self._people = quorum.people(caller.who.pk for caller, _ in asked if isinstance(caller.who, Person))
        cast = quorum.votes([operation for operation in locked if operation.approvals])
        self._votes = {(op.id, op.review_round): cast[op.id] for op in locked}

    def seat(self, caller: Caller, id: UUID, attempted: str) -> tuple[Caller, Person, Operation]:
        operation = self._operations.get(id)
        if not isinstance(caller.who, Person):
            if operation and permissions.may_see(caller, operation):
                self.refuse(caller, operation, attempted, "")
            raise forbidden("Only a person decides. An agent's token cannot.")
        if operation is None:
            raise not_found()
        person = self._people[caller.who.pk]
        return replace(caller, who=person), person, operation

    def refuse(self, caller: Caller, operation: Operation, attempted: str, message: str) -> Refusal:
        self.change.note(operation, "decision.refused", caller.actor, attempted=attempted, via=caller.via)
        return forbidden(message if caller.who.is_active else "Your account has been deactivated.")

    def votes(self, operation: Operation) -> list[quorum.Vote]:
        return self._votes.setdefault((operation.id, operation.review_round), [])

    def is_met(self, operation: Operation) -> bool:
        return quorum.is_met(operation.current, self.votes(operation))

    def has_voted(self, person: Person, operation: Operation) -> bool:
        return any(vote.person.pk == person.pk for vote in self.votes(operation))

    def vote(self, person: Person, via: str, operation: Operation, comment: str) -> dict[str, Any]:
        self.votes(operation).append(quorum.Vote(person, self.change.now))
        operation.approvals = [vote.person.email for vote in self.votes(operation)]
        return record(self.change, person, via, operation, Decision.Kind.APPROVE, comment)


def record(
    change: Change, person: Person, via: str, operation: Operation, kind: str, comment: str = ""
) -> dict[str, Any]:
    """Store a decision. Returns the facts that exactly one event must carry."""
    decision = rows.new(
        Decision,
        operation_id=operation.id,
        version=operation.version,
        digest=operation.digest,
        review_round=operation.review_round,
        person_id=person.pk,
        kind=str(kind),
        via=via,
        created_at=change.now,
        comment=comment,
    )
    change.add(decision)
    return decision.facts()
