"""A person approves, edits, answers, rejects, asks for changes, or revokes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from adapters import exact
from approvals import drafts, permissions
from approvals.actions import answering, answers, schedule, seen
from approvals.actions.answers import Answer, Done, Refusal, RevokedTooLate, answer_of, too_late
from approvals.actions.bodies import DecisionInput, DecisionItem
from approvals.actions.context import Contexts, DecisionContext, apply_each
from approvals.actions.resolve import vote_on_resend
from approvals.actions.revise import channel_of, require_changeable
from approvals.actions.submit import read_payload
from approvals.explanations import explain, words_for
from approvals.gate import gate
from approvals.models import Decision, Person
from approvals.permissions import Caller
from approvals.policies import quorum
from approvals.policies.rules import policy_of
from content import intake, masking
from content.intake import Reading
from ledger.models import Operation, Version
from ledger.reasons import Code, reason
from ledger.states import CHANGEABLE, State
from ledger.transitions import doubt, review
from ledger.transitions.review import Draft

MAX_OBSTACLES = 5
TIME_CLEARED = "A null `send_at` removed its time, so it would have gone at once."
UNCHANGED = (
    "Nothing was approved. You changed nothing, so the approvals so far still count, "
    "and yours would not have had the effect that you expected. Approve it without editing."
)
_TURNED_DOWN = {"reject": State.REJECTED, "request_changes": State.CHANGES_REQUESTED}
_RELEASED = (State.APPROVED, State.SENDING, State.SENT, State.ANSWERED)
_STOPPED = (State.REJECTED, State.CHANGES_REQUESTED, State.CANCELLED, State.EXPIRED)


@dataclass(frozen=True)
class DecisionRequest:
    caller: Caller
    id: UUID
    fields: DecisionInput
    is_edit: bool = False  # it gives a payload or a time
    edit: Draft | None = None
    surprises: Sequence[str] = ()  # what keeps the edit from being approved in the same step


def decide(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """`body` has the fields of `bodies.DecisionInput`. Masks in an edited payload become their secrets again."""
    return answers.done(decide_each([(caller, body, id)])[0]).operation


def decide_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    """Each body also has the operation's `id`."""
    return decide_each([(caller, body, None) for body in bodies])


def decide_each(requests: Sequence[tuple[Caller, Any, UUID | str | None]]) -> list[Answer]:
    return answers.in_order((answer_of(_prepare, *request) for request in requests), _commit)


def _prepare(caller: Caller, raw: Any, id: UUID | str | None) -> DecisionRequest:
    """All that can be done before the transaction."""
    body = Reading(raw)
    if id is None:
        item = body.parse(DecisionItem)
        request = DecisionRequest(caller, item.id, item)
    else:
        request = DecisionRequest(caller, answers.operation_id(id), body.parse(DecisionInput))
    edited = body.raw.get("payload")
    may_edit = request.fields.decision in ("approve", "edit")
    is_edit = edited is not None or request.fields.send_at is not None or (may_edit and schedule.is_given(body.raw))
    if not is_edit and request.fields.decision != "edit":
        return request
    if not is_edit or not may_edit:
        name = "send_at" if is_edit and edited is None else "payload"
        raise intake.Invalid([intake.fault((name,), "goes with `edit`, and optionally with `approve`")])
    return _with_edit(replace(request, is_edit=True), body)


def _with_edit(request: DecisionRequest, body: Reading) -> DecisionRequest:
    """It gets no edit if it will be refused whatever that says. The transaction says why, and records it."""
    caller, fields = request.caller, request.fields
    operation = Operation.objects.filter(id=request.id).first()
    if operation is None or not isinstance(caller.who, Person) or not permissions.may_see(caller, operation):
        return request
    # A form may be posted a second time, which only its edit can tell.
    from_form = caller.via in seen.FORMS and not operation.purged_at
    if operation.version == fields.version and (from_form or not operation.final):
        edit = _draft_edit(operation, operation.current, body, fields)
        if fields.decision == "edit" or drafts.same_payload_and_time(edit, operation.current):
            return replace(request, edit=edit)
        surprises = seen.surprises_in(edit, operation, channel_of(operation).adapter)
        if operation.is_scheduled and body.raw.get("send_at", "") is None:  # some programs send null for "not given"
            surprises.append(TIME_CLEARED)
        return replace(request, edit=edit, surprises=surprises)
    if from_form and _made_next_version(request, operation):
        base = operation.versions.get(number=fields.version)
        return replace(request, edit=_draft_edit(operation, base, body, fields))
    return request


