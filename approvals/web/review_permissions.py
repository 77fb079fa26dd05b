"""What one person can do with an operation now, and who else may decide."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.utils import timezone

from approvals import permissions
from approvals.explanations import explain
from approvals.gate import gate
from approvals.models import Person
from approvals.permissions import Caller
from approvals.policies import quorum
from approvals.policies.rules import Requirement, policy_of
from ledger.models import Operation
from ledger.states import CHANGEABLE, State


class ReviewPermissions:
    def __init__(self, person: Person, operation: Operation) -> None:
        self.person = person
        self.operation = operation
        self.now = timezone.now()
        self.caller = caller = Caller(person, "browser")
        self.eligible = permissions.may_approve(caller, operation, self.now)
        self.may_stop = permissions.may_stop(caller, operation, self.now)
        self.may_resolve = permissions.may_resolve(caller, operation)
        self.voted = person.email in operation.approvals
        self.open_to_votes = operation.state == State.PENDING or operation.resend_asked
        self.policy = policy_of(operation.current)
        self.vote = None  # the one that their approval would add
        if self.open_to_votes and self.eligible and not self.voted:
            # Only a cover lets another's vote stand in the way, so a page of many need not read the votes of each.
            cast = self._votes if operation.approvals and (person.covers or operation.decided_for) else []
            self.vote = quorum.next_vote(person, operation.current, self.now, cast)
        self.is_question = operation.is_question
        self.can_answer = self.is_question and self.open_to_votes and self.eligible
        self.can_approve = self.vote is not None and not self.is_question
        self.can_turn_down = self.open_to_votes and self.may_stop
        changeable = operation.state in CHANGEABLE and not operation.in_doubt
        self.can_edit = self.eligible and changeable and not self.is_question
        self.can_settle = self.may_resolve and operation.needs_attention_since is not None
        has_no_vote_left = self.voted or (self.eligible and self.vote is None)
        revocable = operation.state == State.APPROVED or (operation.state == State.PENDING and has_no_vote_left)
        self.can_revoke = self.may_stop and revocable
        self.takes_a_comment = self.can_turn_down or self.can_revoke or self.can_settle

    @property
    def can_approve_edit(self) -> bool:
        """An edit starts a new version, on which no rule has escalated yet."""
        version = quorum.as_new(self.operation.current, self.now)
        return self.can_edit and quorum.is_eligible(self.person, version, self.now)

    @property
    def edit_sends(self) -> bool:
        """Whether this person's approval is enough for an edit that stays under the same rules."""
        version = quorum.as_new(self.operation.current, self.now)
        return quorum.is_met(version, quorum.with_vote_of(self.person, version, self.now))

    @property
    def vote_used(self) -> str:
        """Why they cannot approve, if that is because of a cover."""
        if self.open_to_votes and self.eligible and not self.voted and self.vote is None:
            return quorum.why_no_vote(self.person, self.operation.current, self.now, self._votes)
        return ""

    @cached_property
    def after(self) -> Operation | None:
        return self._if_visible(self.operation.after_id)

    @cached_property
    def repeated(self) -> Operation | None:
        return self._if_visible(self.operation.repeat_of_id)

    def _if_visible(self, id: UUID | None) -> Operation | None:
        other = Operation.objects.filter(id=id).first()
        if other and permissions.may_see(self.caller, other):
            return other
        return None

    @cached_property
    def _votes(self) -> list[quorum.Vote]:
        return quorum.votes([self.operation])[self.operation.id]

    @cached_property
    def others_needed(self) -> int:
        """How many more must approve after this person."""
        cast = list(self._votes)
        if self.vote:
            cast.append(self.vote)
        return max(quorum.missing(self.policy, self.operation.current, cast).values(), default=0)

    @property
    def progress(self) -> Iterator[tuple[Requirement, int, datetime]]:
        """Each requirement, with the approvals that it has and the time when it escalates, if it does."""
        version = self.operation.current
        missing = quorum.missing(self.policy, version, self._votes)
        for need in self.policy.needs:
            yield need, need.quorum - missing.get(need, 0), version.created_at + timedelta(seconds=need.escalate_after)

    @cached_property
    def _everyone(self) -> list[Person]:
        return list(Person.objects.filter(is_active=True).order_by("email"))

    @cached_property
    def deciders(self) -> list[Person]:
        waiting = quorum.deciders(self.operation.current, self._everyone, self._votes)
        return sorted(waiting, key=lambda person: person.pk != self.person.pk)

    @property
    def unsatisfiable(self) -> list[str]:
        if not self.open_to_votes:
            return []
        return quorum.unsatisfiable(self.policy.needs, self._everyone)

    @cached_property
    def outdated(self) -> str | None:
        """Why an approval would not be taken, if the configuration has changed under this version."""
        if self.operation.state != State.PENDING:
            return None
        return explain(self.operation, gate.what_changed(self.operation))
