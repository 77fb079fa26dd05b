"""An admin settles a send that is unknown or has failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from approvals import evidence, permissions
from approvals.actions import repeats
from approvals.actions.answers import (
    Answer,
    Done,
    Refusal,
    answer_of,
    done,
    forbidden,
    in_order,
    require_current_config,
    stale,
    too_late,
)
from approvals.actions.bodies import DecisionInput, Reading, Resolution, ResolutionItem
from approvals.actions.context import DecisionContext, record
from approvals.actions.find import operation_id
from approvals.callers import Caller
from approvals.gate import VOTES_GONE, gate
from approvals.models import Decision, Person
from approvals.policies.results import policy_of
from ledger.models import Operation, with_versions
from ledger.states import State
from ledger.transitions import Change, doubt, review, transact

ADMINS_ONLY = "Only an admin settles a send."
RESEND_NEEDS_QUORUM = "A resend was asked for and waits for approval."


@dataclass(frozen=True)
class _Order:
    caller: Caller
    id: UUID
    fields: Resolution


def resolve(caller: Caller, id: UUID | str, body: Any) -> Operation:
    """`body` has the fields of `bodies.Resolution`. After `resend`, `resend_asked` says that it waits for a quorum."""
    return done(in_order([answer_of(_prepare, caller, body, operation_id(id))], _commit)[0]).operation


def resolve_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    """Each body also has the operation's `id`."""
    return in_order((answer_of(_prepare, caller, body) for body in bodies), _commit)


def _prepare(caller: Caller, raw: Any, id: UUID | None = None) -> _Order:
    body = Reading(raw)
    fields = body.raise_if_invalid(body.envelope(Resolution if id else ResolutionItem))
    return _Order(caller, id or fields.id, fields)  # type: ignore[attr-defined]


def _commit(orders: list[_Order]) -> list[Answer]:
    def apply_all(change: Change) -> list[Answer]:
        context = DecisionContext(change, ((order.caller, order.id) for order in orders))
        return [answer_of(_apply, context, order) for order in orders]

    if not orders:
        return []
    answers: list[Answer] = []
    for order, answer in zip(orders, transact(apply_all), strict=True):
        operation = repeats.refused_form(order.caller, answer)
        if operation and _is_repeat(order, operation):
            answers.append(Done(operation))
        else:
            answers.append(answer)
    return answers


def _is_repeat(order: _Order, operation: Operation) -> bool:
    """Not once a resend has run into trouble again: that is news."""
    said = repeats.said_last(order.caller, operation, order.fields.resolution, order.fields.note)
    if said is None or said.version != operation.version:
        return False
    if said.kind == Decision.Kind.RESEND:
        return operation.state in (State.APPROVED, State.SENDING, State.SENT)
    return operation.attempts == order.fields.attempts


def _seat_admin(context: DecisionContext, asking: Caller, id: UUID, attempted: str) -> tuple[Caller, Person, Operation]:
    caller, person, operation = context.seat(asking, id, attempted)
    if not permissions.may_resolve(caller, operation):
        raise context.refuse(caller, operation, attempted, ADMINS_ONLY)
    require_current_config(context.change, operation)
    return caller, person, operation


def _apply(context: DecisionContext, order: _Order) -> Done:
    change, said, note = context.change, order.fields.resolution, order.fields.note
    caller, person, operation = _seat_admin(context, order.caller, order.id, said)
    review.expire_if_overdue(change, operation)
    if not _can_be_settled(operation, said):
        raise too_late(operation)
    if order.fields.version not in (None, operation.version):
        raise stale(operation, order.fields.version)
    if operation.attempts != order.fields.attempts:
        message = f"Nothing changed: you saw {order.fields.attempts} attempts, but there are now {operation.attempts}."
        raise Refusal(409, "stale", message, operation)
    if said == "resend":
        _resend(context, caller, person, operation, note)
        return Done(operation)
    facts = record(change, person, caller.via, operation, said, note)
    operation.decided_by = caller.actor
    if said == "delivered":
        doubt.confirm(change, operation, {}, caller.actor, shown_by="admin", **facts)
    elif said == "not_delivered":
        doubt.rule_out(change, operation, caller.actor, **facts)
    else:
        doubt.abandon(change, operation, caller.actor, **facts)
    return Done(operation)


def _can_be_settled(operation: Operation, resolution: str) -> bool:
    if resolution == "delivered":
        return evidence.is_needed(operation)
    return operation.state == State.UNKNOWN or (operation.state, resolution) == (State.FAILED, "resend")


