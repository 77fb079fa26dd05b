"""A person approves, edits, rejects, asks for changes, or revokes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from adapters import exact, intake, masking
from approvals import drafts, permissions
from approvals.actions.answers import (
    Answer,
    Done,
    Refusal,
    answer_of,
    done,
    in_order,
    require_current_config,
    stale,
    too_late,
)
from approvals.actions.bodies import Reading, Ruling, RulingItem
from approvals.actions.find import operation_id
from approvals.actions.resolve import vote_on_resend
from approvals.actions.revise import channel_of, require_changeable
from approvals.actions.sitting import Sitting, record
from approvals.actions.submit import read_payload
from approvals.callers import Caller
from approvals.gate import gate
from approvals.models import Person
from approvals.policies.terms import terms_of
from ledger import reading
from ledger.gathering import Gatherer
from ledger.models import Operation
from ledger.states import CHANGEABLE, State
from ledger.transitions import Change, doubt, review, transact
from ledger.transitions.review import Draft

_TURNED_DOWN = {"reject": State.REJECTED, "request_changes": State.CHANGES_REQUESTED}


@dataclass(frozen=True)
class _Motion:
    caller: Caller
    id: UUID
    ruling: Ruling
    edit: Draft | None


def decide(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """`body` has the fields of `bodies.Ruling`. Masks in an edited payload are turned back into their secrets."""
    return done(decide_each([(caller, body, id)])[0]).operation


def decide_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    """Each body also has the operation's `id`."""
    return decide_each([(caller, body, None) for body in bodies])


def decide_each(requests: Sequence[tuple[Caller, Any, UUID | str | None]]) -> list[Answer]:
    return in_order((answer_of(_prepare, *request) for request in requests), _commit)


def _prepare(caller: Caller, raw: Any, named: UUID | str | None) -> _Motion:
    id, body = None if named is None else operation_id(named), Reading(raw)
    ruling = body.sound(body.envelope(Ruling if id else RulingItem))
    id, edited = id or ruling.id, body.raw.get("payload")  # type: ignore[attr-defined]
    if (edited is None and ruling.decision == "edit") or (
        edited is not None and ruling.decision in (*_TURNED_DOWN, "revoke")
    ):
        raise intake.Invalid([intake.fault(("payload",), "goes with `edit`, and optionally with `approve`")])
    return _Motion(caller, id, ruling, None if edited is None else _draft_edit(caller, id, ruling, body, edited))


def _draft_edit(caller: Caller, id: UUID, ruling: Ruling, body: Reading, edited: Any) -> Draft | None:
    """None if the request will be refused anyway. The transaction says why, and records it."""
    found = reading.with_versions(reading.operations([id]))
    if not found or not isinstance(caller.who, Person) or not permissions.may_see(caller, found[0]):
        return None
    [operation] = found
    if operation.version != ruling.version or operation.final:
        return None
    channel, original = channel_of(operation), exact.loads(operation.current.payload)
    try:
        edited = intake.embedded(edited)
    except ValueError as error:
        raise intake.Invalid([intake.fault(("payload",), str(error))]) from None
    if faults := list(intake.unfit(edited, ("payload",))):  # unmasking would hide a key that was given twice
        raise intake.Invalid(faults)
    payload = body.sound(read_payload(body, channel, masking.unmask(edited, original)))
    return drafts.draft(channel, payload, operation.agent.name, operation.requested_by)


