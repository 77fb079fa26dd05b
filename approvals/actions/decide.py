"""A person approves, edits, rejects, asks for changes, or revokes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from adapters import exact
from approvals import drafts, permissions
from approvals.actions import repeats
from approvals.actions.answers import (
    Answer,
    Done,
    Refusal,
    RevokedTooLate,
    answer_of,
    done,
    in_order,
    require_current_config,
    stale,
    too_late,
)
from approvals.actions.bodies import DecisionInput, DecisionItem, Reading
from approvals.actions.context import DecisionContext, record
from approvals.actions.find import operation_id
from approvals.actions.resolve import vote_on_resend
from approvals.actions.revise import channel_of, require_changeable
from approvals.actions.seen import require_seen, surprises_in, unseen_request_for_changes
from approvals.actions.submit import read_payload
from approvals.callers import Caller
from approvals.gate import gate
from approvals.models import Decision, Person
from approvals.policies import quorum
from approvals.policies.results import policy_of
from content import intake, masking
from ledger.gathering import Gatherer
from ledger.models import Operation, Version, with_versions
from ledger.states import CHANGEABLE, State
from ledger.transitions import Change, doubt, review, transact
from ledger.transitions.review import Draft

MAX_OBSTACLES = 5
HELD = "The edit was saved without its approval, so that it can be checked first."
UNCHANGED = (
    "Nothing was approved. You changed nothing, so the approvals so far still count, "
    "and yours would not have had the effect that you expected. Approve it without editing."
)
_TURNED_DOWN = {"reject": State.REJECTED, "request_changes": State.CHANGES_REQUESTED}
_RELEASED = (State.APPROVED, State.SENDING, State.SENT)
_STOPPED = (State.REJECTED, State.CHANGES_REQUESTED, State.CANCELLED, State.EXPIRED)


@dataclass(frozen=True)
class DecisionRequest:
    caller: Caller
    id: UUID
    ruling: DecisionInput
    edit: Draft | None = None
    surprises: Sequence[str] = ()  # what keeps the edit from being approved in the same step


def decide(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """`body` has the fields of `bodies.DecisionInput`. Masks in an edited payload are turned back into their secrets."""
    return done(decide_each([(caller, body, id)])[0]).operation


def decide_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    """Each body also has the operation's `id`."""
    return decide_each([(caller, body, None) for body in bodies])


def decide_each(requests: Sequence[tuple[Caller, Any, UUID | str | None]]) -> list[Answer]:
    return in_order((answer_of(_prepare, *request) for request in requests), _commit_and_answer)


def _prepare(caller: Caller, raw: Any, named: UUID | str | None) -> DecisionRequest:
    id, body = None if named is None else operation_id(named), Reading(raw)
    ruling = body.raise_if_invalid(body.envelope(DecisionInput if id else DecisionItem))
    id, edited = id or ruling.id, body.raw.get("payload")  # type: ignore[attr-defined]
    if (edited is None and ruling.decision == "edit") or (
        edited is not None and ruling.decision in (*_TURNED_DOWN, "revoke")
    ):
        raise intake.Invalid([intake.fault(("payload",), "goes with `edit`, and optionally with `approve`")])
    if edited is None:
        return DecisionRequest(caller, id, ruling)
    return _with_edit(DecisionRequest(caller, id, ruling), body, edited)


def _with_edit(motion: DecisionRequest, body: Reading, edited: Any) -> DecisionRequest:
    """It gets no edit if it will be refused whatever that says. The transaction says why, and records it."""
    caller, ruling = motion.caller, motion.ruling
    found = with_versions(Operation.objects.load(id=[motion.id]))
    if not found or not isinstance(caller.who, Person) or not permissions.may_see(caller, found[0]):
        return motion
    [operation] = found
    # A form may be posted a second time, which only its edit can tell.
    from_form = caller.via in repeats.FORMS and not operation.purged_at
    if operation.version == ruling.version and (from_form or not operation.final):
        edit = _draft_edit(operation, operation.current, body, edited)
        if ruling.decision == "edit" or drafts.same_payload(edit, operation.current):
            return replace(motion, edit=edit)
        return replace(motion, edit=edit, surprises=surprises_in(edit, operation, channel_of(operation).adapter))
    if from_form and _made_next_version(motion, operation):
        return replace(motion, edit=_draft_edit(operation, operation.versions.get(number=ruling.version), body, edited))
    return motion


