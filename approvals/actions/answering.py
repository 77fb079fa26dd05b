"""A person answers a question. `decide` has checked who they are, and that it is still the version that they saw."""

from typing import Any

from adapters import exact
from approvals import questions
from approvals.actions import seen
from approvals.actions.answers import Refusal, too_late
from approvals.actions.bodies import DecisionInput
from approvals.actions.context import DecisionContext
from approvals.explanations import explain
from approvals.gate import gate
from approvals.models import Decision
from content import intake
from ledger import seals
from ledger.models import Operation
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import review

NOT_APPROVED = "This is a question, so it is answered, not approved or edited."


def require_fitting_decision(operation: Operation, fields: DecisionInput) -> None:
    if fields.answer is not None and fields.decision != "answer":
        intake.raise_faults([(("answer",), "goes only with the decision `answer`")])
    if fields.decision == "answer" and not operation.is_question:
        intake.raise_faults([(("decision",), "cannot be `answer`: this is no question")])
    if fields.decision in ("approve", "edit") and operation.is_question:
        raise Refusal(
            422, "invalid", f"Nothing changed. {NOT_APPROVED}", faults=[intake.fault(("decision",), NOT_APPROVED)]
        )


def answer(context: DecisionContext, fields: DecisionInput) -> None:
    """Where a policy asks for several people, all must give the same answer. Another one starts the count again."""
    change, operation = context.change, context.operation
    text = exact.dumps(_checked(context, fields)).decode()
    if operation.answer is not None and not is_same(operation.answer, text):
        review.new_review_round(operation)
    facts: dict[str, Any] = {}
    if not context.has_voted:
        operation.answer = text
        facts = context.vote(fields.comment, text)
    operation.comment = fields.comment or operation.comment
    if context.is_met:
        review.close_answered(change, operation, context.caller.actor, **facts)
    elif facts:
        context.note("operation.voted", **facts)


def _checked(context: DecisionContext, fields: DecisionInput) -> Any:
    """No gate comes after an answer, so its checks are made here."""
    change, operation = context.change, context.operation
    if operation.state != State.PENDING:
        raise too_late(operation)
    if not change.is_intact(operation) or seals.content_digest(operation.current) != operation.digest:
        raise Refusal(409, "altered", explain(operation, reason(Code.SEAL_BROKEN)), operation)
    changed = gate.what_changed(operation)
    form = questions.form_of(operation.current)
    if changed or form is None:
        gate.reopen(change, operation, changed or reason(Code.NO_CHANNEL))
        raise Refusal(409, "stale", f"Nothing was answered. {explain(operation, changed)}", operation)
    if fields.seen:
        seen.require_seen(operation, context.caller, fields.seen)
    return form.checked(fields.answer)


def is_same(first: str, second: str) -> bool:
    return exact.content_hash(first) == exact.content_hash(second)


def is_repeat(said: Decision, operation: Operation, given: Any) -> bool:
    """Whether this answer is the one that the person gave last, and that still stands."""
    form = questions.form_of(operation.current)
    stands = operation.state in (State.PENDING, State.ANSWERED) and said.review_round == operation.review_round
    if form is None or not stands or not said.answer:
        return False
    try:
        return is_same(said.answer, exact.dumps(form.checked(given)).decode())
    except intake.Invalid:
        return False
