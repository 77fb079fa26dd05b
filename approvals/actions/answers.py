"""How an action finds its operation and answers, alone or in a set that shares a transaction."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from adapters.base import Unavailable
from approvals import permissions
from approvals.explanations import approvers_of, bounced_in_part, name_of, words_for
from approvals.permissions import Caller
from content import intake, masking
from ledger.models import Agent, Operation, with_versions
from ledger.states import State
from ledger.transitions import Change, transact

Item = TypeVar("Item")
T = TypeVar("T")
M = TypeVar("M", bound=intake.Loose)


@dataclass(frozen=True)
class Done:
    operation: Operation
    created: bool = False


class Refusal(Exception):
    """`status` is the HTTP status that it amounts to; `message` is for a person or a model."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        operation: Operation | None = None,
        *,
        faults: Sequence[intake.Fault] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.operation, self.faults, self.retry_after = operation, faults, retry_after


class RevokedTooLate(Refusal):
    """The approval is revoked and no further attempt will start, but one has been made already."""


Answer = Done | Refusal


def invalid(faults: Sequence[intake.Fault]) -> Refusal:
    listed = "; ".join(map(str, faults[:10])) + ("; and more" if len(faults) > 10 else "")
    return Refusal(422, "invalid", f"Nothing was stored. {listed}", faults=faults)


def forbidden(message: str) -> Refusal:
    return Refusal(403, "forbidden", message)


def not_found() -> Refusal:
    return Refusal(404, "not_found", "There is no such operation, or it is not yours to see.")


def stale(operation: Operation, seen: int) -> Refusal:
    message = (
        f"Nothing changed: you saw version {seen}, but it is now at version {operation.version}. Look at that one."
    )
    return Refusal(409, "stale", message, operation)


def request_for_changes(operation: Operation) -> str:
    asked = f"{name_of(operation.decided_by)} has asked for changes"
    if operation.comment:
        return f"{asked} (“{masking.mask(operation.comment)}”)"
    return asked


def too_late(operation: Operation) -> Refusal:
    words = words_for(operation)
    approvers = ", ".join(approvers_of(operation))
    approved = approvers and f"was approved by {approvers} and "
    decider = name_of(operation.decided_by)
    states: dict[str, str] = {
        State.PENDING: "it has not been approved",
        State.CHANGES_REQUESTED: request_for_changes(operation),
        State.APPROVED: f"it has already been approved by {approvers}",
        State.SENDING: f"it {approved}is being {words['sent']}",
        State.SENT: f"it {approved}has been {words['sent']}",
        State.FAILED: "it was approved, and its delivery failed",
        State.UNKNOWN: f"it may already have been {words['delivered']}, and waits for an admin",
        State.REJECTED: f"it was rejected by {decider}",
        State.CANCELLED: f"it was cancelled by {decider}",
        State.EXPIRED: "it has expired",
        State.ABANDONED: "an admin has closed it",
        State.ANSWERED: f"it has already been answered by {decider}",
    }
    why = states[operation.state]
    if operation.state == State.PENDING and operation.answer and operation.approvals:
        why = f"{', '.join(operation.approvals)} has answered meanwhile"
    if operation.ran_with_error:
        why = f"it {approved}ran, with an error"
    elif operation.failed_after_sending and not bounced_in_part(operation):
        why = "the provider took it, and later reported that it failed"
    if operation.in_doubt and operation.state == State.APPROVED:
        why += f", and an earlier attempt may have {words['arrived']}"
    if operation.retry_blocked and not operation.final:
        why += ". It will not be tried again automatically"
    return Refusal(409, "too_late", f"That cannot be done now: {why}.", operation)


def unavailable(error: Unavailable) -> Refusal:
    return Refusal(503, "channel_unavailable", f"Nothing was stored; try again later. {error}", retry_after=5)


def answer_of(action: Callable[..., T], *arguments: Any) -> T | Refusal:
    """A refusal is an answer, not a reason to roll back: what was recorded on the way to it stays."""
    try:
        return action(*arguments)
    except intake.Invalid as error:
        return invalid(error.faults)
    except Unavailable as error:
        return unavailable(error)
    except Refusal as refusal:
        return refusal.with_traceback(None)


def parsed(model: type[M], value: Any) -> M:
    return done(answer_of(intake.parse, model, value))


def in_transaction(action: Callable[[Change], T]) -> T:
    """A refusal is raised only after the commit."""
    return done(transact(lambda change: answer_of(action, change)))


def in_order(prepared: Iterable[Item | Refusal], commit: Callable[[list[Item]], list[Answer]]) -> list[Answer]:
    """Commit the items that passed their checks, and answer for all in the order given."""
    items = list(prepared)
    passed = [item for item in items if not isinstance(item, Refusal)]
    answers = iter(commit(passed) if passed else ())
    return [item if isinstance(item, Refusal) else next(answers) for item in items]


def done(answer: T | Refusal) -> T:
    if isinstance(answer, Refusal):
        raise answer
    return answer


def operation_id(text: object) -> UUID:
    try:
        return UUID(str(text).strip())
    except ValueError:
        raise not_found() from None


def find(caller: Caller, id: UUID | str) -> Operation:
    """The operation with its current version, if the caller may see it."""
    found = Operation.objects.load(id=[operation_id(id)])
    if not found or not permissions.may_see(caller, found[0]):
        raise not_found()
    return with_versions(found)[0]


def agent_of(caller: Caller) -> Agent:
    if not isinstance(caller.who, Agent):
        raise forbidden("This takes an agent's token, not a person's.")
    return caller.who
