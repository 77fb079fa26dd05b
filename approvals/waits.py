"""Why an approved operation has not left yet."""

from dataclasses import dataclass
from datetime import datetime

from ledger.models import Operation
from ledger.states import State


@dataclass(frozen=True)
class Wait:
    code: str
    text: str  # a sentence, which may quote the remote
    until: datetime | None = None  # the earliest time of its next attempt, if that is known


def why_waiting(operation: Operation) -> Wait | None:
    if operation.state == State.APPROVED and operation.attempts_used:
        return Wait("retry", operation.detail, operation.due_at)
    return None