def _draft_edit(operation: Operation, base: Version, body: Reading, fields: DecisionInput) -> Draft:
    channel = channel_of(operation)
    send_at = fields.send_at if schedule.is_given(body.raw) else base.send_at
    if body.raw.get("payload") is None:
        same = drafts.redraft(operation)
        if same is None:
            raise Refusal(409, "no_channel", str(Code.NO_CHANNEL.label), operation)
        return replace(same, send_at=send_at)
    try:
        edited = intake.embedded(body.raw["payload"])
    except ValueError as error:
        raise intake.Invalid([intake.fault(("payload",), str(error))]) from None
    faults = list(intake.unfit(edited, ("payload",)))  # unmasking would hide a key that was given twice
    if faults:
        raise intake.Invalid(faults)
    payload = read_payload(body, channel, masking.unmask(edited, exact.loads(base.payload)))
    return drafts.draft(
        channel, body.raise_if_invalid(payload), operation.agent.name, operation.requested_by, send_at=send_at
    )


def _commit(requests: list[DecisionRequest]) -> list[Answer]:
    return seen.answer_as_before(requests, apply_each(requests, _apply), _is_repeat)


def _apply(contexts: Contexts, request: DecisionRequest) -> Done:
    fields = request.fields
    context = contexts.get(request.caller, request.id, fields.decision)
    change, caller, operation = context.change, context.caller, context.operation
    if permissions.may_see(caller, operation):
        seen.require_same_version(operation, fields)
    allowed = permissions.may_approve if fields.decision in ("approve", "edit", "answer") else permissions.may_stop
    if not allowed(caller, operation, change.now):
        raise context.refuse(fields.decision, f"You may not decide this one. It needs {_needs(operation)}.")
    answering.require_fitting_decision(operation, fields)
    context.shown.update(seen.facts_shown(operation, fields.seen))
    if fields.decision == "revoke":
        _revoke(context, fields.comment)
        return Done(operation)
    change.require_current_config()
    seen.require_same_round(operation, fields.review_round)
    if request.is_edit and request.edit is None:  # it changed between the check and the lock
        raise too_late(operation) if operation.final else answers.stale(operation, fields.version)
    if operation.resend_asked and request.edit is None:
        vote_on_resend(context, fields)
        return Done(operation)
    require_changeable(change, operation, fields.version)
    if fields.decision == "answer":
        answering.answer(context, fields)
    elif fields.decision not in _TURNED_DOWN:
        _edit_and_vote(context, request)
    elif operation.state == State.PENDING:
        facts = context.record(fields.decision, fields.comment)
        review.turn_down(change, operation, _TURNED_DOWN[fields.decision], caller.actor, fields.comment, **facts)
    else:
        raise too_late(operation)
    return Done(operation)


def _needs(operation: Operation) -> str:
    return " and ".join(map(str, policy_of(operation.current).needs))


def _edit_and_vote(context: DecisionContext, request: DecisionRequest) -> None:
    change, caller, operation = context.change, context.caller, context.operation
    fields, edit = request.fields, request.edit
    if edit and drafts.same_payload_and_time(edit, operation.current):
        edit = None
    approving = fields.decision == "approve"
    overlooked = seen.overlooks_request_for_changes(operation, caller, fields.seen)
    if approving and (overlooked or (edit is None and operation.state != State.PENDING)):
        raise too_late(operation)
    if approving or fields.seen:
        seen.require_seen(operation, caller, fields.seen)
    # The editor has not seen a new destination or policy either, so an edit cannot carry them through.
    changed = gate.what_changed(operation)
    if changed:
        gate.reopen(change, operation, changed)
        raise Refusal(409, "stale", f"Nothing was approved. {explain(operation, changed)}", operation)
    before = operation.current
    if edit:
        schedule.require_possible(operation, edit, change.now)
        passed_over = reason(Code.EDITED_OVER_REQUEST, request=answers.request_for_changes(operation))
        operation.edited = True
        drafts.start_version(change, operation, edit, "edited", caller.actor)
        if overlooked:
            operation.set_cause(passed_over)
    if approving and not operation.final:
        obstacles = [
            *request.surprises,
            *_new_totals(before, operation.current),
            *_broken_promises(context, fields.sends),
        ]
        if not obstacles:
            _vote(context, fields.comment)
            return
        if edit is None:
            raise Refusal(409, "stale", UNCHANGED, operation)
        operation.set_cause(reason(Code.EDIT_HELD, warnings=" ".join(obstacles[:MAX_OBSTACLES])))
    _keep_comment(context, fields.comment)