def _draft_edit(operation: Operation, base: Version, body: Reading, edited: Any) -> Draft:
    channel, original = channel_of(operation), exact.loads(base.payload)
    try:
        edited = intake.embedded(edited)
    except ValueError as error:
        raise intake.Invalid([intake.fault(("payload",), str(error))]) from None
    if faults := list(intake.unfit(edited, ("payload",))):  # unmasking would hide a key that was given twice
        raise intake.Invalid(faults)
    payload = body.raise_if_invalid(read_payload(body, channel, masking.unmask(edited, original)))
    return drafts.draft(channel, payload, operation.agent.name, operation.requested_by)


def _apply(context: DecisionContext, motion: DecisionRequest) -> Done:
    change, ruling = context.change, motion.ruling
    caller, person, operation = context.seat(motion.caller, motion.id, ruling.decision)
    allowed = permissions.may_approve if ruling.decision in ("approve", "edit") else permissions.may_stop
    if operation.version != ruling.version and permissions.may_see(caller, operation):
        raise stale(operation, ruling.version)
    if not allowed(caller, operation, change.now):
        needs = " and ".join(map(str, policy_of(operation.current).needs))
        raise context.refuse(caller, operation, ruling.decision, f"You may not decide this one. It needs {needs}.")
    if ruling.decision == "revoke":
        _revoke(context, caller, person, operation, ruling)
        return Done(operation)
    require_current_config(change, operation)
    if ruling.payload is not None and motion.edit is None:  # it changed between the check and the lock
        raise too_late(operation) if operation.final else stale(operation, ruling.version)
    if operation.resend_asked and motion.edit is None:
        if ruling.decision == "approve" and ruling.attempts == operation.attempts:
            require_seen(operation, ruling.seen)
        vote_on_resend(context, caller, person, operation, ruling)
        return Done(operation)
    require_changeable(change, operation, ruling.version)
    if ruling.decision in _TURNED_DOWN:
        _turn_down(change, caller, person, operation, ruling)
    else:
        _edit_and_vote(context, caller, person, operation, motion)
    return Done(operation)


def _turn_down(change: Change, caller: Caller, person: Person, operation: Operation, ruling: DecisionInput) -> None:
    if operation.state != State.PENDING:
        raise too_late(operation)
    facts = record(change, person, caller.via, operation, ruling.decision, ruling.comment)
    review.turn_down(change, operation, _TURNED_DOWN[ruling.decision], caller.actor, ruling.comment, **facts)


def _edit_and_vote(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, motion: DecisionRequest
) -> None:
    change, ruling, edit = context.change, motion.ruling, motion.edit
    if edit and drafts.same_payload(edit, operation.current):
        edit = None
    approving = ruling.decision == "approve"
    if approving and edit is None and operation.state != State.PENDING:
        raise too_late(operation)
    unseen_request = unseen_request_for_changes(operation, caller, ruling.seen)
    if approving and unseen_request:
        raise too_late(operation)
    require_seen(operation, ruling.seen)
    # The editor has not seen a new destination or policy either, so an edit cannot carry them through.
    if why := gate.what_changed(operation):
        gate.reopen(change, operation, why)
        raise Refusal(409, "stale", f"Nothing was approved. {why}", operation)
    if edit:
        operation.edited = True
        drafts.start_version(change, operation, edit, "edited", caller.actor)
        operation.detail = unseen_request
    if approving and not operation.final:
        obstacles = [*motion.surprises, *_other_terms(context, caller, person, operation, ruling)]
        if not obstacles:
            _vote(context, caller, person, operation, ruling)
            return
        if edit is None:
            raise Refusal(409, "stale", UNCHANGED, operation)
        operation.detail = " ".join([HELD, *obstacles[:MAX_OBSTACLES]])
    _keep_comment(change, caller, person, operation, ruling.comment)


def _other_terms(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, ruling: DecisionInput
) -> list[str]:
    """Why approving the version that stands now would not do what the person was promised, if it would not."""
    version, now = operation.current, context.change.now
    terms = policy_of(version)
    needs = " and ".join(map(str, terms.needs))
    if not permissions.may_approve(caller, operation, now):
        return [f"It now needs {needs}, so its editor may not approve it."]
    if ruling.sends is None or context.has_voted(person, operation):
        return []
    sends = not quorum.missing(terms, version, [*context.votes(operation), quorum.Vote(person, now)])
    if sends and not ruling.sends:
        return [f"It now needs {needs}, so this approval would have sent it at once."]
    if ruling.sends and not sends:
        return [f"It now needs {needs}, so this approval would not have sent it."]
    return []