def _resend(context: DecisionContext, caller: Caller, person: Person, operation: Operation, note: str) -> None:
    change = context.change
    if operation.resend_asked and _has_asked_to_resend(person, operation, note):
        return
    _require_resendable(change, operation)
    if not operation.in_doubt and (
        why := gate.what_changed(operation) or (not context.is_met(operation) and VOTES_GONE)
    ):
        gate.reopen(change, operation, why)
        raise Refusal(409, "stale", f"It was not resent. {why}", operation)
    facts = record(change, person, caller.via, operation, Decision.Kind.RESEND, note)
    if operation.in_doubt and not operation.resend_asked and policy_of(operation.current).quorum > 1:
        review.new_review_round(operation)  # it may duplicate, so it takes the quorum again
    if not context.is_met(operation):
        operation.resend_asked, operation.retry_blocked = True, operation.retry_blocked or RESEND_NEEDS_QUORUM
        change.note(operation, "resend.requested", caller.actor, **facts)
        if not permissions.may_approve(caller, operation, change.now) or context.has_voted(person, operation):
            return
        _second_resend(context, caller, person, operation, "")
    else:
        doubt.resend(change, operation, caller.actor, **facts)


def _has_asked_to_resend(person: Person, operation: Operation, note: str) -> bool:
    asked = Decision.objects.filter(operation=operation, person=person, kind=Decision.Kind.RESEND, comment=note)
    # The request that began this round was recorded in the one before.
    return asked.filter(review_round__gte=operation.review_round - 1).exists()


def _require_resendable(change: Change, operation: Operation) -> None:
    reason = ""
    if operation.expires_at <= change.now:
        reason = "Its approval has expired. Settle it another way; the agent can then submit it anew."
    elif operation.in_doubt and gate.what_changed(operation):
        reason = "Its channel or policy has changed since the approval. Say `not_delivered` first, if that is so."
    elif operation.state == State.FAILED and (repeat := _repeat_of(operation)):
        reason = f"The later operation {repeat.id} repeats it."
    if reason:
        raise Refusal(409, "not_resendable", f"It was not resent. {reason}", operation)


def _repeat_of(operation: Operation) -> Operation | None:
    """A later operation that names it, or that has its content and may still be sent or has been."""
    same = Operation.objects.filter(versions__content_hash=operation.current.content_hash).defer("reason")
    alive = (other for other in same if other.state not in (State.CANCELLED, State.EXPIRED, State.REJECTED))
    later = (
        o for o in alive if o.id > operation.id and (o.agent_id, o.channel) == (operation.agent_id, operation.channel)
    )
    return Operation.objects.filter(repeat_of=operation).first() or next(later, None)


def vote_on_resend(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, ruling: DecisionInput
) -> None:
    """A decision on an unknown send whose resend waits for its quorum."""
    change = context.change
    # A resend has the version of the first send, so only the count tells a vote on it from a late one on that.
    if ruling.attempts != operation.attempts:
        message = "Nothing changed: it may already have been delivered, and an admin asks to send it again."
        how = f" To decide on that, give `attempts`, which is now {operation.attempts}." * (caller.via == "api")
        raise Refusal(409, "stale", message + how, operation)
    if ruling.decision != "approve":
        facts = record(change, person, caller.via, operation, ruling.decision, ruling.comment)
        change.note(operation, "resend.declined", caller.actor, **facts)
        operation.resend_asked, operation.retry_blocked = False, f"{person.email} declined to resend it."
        review.new_review_round(operation)
    elif not context.has_voted(person, operation):
        _require_resendable(change, operation)
        _second_resend(context, caller, person, operation, ruling.comment)


def _second_resend(
    context: DecisionContext, caller: Caller, person: Person, operation: Operation, comment: str
) -> None:
    facts = context.vote(person, caller.via, operation, comment)
    if context.is_met(operation):
        doubt.resend(context.change, operation, caller.actor, **facts)
    else:
        context.change.note(operation, "operation.voted", caller.actor, **facts)


def dismiss(caller: Caller, id: UUID | str, note: str = "") -> Operation:
    """Stop the reminders about a failure: cancel a failed operation, or acknowledge trouble with a final one."""
    wanted = operation_id(id)

    def apply(change: Change) -> Operation:
        admin, person, operation = _seat_admin(DecisionContext(change, [(caller, wanted)]), caller, wanted, "dismiss")
        if operation.needs_attention_since is None or operation.state == State.UNKNOWN:
            raise too_late(operation)
        facts = record(change, person, admin.via, operation, Decision.Kind.DISMISS, note)
        change.note(operation, "trouble.dismissed", admin.actor, **facts)
        operation.needs_attention_since = None
        if operation.state == State.FAILED:
            review.withdraw(change, operation, admin.actor)
        return operation

    answer = transact(lambda change: answer_of(apply, change))
    if isinstance(answer, Refusal):
        operation = repeats.refused_form(caller, answer)
        if operation and repeats.said_last(caller, operation, Decision.Kind.DISMISS, note):
            return operation
    return done(answer)


def look_up_again(caller: Caller, ids: Iterable[UUID | str]) -> int:
    """Have the worker ask the remote again now. Returns how many of them it can look up."""
    if not caller.is_admin:
        raise forbidden(ADMINS_ONLY)
    wanted = [operation_id(id) for id in ids]

    def apply(change: Change) -> int:
        held = with_versions(list(change.operations(wanted).values()))
        asked = [op for op in held if permissions.may_resolve(caller, op) and evidence.is_worth_looking_up(op)]
        for operation in asked:
            operation.look_up_at, operation.lookups = change.now, 0
            change.note(operation, "lookup.requested", caller.actor)
        return len(asked)

    return transact(apply)