def _new_totals(before: Version, now: Version) -> list[str]:
    """The running totals that an edit has passed, which its editor has not been shown."""
    known = policy_of(before).limits
    return [why for counter, why in policy_of(now).limits.items() if counter not in known]


def _broken_promises(context: DecisionContext, should_send: bool | None) -> list[str]:
    """Why approving the version that stands now would not do what the button said, if it would not."""
    version = context.operation.current
    if not context.may_approve:
        return [f"It now needs {_needs(context.operation)}, so its editor may not approve it."]
    if should_send is None or context.next_vote is None:
        return []
    would_send = quorum.is_met(version, [*context.votes, context.next_vote])
    if would_send == should_send:
        return []
    effect = "have sent it at once" if would_send else "not have sent it"
    return [f"It now needs {_needs(context.operation)}, so this approval would {effect}."]


def _keep_comment(context: DecisionContext, comment: str) -> None:
    """A comment that came with an edit, and that no vote carries."""
    operation = context.operation
    if not comment:
        return
    said = seen.said_last(context.caller, operation, Decision.Kind.COMMENT, comment)
    if said and said.version == operation.version:
        return
    context.note("comment.added", **context.record(Decision.Kind.COMMENT, comment))
    if not operation.decided_by:  # or it would pass for the words of whoever turned it down
        operation.comment = comment


def _vote(context: DecisionContext, comment: str) -> None:
    operation = context.operation
    facts = {} if context.has_voted else context.vote(comment)
    operation.comment = comment or operation.comment
    if context.is_met:
        review.approve(context.change, operation, context.caller.actor, **facts)
    elif facts:
        context.note("operation.voted", **facts)


def _revoke(context: DecisionContext, comment: str) -> None:
    """Allowed under any configuration: it can only keep something from being sent."""
    change, operation = context.change, context.operation
    review.expire_if_overdue(change, operation)
    if operation.final or operation.state == State.CHANGES_REQUESTED or not operation.approvals:
        raise too_late(operation)
    context.note("approval.revoked", **context.record("revoke", comment))
    review.new_review_round(operation)
    if operation.state in CHANGEABLE and not operation.in_doubt:
        gate.reopen(change, operation, reason(Code.REVOKED, by=context.person.email))
        operation.comment = operation.comment or comment
        return
    doubt.block_retries(change, operation, reason(Code.REVOKED_LATE, by=context.person.email), context.caller.actor)
    operation.resend_asked = False
    if operation.state == State.SENDING:
        past = "it is being {sent} at this moment, and may still {arrive}"
    else:
        past = "an earlier attempt may have {arrived}, so it waits for an admin"
    message = f"The approval is revoked, and it will not be tried again automatically. But {past}."
    raise RevokedTooLate(409, "too_late", message.format(**words_for(operation)), operation)


def _made_next_version(request: DecisionRequest, operation: Operation) -> bool:
    return operation.version == request.fields.version + 1 and operation.current.author == request.caller.actor


def _is_repeat(request: DecisionRequest, operation: Operation) -> bool:
    fields = request.fields
    has_this_edit = request.edit is not None and drafts.same_payload_and_time(request.edit, operation.current)
    if request.edit and _made_next_version(request, operation):
        said_then = Decision.objects.filter(operation=operation, version=operation.version, comment=fields.comment)
        return has_this_edit and (not fields.comment or said_then.exists())
    if request.is_edit and not has_this_edit:
        return False
    said = seen.said_last(request.caller, operation, fields.decision, fields.comment)
    if said is None or said.version != fields.version:
        return False
    if fields.decision == "answer":
        return answering.is_repeat(said, operation, fields.answer)
    # Only while it stands: once others have decided the opposite, that is the news.
    if fields.decision == "approve":
        return said.review_round == operation.review_round and operation.state not in _STOPPED
    if operation.version != said.version and operation.approvals:
        return False
    return not operation.resend_asked and operation.state not in _RELEASED