def _keep_comment(change: Change, caller: Caller, person: Person, operation: Operation, comment: str) -> None:
    """A comment that came with an edit, and that no vote carries."""
    if not comment:
        return
    said = repeats.said_last(caller, operation, Decision.Kind.COMMENT, comment)
    if said and said.version == operation.version:
        return
    facts = record(change, person, caller.via, operation, Decision.Kind.COMMENT, comment)
    change.note(operation, "comment.added", caller.actor, **facts)
    if not operation.decided_by:  # or it would pass for the words of whoever turned it down
        operation.comment = comment


def _vote(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, ruling: DecisionInput
) -> None:
    change = context.change
    facts = {} if context.has_voted(person, operation) else context.vote(person, caller.via, operation, ruling.comment)
    operation.comment = ruling.comment or operation.comment
    if context.is_met(operation):
        operation.detail = ""
        review.approve(change, operation, caller.actor, **facts)
    elif facts:
        change.note(operation, "operation.voted", caller.actor, **facts)


def _revoke(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, ruling: DecisionInput
) -> None:
    """Allowed even under an outdated configuration: it can only keep something from being sent."""
    change = context.change
    review.expire_if_overdue(change, operation)
    if operation.final or operation.state == State.CHANGES_REQUESTED or not operation.approvals:
        raise too_late(operation)
    facts = record(change, person, caller.via, operation, "revoke", ruling.comment)
    change.note(operation, "approval.revoked", caller.actor, **facts)
    if operation.state not in CHANGEABLE or operation.in_doubt:
        doubt.bar(change, operation, f"{person.email} revoked the approval after an attempt had started.", caller.actor)
        review.new_review_round(operation)
        operation.resend_asked = False
        raise _revoked_too_late(operation)
    review.new_review_round(operation)
    gate.reopen(change, operation, f"{person.email} revoked the approval.")
    operation.comment = operation.comment or ruling.comment


def _revoked_too_late(operation: Operation) -> Refusal:
    if operation.state == State.SENDING:
        past = "it is being sent at this moment, and may still arrive"
    else:
        past = "an earlier attempt may have arrived, so it waits for an admin"
    message = f"The approval is revoked, and it will not be tried again automatically. But {past}."
    return RevokedTooLate(409, "too_late", message, operation)


def _commit_and_answer(motions: list[DecisionRequest]) -> list[Answer]:
    answers: list[Answer] = []
    for motion, answer in zip(motions, _commit(motions), strict=True):
        operation = repeats.refused_form(motion.caller, answer)
        if operation and not isinstance(answer, RevokedTooLate) and _is_repeat(motion, operation):
            answers.append(Done(operation))
        else:
            answers.append(answer)
    return answers


def _made_next_version(motion: DecisionRequest, operation: Operation) -> bool:
    return operation.version == motion.ruling.version + 1 and operation.current.author == motion.caller.actor


def _is_repeat(motion: DecisionRequest, operation: Operation) -> bool:
    ruling = motion.ruling
    if motion.edit and _made_next_version(motion, operation):
        said_then = Decision.objects.filter(operation=operation, version=operation.version, comment=ruling.comment)
        return drafts.same_payload(motion.edit, operation.current) and (not ruling.comment or said_then.exists())
    if ruling.payload is not None and not (motion.edit and drafts.same_payload(motion.edit, operation.current)):
        return False
    said = repeats.said_last(motion.caller, operation, ruling.decision, ruling.comment)
    if said is None or said.version != ruling.version:
        return False
    # Only while it stands: once others have decided the opposite, that is the news.
    if ruling.decision == "approve":
        return said.review_round == operation.review_round and operation.state not in _STOPPED
    if operation.version != said.version and operation.approvals:
        return False
    return not operation.resend_asked and operation.state not in _RELEASED


def _apply_all(change: Change, motions: Sequence[DecisionRequest]) -> list[Answer]:
    context = DecisionContext(change, ((motion.caller, motion.id) for motion in motions))
    return [answer_of(_apply, context, motion) for motion in motions]


_commit: Gatherer[DecisionRequest, Answer] = Gatherer(lambda items: transact(lambda change: _apply_all(change, items)))
