"""An admin settles a send that is unknown or has failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from approvals import evidence, permissions
from approvals.actions import answers, seen
from approvals.actions.answers import Answer, Done, Refusal, answer_of
from approvals.actions.bodies import DecisionInput, Resolution, ResolutionItem, Shown
from approvals.actions.context import Contexts, DecisionContext, apply_each, context_for
from approvals.explanations import explain
from approvals.gate import gate
from approvals.models import Decision
from approvals.permissions import Caller
from approvals.policies.rules import policy_of
from content.intake import Reading
from ledger.models import Operation, with_versions
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, doubt, review, transact

ADMINS_ONLY = "Only an admin settles a send."


@dataclass(frozen=True)
class ResolutionRequest:
    caller: Caller
    id: UUID
    fields: Resolution


def resolve(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """`body` has the fields of `bodies.Resolution`. After `resend`, `resend_asked` says that it waits for a quorum."""
    [answer] = answers.in_order([answer_of(_prepare, caller, body, answers.operation_id(id))], _commit)
    return answers.done(answer).operation


def resolve_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    """Each body also has the operation's `id`."""
    return answers.in_order((answer_of(_prepare, caller, body) for body in bodies), _commit)


def _prepare(caller: Caller, raw: Any, id: UUID | None = None) -> ResolutionRequest:
    if id:
        return ResolutionRequest(caller, id, Reading(raw).parse(Resolution))
    item = Reading(raw).parse(ResolutionItem)
    return ResolutionRequest(caller, item.id, item)


def _commit(requests: list[ResolutionRequest]) -> list[Answer]:
    return seen.answer_as_before(requests, apply_each(requests, _apply), _is_repeat)


def _is_repeat(request: ResolutionRequest, operation: Operation) -> bool:
    """Not once a resend has run into trouble again: that is news."""
    said = seen.said_last(request.caller, operation, request.fields.resolution, request.fields.note)
    if said is None or said.version != operation.version:
        return False
    if said.kind == Decision.Kind.RESEND:
        return operation.state in (State.APPROVED, State.SENDING, State.SENT)
    return operation.attempts == request.fields.attempts


def _require_admin(context: DecisionContext, attempted: str) -> None:
    if not permissions.may_resolve(context.caller, context.operation):
        raise context.refuse(attempted, ADMINS_ONLY)
    context.change.require_current_config()


def _apply(contexts: Contexts, request: ResolutionRequest) -> Done:
    fields = request.fields
    context = contexts.get(request.caller, request.id, fields.resolution)
    change, actor, operation = context.change, context.caller.actor, context.operation
    _require_admin(context, fields.resolution)
    review.expire_if_overdue(change, operation)
    if not _can_be_settled(operation, fields.resolution):
        raise answers.too_late(operation)
    seen.require_same_version(operation, fields)
    seen.require_same_attempts(operation, fields)
    context.shown.update(seen.facts_shown(operation, fields.seen))
    if fields.resolution == "resend":
        _resend(context, fields)
        return Done(operation)
    facts = context.record(fields.resolution, fields.note)
    operation.decided_by = actor
    if fields.resolution == "delivered":
        doubt.confirm(change, operation, {}, actor, shown_by="admin", **facts)
    elif fields.resolution == "not_delivered":
        doubt.rule_out(change, operation, actor, **facts)
    else:
        doubt.abandon(change, operation, actor, **facts)
    return Done(operation)


def _can_be_settled(operation: Operation, resolution: str) -> bool:
    if resolution == "delivered":
        return evidence.is_needed(operation)
    return operation.state == State.UNKNOWN or (operation.state, resolution) == (State.FAILED, "resend")


def _resend(context: DecisionContext, fields: Resolution) -> None:
    change, operation = context.change, context.operation
    if operation.resend_asked and _has_asked_to_resend(context, fields.note):
        return
    seen.require_seen(operation, context.caller, fields.seen)
    _require_resendable(change, operation)
    if not operation.in_doubt:
        _require_valid_approval(context)
    facts = context.record(Decision.Kind.RESEND, fields.note)
    if operation.in_doubt and not operation.resend_asked and policy_of(operation.current).quorum > 1:
        review.new_review_round(operation)  # it may duplicate, so it takes the quorum again
    if context.is_met:
        doubt.resend(change, operation, context.caller.actor, **facts)
        return
    operation.resend_asked = True
    operation.retry_blocked = operation.retry_blocked or reason(Code.RESEND_ASKED)
    context.note("resend.requested", **facts)
    if context.may_approve and context.next_vote:
        _approve_resend(context, "")


def _has_asked_to_resend(context: DecisionContext, note: str) -> bool:
    operation = context.operation
    asked = Decision.objects.filter(operation=operation, person=context.person, kind=Decision.Kind.RESEND, comment=note)
    # The request that began this round was recorded in the one before.
    return asked.filter(review_round__gte=operation.review_round - 1).exists()


