"""Accounts. `actor` has been authorised by the interface: an admin's page, or the command line."""

from typing import Annotated, Any, Literal

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic import AfterValidator, Field, StringConstraints

from approvals.actions import cover, proposals
from approvals.actions.access import revoke_lapsed_connections, revoke_token
from approvals.actions.answers import Refusal, invalid, parsed
from approvals.actions.context import record
from approvals.actions.controls import note
from approvals.config import config
from approvals.gate import gate
from approvals.models import Decision, Person, PersonalToken
from approvals.policies import quorum
from approvals.surfaces import Surface, all_surfaces, handles_of
from content import intake
from ledger.config import GroupName
from ledger.models import Agent, Operation, with_versions
from ledger.reasons import Code, reason
from ledger.states import OPEN, State
from ledger.transitions import Change, transact


def _email(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        raise ValueError("is not a mail address") from None
    return text


class _Profile(intake.Loose):
    name: Annotated[str, StringConstraints(strip_whitespace=True, max_length=150)] = ""
    role: Literal["reviewer", "admin", "auditor"] = "reviewer"
    groups: Annotated[list[GroupName], AfterValidator(lambda names: sorted(set(names)))] = Field([], max_length=100)
    is_active: bool = True


class _NewPerson(_Profile):
    email: Annotated[
        str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=254), AfterValidator(_email)
    ]


def _pop_handles(profile: dict[str, Any]) -> dict[Surface, str]:
    given = [surface for surface in all_surfaces() if surface.handle_key in profile]
    return {surface: profile.pop(surface.handle_key).strip() for surface in given}


@transaction.atomic
def add_person(actor: str, email: str, password: str | None = None, **profile: Any) -> Person:
    """`profile` may give `name`, `role`, `groups` and each surface's handle. Without a password, invite them."""
    handles = _pop_handles(profile)
    fields = parsed(_NewPerson, {"email": email} | profile)
    if Person.objects.filter(email=fields.email).exists():
        raise Refusal(409, "exists", f"{fields.email} already has an account.")
    person = Person(**fields.model_dump())
    proposer = proposals.who_must_ask(actor) if fields.role == Person.Role.ADMIN else None
    if proposer:
        person.role = Person.Role.REVIEWER
    set_password(person, password)
    person.save()
    for surface, handle in handles.items():
        surface.set_handle(person, handle)
    note(actor, "person.added", person=person.email, role=person.role, groups=fields.groups, **handles_of(person))
    if proposer:
        proposals.about_admin(proposer, person, {"role": fields.role})
    return person


def set_password(person: Person, password: str | None) -> None:
    try:
        if password is not None:
            validate_password(password, person)
    except ValidationError as error:
        raise invalid([intake.fault(("password",), message) for message in error.messages]) from None
    person.set_password(password)


def change_person(actor: str, person: Person, *, approved: bool = False, **profile: Any) -> Person:
    """Change `name`, `role`, `groups`, `is_active` or a handle. Votes that they may no longer cast are withdrawn.

    Where one admin makes or removes another, that part waits for a second admin, unless it is `approved`.
    """
    handles = _pop_handles(profile)
    wanted = parsed(_Profile, profile).model_dump(exclude_unset=True)
    with transaction.atomic():
        admins = proposals.lock_admins()
        person = Person.objects.select_for_update(no_key=True).get(pk=person.pk)
        changes = {name: value for name, value in wanted.items() if getattr(person, name) != value}
        if actor == person.actor:
            _refuse_more_for_oneself(person, changes)
        elif not approved:
            changes = proposals.hold_back(actor, person, changes)
        for name, value in changes.items():
            setattr(person, name, value)
        if admins == [person] and not person.is_admin:
            raise Refusal(409, "last_admin", f"{person} is the only admin. Make someone else an admin first.")
        for surface, handle in handles.items():
            if handle != surface.handle_of(person):
                surface.set_handle(person, handle)
                changes[surface.handle_key] = handle
        if not changes:
            return person
        person.save()
        revoke_lapsed_connections(actor)
        if not person.is_active:
            _sign_out(actor, person)
        if not person.can_decide:
            cover.end_all_of(actor, person)
        transact(lambda change: _withdraw_votes(change, actor, person))
        note(actor, "person.changed", person=person.email, **changes)
    return person


def _refuse_more_for_oneself(person: Person, changes: dict[str, Any]) -> None:
    joins_a_group = not set(changes.get("groups", [])).issubset(person.groups)
    if joins_a_group or changes.get("role") == Person.Role.ADMIN or changes.get("is_active"):
        message = "You cannot give yourself a group or a role. Ask another admin, or whoever runs the server."
        raise Refusal(403, "own_access", message)


def _sign_out(actor: str, person: Person) -> None:
    """For good: reactivating the account brings back neither sessions nor tokens."""
    for token in PersonalToken.objects.filter(person=person, revoked_at=None):
        revoke_token(actor, token)
    end_sessions(person)


def end_sessions(person: Person, *, except_key: str | None = None) -> None:
    for session in Session.objects.filter(expire_date__gt=timezone.now()).exclude(pk=except_key).iterator():
        if session.get_decoded().get(SESSION_KEY) == str(person.pk):
            session.delete()


@transaction.atomic
def set_owner(actor: str, agent: Agent, owner: Person | None) -> None:
    """What waits for the agent's owner goes to the new one at once. The former one's votes on it are withdrawn."""
    if owner and not owner.can_decide:
        raise invalid([intake.fault(("owner",), f"{owner} cannot decide, so cannot own an agent")])
    former = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk).owner
    if former == owner:
        return
    if owner and actor == owner.actor:
        _refuse_ownership_for_oneself(owner, agent)
    agent.owner = owner
    agent.save(update_fields=["owner"])
    revoke_lapsed_connections(actor)

    def apply(change: Change) -> None:
        change.note_system("agent.owner_changed", actor, agent=agent.name, owner=owner.email if owner else "nobody")
        if former:
            _withdraw_votes(change, actor, former)

    transact(apply)
    revoke_lapsed_connections(actor)


def _refuse_ownership_for_oneself(admin: Person, agent: Agent) -> None:
    """It would be like joining a group. But an admin who works alone has nobody to ask."""
    decides = any(rule.owner_decides for rule in config().policies)
    others = Person.objects.filter(role=Person.Role.ADMIN, is_active=True).exclude(pk=admin.pk)
    if decides and others.exists() and Operation.objects.filter(agent=agent).exists():
        message = "You cannot give yourself an agent that is in use. Ask another admin, or whoever runs the server."
        raise Refusal(403, "own_access", message)


def _withdraw_votes(change: Change, actor: str, person: Person) -> None:
    """Those by or for this person that no longer count."""
    approvals = Decision.objects.filter(operation__state__in=OPEN, kind__in=Decision.VOTES)
    voted = approvals.filter(Q(person=person) | Q(cover__absent=person))
    unsent = [op for op in change.operations(voted.values_list("operation_id", flat=True)).values() if not op.final]
    cast = quorum.votes(with_versions(unsent))
    for operation in unsent:
        lost = [vote for vote in cast[operation.id] if person in vote.parties and not vote.counts(operation.current)]
        for vote in lost:
            facts = record(change, vote.person, "system", operation, Decision.Kind.WITHDRAW)
            change.note(operation, "vote.withdrawn", actor, voter=vote.person.email, **facts)
            operation.approvals = [email for email in operation.approvals if email != vote.person.email]
        if lost and operation.state == State.APPROVED and not quorum.is_met(operation.current, cast[operation.id]):
            gate.reopen(change, operation, reason(Code.VOTES_GONE))
