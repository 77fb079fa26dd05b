"""Where an operation stands for one person: the rule, who may decide, and what this person can do now."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.utils import timezone

from adapters import exact
from approvals import permissions
from approvals.callers import Caller
from approvals.explanations import what_changed
from approvals.messages import is_agents_turn
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.results import PolicyResult, Requirement, policy_of
from approvals.previews import spelled
from content import masking
from ledger.models import Operation, Version
from ledger.states import CHANGEABLE, State


@dataclass(frozen=True)
class Progress:
    need: Requirement
    have: int
    escalates_at: datetime | None


class ReviewPermissions:
    def __init__(self, person: Person, operation: Operation) -> None:
        self.person, self.operation, self.now = person, operation, timezone.now()
        self.caller = caller = Caller(person, "browser")
        self.eligible = permissions.may_approve(caller, operation, self.now)
        self.may_stop = permissions.may_stop(caller, operation, self.now)
        self.may_resolve = permissions.may_resolve(caller, operation)
        self.voted = person.email in operation.approvals
        self.open_to_votes = operation.state == State.PENDING or operation.resend_asked

    @property
    def terms(self) -> PolicyResult:
        return policy_of(self.operation.current)

    @property
    def can_approve(self) -> bool:
        return self.open_to_votes and self.eligible and not self.voted

    @property
    def can_turn_down(self) -> bool:
        return self.open_to_votes and self.may_stop

    @property
    def can_edit(self) -> bool:
        return self.eligible and self.operation.state in CHANGEABLE and not self.operation.in_doubt

    @property
    def can_approve_edit(self) -> bool:
        """An edit starts a new version, on which no rule has escalated yet."""
        version = self.operation.current
        return self.can_edit and quorum.is_eligible(self.person, version, version.created_at)

    @property
    def edit_sends(self) -> bool:
        """Whether this person's approval is enough for an edit that stays under the same rules."""
        version = self.operation.current
        return quorum.is_met(version, [quorum.Vote(self.person, version.created_at)])

    @property
    def can_revoke(self) -> bool:
        state = self.operation.state
        return self.may_stop and (state == State.APPROVED or (state == State.PENDING and self.voted))

    @property
    def can_settle_failure(self) -> bool:
        return (
            self.may_resolve
            and self.operation.needs_attention_since is not None
            and self.operation.state != State.UNKNOWN
        )

    @property
    def takes_a_comment(self) -> bool:
        settles = self.may_resolve and self.operation.needs_attention_since is not None
        return self.can_turn_down or self.can_revoke or settles

    @property
    def agents_turn(self) -> bool:
        return is_agents_turn(self.operation)

    @cached_property
    def after(self) -> Operation | None:
        return self._if_visible(self.operation.after_id)

    @cached_property
    def repeated(self) -> Operation | None:
        return self._if_visible(self.operation.repeat_of_id)

    def _if_visible(self, id: UUID | None) -> Operation | None:
        return (
            next((op for op in Operation.objects.load(id=[id]) if permissions.may_see(self.caller, op)), None)
            if id
            else None
        )

    @cached_property
    def _votes(self) -> list[quorum.Vote]:
        return quorum.votes([self.operation])[self.operation.id] if self.operation.approvals else []

    @cached_property
    def others_needed(self) -> int:
        """How many more must approve after this person."""
        cast = self._votes + [quorum.Vote(self.person, self.now)] * self.can_approve
        return max(quorum.missing(self.terms, self.operation.current, cast).values(), default=0)

    @property
    def progress(self) -> list[Progress]:
        version = self.operation.current
        missing = quorum.missing(self.terms, version, self._votes)
        return [
            Progress(
                need,
                need.quorum - missing.get(need, 0),
                version.created_at + timedelta(seconds=need.escalate_after) if need.escalate_to else None,
            )
            for need in self.terms.needs
        ]

    @cached_property
    def _everyone(self) -> list[Person]:
        return list(
            Person.objects.filter(is_active=True).only("email", "name", "groups", "is_active").order_by("email")
        )

    @cached_property
    def deciders(self) -> list[Person]:
        able = quorum.deciders(self.operation.current, self._everyone)
        waiting = (person for person in able if person.email not in self.operation.approvals)
        return sorted(waiting, key=lambda person: person.pk != self.person.pk)

    @property
    def unsatisfiable(self) -> list[str]:
        return quorum.unsatisfiable(self.terms.needs, self._everyone) if self.open_to_votes else []

    @cached_property
    def outdated(self) -> str | None:
        """Why an approval would not be taken, if the configuration has changed under this version."""
        return what_changed(self.operation) if self.operation.state == State.PENDING else None

    @cached_property
    def destination(self) -> dict[str, str]:
        return destination_of(self.operation.current)


def destination_of(version: Version) -> dict[str, str]:
    """As it was when the version was made."""
    place = masking.mask_destination(exact.loads(version.destination))
    fallback = dict(place.get("fallback", {}))
    return {"main": spelled(place), "fallback": fallback.pop("channel", ""), "other": spelled(fallback)}
