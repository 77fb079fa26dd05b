"""From submission to a decision."""

from dataclasses import dataclass
from datetime import timedelta

from ledger import seals
from ledger.models import Operation, Version
from ledger.models.operations import new_id
from ledger.reasons import Code, reason
from ledger.states import CHANGEABLE, State
from ledger.transitions import doubt
from ledger.transitions.change import SYSTEM, Change, IllegalMove


@dataclass(frozen=True)
class Draft:
    """A validated payload and how it is to be reviewed, ready to become a version."""

    payload: str
    content_hash: str
    precondition: str
    destination: str
    summary: str
    recipients: str
    terms: str
    audience: str
    lifetime: float


def submit(change: Change, operation: Operation, draft: Draft, actor: str, sources: str = "") -> None:
    operation.state = State.PENDING.value
    operation.created_at = operation.updated_at = change.now
    operation.restored_at = change.control.restored_at  # its agent may have proposed it after the backup already
    change.add(operation)
    _add_version(change, operation, draft, actor, by_agent=True, sources=sources)
    change.note(
        operation, "operation.submitted", actor, channel=operation.channel, **seals.of_version(operation.current)
    )


def reopen(
    change: Change,
    operation: Operation,
    draft: Draft,
    kind: str,
    actor: str,
    *,
    by_agent: bool = False,
    sources: str | None = None,
) -> None:
    """Start a new version with no votes. `kind` says why: revised, edited, revoked, reopened."""
    if operation.in_doubt:
        raise IllegalMove("an operation in doubt gets no new version")
    if sources is None:
        sources = operation.current.sources
    _add_version(change, operation, draft, actor, by_agent=by_agent, sources=sources)
    operation.decided_by = operation.comment = operation.verdict = ""
    operation.set_cause(None)
    operation.look_up_at = None  # nothing has left under the new request id
    doubt.grant_fresh_limits(operation)
    change.move(operation, State.PENDING, f"operation.{kind}", actor, **seals.of_version(operation.current))


def _add_version(
    change: Change, operation: Operation, draft: Draft, actor: str, *, by_agent: bool, sources: str
) -> None:
    version = Version(
        operation_id=operation.id,
        number=operation.version + 1,
        content_hash=draft.content_hash,
        author=actor,
        by_agent=by_agent,
        created_at=change.now,
        destination=draft.destination,
        terms=draft.terms,
        precondition=draft.precondition,
        sources=sources,
        payload=draft.payload,
    )
    operation.digest = version.digest = seals.content_digest(version)
    change.add(version)
    operation.current = version
    operation.version = version.number
    operation.approved_version = None
    operation.summary, operation.recipients, operation.audience = draft.summary, draft.recipients, draft.audience
    lifetime = min(draft.lifetime, operation.expires_in or draft.lifetime)
    operation.expires_at = operation.created_at + timedelta(seconds=lifetime)
    operation.route = operation.channel
    operation.request_id = str(new_id())
    new_review_round(operation)


def new_review_round(operation: Operation) -> None:
    """Void the votes cast so far."""
    operation.review_round += 1
    operation.approvals = []


def approve(change: Change, operation: Operation, actor: str, **facts: object) -> None:
    operation.approved_version = operation.version
    operation.set_cause(None)
    change.move(operation, State.APPROVED, "operation.approved", actor, **facts)


def turn_down(
    change: Change, operation: Operation, target: State, actor: str, comment: str, /, **facts: object
) -> None:
    """Reject it, or send it back for changes."""
    operation.decided_by, operation.comment = actor, comment
    change.move(operation, target, f"operation.{target}", actor, **facts)


def withdraw(change: Change, operation: Operation, actor: str) -> bool:
    """Cancel it. If that comes too late, say so and still keep it from being tried again."""
    if operation.state in CHANGEABLE and not operation.in_doubt:
        operation.decided_by = actor
        change.move(operation, State.CANCELLED, "operation.cancelled", actor)
        return True
    doubt.block_retries(change, operation, reason(Code.CANCELLED_LATE), actor)
    return False


def expire_if_overdue(change: Change, operation: Operation) -> bool:
    if operation.state not in CHANGEABLE or operation.expires_at > change.now:
        return False
    if operation.in_doubt:
        doubt.block_retries(change, operation, reason(Code.EXPIRED), SYSTEM)
    else:
        change.move(operation, State.EXPIRED, "operation.expired", SYSTEM)
    return True
