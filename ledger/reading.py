"""Quick reads that the transitions and the API share."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from ledger import rows
from ledger.config import config
from ledger.models import Attempt, Control, Operation, Version


def control() -> Control:
    return rows.select(Control, "")[0]


def is_outdated(state: Control) -> bool:
    """Whether a process with another configuration has started since this one."""
    return state.config_digest not in ("", config().digest)


def operations(ids: Iterable[UUID]) -> list[Operation]:
    return rows.select(Operation, "WHERE t.id IN %s", list(ids))


def with_versions(found: Sequence[Operation]) -> Sequence[Operation]:
    """Load `current` for all of them with one query."""
    if missing := {operation.id: operation for operation in found if "current" not in operation.__dict__}:
        numbers = list({operation.version for operation in missing.values()})
        for version in rows.select(Version, "WHERE t.operation_id IN %s AND t.number IN %s", list(missing), numbers):
            if missing[version.operation_id].version == version.number:
                missing[version.operation_id].current = version
    return found


def doubtful_attempts(operation: Operation) -> list[Attempt]:
    """The attempts under its present request id that may have taken effect."""
    clause = "WHERE t.operation_id = %s AND t.request_id = %s ORDER BY t.number"
    return [attempt for attempt in rows.select(Attempt, clause, operation.id, operation.request_id) if attempt.doubtful]
