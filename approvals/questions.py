"""Operations that ask a person something. One ends `answered`, which is no approval: nothing is sent or claimed."""

from collections.abc import Sequence
from typing import Any

from adapters import exact
from adapters.question.adapter import Question
from adapters.question.form import Form
from content import intake, masking
from ledger.models import Operation, Version
from ledger.states import State


def refuse_to_chain(operation: Operation, earlier: Operation) -> None:
    """For `after`. Any answer would release what follows, even a no."""
    if earlier.is_question:
        intake.raise_faults([(("after",), "is a question, whose answer releases nothing; wait for it, then submit")])
    if operation.is_question:
        intake.raise_faults([(("after",), "does not apply to a question, which is asked at once")])


def form_of(version: Version) -> Form | None:
    """None once it is purged, or if it was submitted while its channel was of another kind."""
    if not version.payload or exact.loads(version.destination).get("adapter") != "question":
        return None
    return Question.model_validate(exact.loads(version.payload)).form()


def answer_to(operation: Operation) -> Any:
    """None until it is answered by all who must, and again once it is purged."""
    if operation.state != State.ANSWERED or not operation.answer:
        return None
    return exact.loads(operation.answer)


def answer_lines(version: Version, answer: str | None) -> list[str]:
    """A stored answer to that version in words, masked."""
    form = form_of(version) if answer else None
    if form is None or not answer:
        return []
    lines = []
    for input, value in form.parts(exact.loads(answer)):
        if value is not None:
            text = masking.mask_value(input.spelled(value), input.name)
            lines.append(text if form.is_one_value else f"{masking.mask(input.label)}: {text}")
    return lines or ["Everything was left empty."]


def errors_by_input(form: Form, faults: Sequence[intake.Fault]) -> dict[int, str]:
    """A sentence for the position of each input that is at fault."""
    messages = {fault.path: fault.message for fault in faults}
    paths = [intake.fault(form.path_of(input), "").path for input in form.inputs]
    return {n: masking.mask(f"This {messages[path]}.") for n, path in enumerate(paths) if path in messages}


def sentences_for(operation: Operation, decider: str, answerers: str) -> list[str] | None:
    """What its agent is told of a question, where that differs from what is said of any operation."""
    comment = operation.comment and f"Their comment: {operation.comment}"
    if operation.state == State.PENDING:
        return ["Pending: it waits for a person's answer. Do not guess it or ask again; check it later by its id."]
    if operation.state == State.ANSWERED:
        where = "The answer has been purged." if operation.purged_at else "The answer is in `answer`."
        return [f"Answered by {answerers}.", where, "It approves no action.", comment]
    if operation.state == State.REJECTED and operation.decided_by.startswith("person:"):
        return [f"Not answered: {decider} declined. This is final: do not ask it again.", comment]
    return None