def _apply(sitting: Sitting, motion: _Motion) -> Done:
    change, ruling = sitting.change, motion.ruling
    caller, person, operation = sitting.seat(motion.caller, motion.id, ruling.decision)
    allowed = permissions.may_approve if ruling.decision in ("approve", "edit") else permissions.may_stop
    if operation.version != ruling.version and permissions.may_see(caller, operation):
        raise stale(operation, ruling.version)
    if not allowed(caller, operation, change.now):
        needs = " and ".join(map(str, terms_of(operation.current).needs))
        raise sitting.refuse(caller, operation, ruling.decision, f"You may not decide this one. It needs {needs}.")
    if ruling.decision == "revoke":
        _revoke(sitting, caller, person, operation, ruling)
        return Done(operation)
    require_current_config(change, operation)
    if ruling.payload is not None and motion.edit is None:  # it changed between the check and the lock
        raise too_late(operation) if operation.final else stale(operation, ruling.version)
    if operation.resend_asked and motion.edit is None:
        vote_on_resend(sitting, caller, person, operation, ruling)
        return Done(operation)
    require_changeable(change, operation, ruling.version)
    if ruling.decision in _TURNED_DOWN:
        _turn_down(change, caller, person, operation, ruling)
    else:
        _edit_and_vote(sitting, caller, person, operation, motion)
    return Done(operation)


def _turn_down(change: Change, caller: Caller, person: Person, operation: Operation, ruling: Ruling) -> None:
    if operation.state != State.PENDING:
        raise too_late(operation)
    facts = record(change, person, caller.via, operation, ruling.decision, ruling.comment)
    review.turn_down(change, operation, _TURNED_DOWN[ruling.decision], caller.actor, ruling.comment, **facts)


def _edit_and_vote(sitting: Sitting, caller: Caller, person: Person, operation: Operation, motion: _Motion) -> None:
    change, ruling, edit = sitting.change, motion.ruling, motion.edit
    # The editor has not seen a new destination or policy either, so an edit cannot carry them through.
    if why := gate.what_changed(operation):
        gate.reopen(change, operation, why)
        raise Refusal(409, "stale", f"Nothing was approved. {why}", operation)
    if edit and edit.sameness != operation.current.sameness:
        seen = operation.current
        operation.edited = True
        drafts.start_version(change, operation, edit, "edited", caller.actor)
        operation.comment = operation.comment or ruling.comment
        unseen = channel_of(operation).adapter.is_news(exact.loads(edit.basis), exact.loads(seen.basis))
        if unseen or operation.final or not permissions.may_approve(caller, operation, change.now):
            return
    if ruling.decision == "edit":
        return
    if operation.state != State.PENDING:
        raise too_late(operation)
    facts = {} if sitting.has_voted(person, operation) else sitting.vote(person, caller.via, operation, ruling.comment)
    operation.comment = ruling.comment or operation.comment
    if sitting.is_met(operation):
        operation.detail = ""
        review.approve(change, operation, caller.actor, **facts)
    elif facts:
        change.note(operation, "operation.voted", caller.actor, **facts)


def _revoke(sitting: Sitting, caller: Caller, person: Person, operation: Operation, ruling: Ruling) -> None:
    """Allowed even under an outdated configuration: it can only keep something from being sent."""
    change = sitting.change
    review.expire_if_overdue(change, operation)
    if operation.final or operation.state == State.CHANGES_REQUESTED or not operation.approvals:
        raise too_late(operation)
    facts = record(change, person, caller.via, operation, "revoke", ruling.comment)
    change.note(operation, "approval.revoked", caller.actor, **facts)
    if operation.state not in CHANGEABLE or operation.in_doubt:
        doubt.bar(change, operation, f"{person.email} revoked the approval after an attempt had started.", caller.actor)
        refusal = too_late(operation)
        review.new_ballot(operation)
        raise refusal
    review.new_ballot(operation)
    gate.reopen(change, operation, f"{person.email} revoked the approval.")
    operation.comment = operation.comment or ruling.comment


def _apply_all(change: Change, motions: Sequence[_Motion]) -> list[Answer]:
    sitting = Sitting(change, ((motion.caller, motion.id) for motion in motions))
    return [answer_of(_apply, sitting, motion) for motion in motions]


_commit: Gatherer[_Motion, Answer] = Gatherer(lambda items: transact(lambda change: _apply_all(change, items)))