def _require_valid_approval(context: DecisionContext) -> None:
    operation = context.operation
    why = gate.what_changed(operation)
    if not why and not context.is_met:
        why = reason(Code.VOTES_GONE)
    if why:
        gate.reopen(context.change, operation, why)
        raise Refusal(409, "stale", f"It was not resent. {explain(operation, why)}", operation)


def _require_resendable(change: Change, operation: Operation) -> None:
    if operation.expires_at <= change.now:
        why = "Its approval has expired. Settle it another way; the agent can then submit it anew."
    elif operation.in_doubt and gate.what_changed(operation):
        why = "Its channel or policy has changed since the approval. Say `not_delivered` first, if that is so."
    elif operation.state == State.FAILED and (repeat := _repeat_of(operation)):
        why = f"The later operation {repeat} repeats it."
    else:
        return
    raise Refusal(409, "not_resendable", f"It was not resent. {why}", operation)


def _repeat_of(operation: Operation) -> UUID | None:
    """A later operation that names it, or that has its content and may still be sent or has been."""
    for other in Operation.objects.filter(repeat_of=operation):
        return other.id
    # Filtered here, so that the database stays on the index of contents.
    for other in Operation.objects.filter(versions__content_hash=operation.current.content_hash):
        is_later = other.id > operation.id and (other.agent_id, other.channel) == (
            operation.agent_id,
            operation.channel,
        )
        if is_later and other.state not in (State.CANCELLED, State.EXPIRED, State.REJECTED):
            return other.id
    return None


def vote_on_resend(context: DecisionContext, fields: DecisionInput) -> None:
    """A decision on an unknown send whose resend waits for its quorum."""
    operation = context.operation
    # A resend has the version of the first send, so only the count tells a vote on it from a late one on that.
    if fields.attempts != operation.attempts:
        message = "Nothing changed: it may already have been delivered, and an admin asks to send it again."
        if context.caller.via == "api":
            message += f" To decide on that, give `attempts`, which is now {operation.attempts}."
        raise Refusal(409, "stale", message, operation)
    if fields.decision != "approve":
        context.note("resend.declined", **context.record(fields.decision, fields.comment))
        operation.resend_asked = False
        operation.retry_blocked = reason(Code.RESEND_DECLINED, by=context.person.email)
        review.new_review_round(operation)
    elif not context.has_voted:
        seen.require_seen(operation, context.caller, fields.seen)
        _require_resendable(context.change, operation)
        _approve_resend(context, fields.comment)


def _approve_resend(context: DecisionContext, comment: str) -> None:
    facts = context.vote(comment)
    if context.is_met:
        doubt.resend(context.change, context.operation, context.caller.actor, **facts)
    else:
        context.note("operation.voted", **facts)


def dismiss(caller: Caller, id: UUID | str, note: str = "", shown: Any = None) -> Operation:
    """Stop the reminders about a failure: cancel a failed operation, or acknowledge trouble with a final one.

    `shown` has the fields of `bodies.Shown`.
    """
    wanted = answers.operation_id(id)

    def apply(change: Change) -> Done:
        fields = Reading(shown or {}).parse(Shown)
        context = context_for(change, caller, wanted, "dismiss")
        operation = context.operation
        _require_admin(context, "dismiss")
        seen.require_same_version(operation, fields)
        seen.require_same_attempts(operation, fields)
        if operation.needs_attention_since is None or operation.state == State.UNKNOWN:
            raise answers.too_late(operation)
        context.note("trouble.dismissed", **context.record(Decision.Kind.DISMISS, note))
        operation.needs_attention_since = None
        if operation.state == State.FAILED:
            review.withdraw(change, operation, caller.actor)
        return Done(operation)

    answer = transact(lambda change: answer_of(apply, change))
    operation = seen.refused_form(caller, answer)
    if operation and seen.said_last(caller, operation, Decision.Kind.DISMISS, note):
        return operation
    return answers.done(answer).operation


def look_up_again(caller: Caller, ids: Iterable[UUID | str]) -> int:
    """Have the worker ask the remote again now. Returns how many of them it can look up."""
    if not caller.is_admin:
        raise answers.forbidden(ADMINS_ONLY)
    wanted = [answers.operation_id(id) for id in ids]

    def apply(change: Change) -> int:
        locked = with_versions(change.operations(wanted).values())
        asked = [op for op in locked if permissions.may_resolve(caller, op) and evidence.is_worth_looking_up(op)]
        for operation in asked:
            operation.look_up_at = change.now
            operation.lookups = 0
            change.note(operation, "lookup.requested", caller.actor)
        return len(asked)

    return transact(apply)
