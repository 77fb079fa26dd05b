"""From submission to a decision."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from ledger import seals
from ledger.config import config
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
    stated_lifetime: float | None = None  # if a policy gives one; it counts from the submission
    send_at: datetime | None = None


def submit(change: Change, operation: Operation, draft: Draft, actor: str, sources: str = "") -> None:
    operation.state = State.PENDING.value
    operation.created_at = operation.updated_at = change.now
    operation.restored_at = change.control.restored_at  # its agent may have proposed it after the backup already
    change.add(operation)
    if operation.after_id:
        earlier = change.operation(operation.after_id)  # locked, so that it cannot end without seeing this one
        if not earlier.final:
            operation.waits_for, earlier.has_followers = earlier.id, True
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
    _add_version(change, operation, draft, actor, by_agent=by_agent, sources=sources)
    operation.decided_by = operation.comment = operation.verdict = ""
    operation.set_cause(None)
    operation.look_up_at = None  # nothing has left under the new request id
    doubt.grant_fresh_limits(operation)
    change.move(operation, State.PENDING, f"operation.{kind}", actor, **seals.of_version(operation.current))


def _add_version(
    change: Change, operation: Operation, draft: Draft, actor: str, *, by_agent: bool, sources: str | None
) -> None:
    """Without `sources`, it keeps those of the version before."""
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
        send_at=draft.send_at,
        payload=draft.payload,
    )
    if operation.version and sources in (None, operation.current.sources):
        _share_sources(version, operation.current)
    else:
        version.own_sources = sources or ""
    operation.weight = version.weight()
    operation.expires_at = expiry(operation, draft, change.now)
    operation.send_at = draft.send_at
    operation.undo_until = operation.late_at = None
    operation.digest = version.digest = seals.content_digest(version)
    change.add(version)
    operation.current = version
    operation.version = version.number
    operation.approved_version = operation.decided_for = None
    operation.summary, operation.recipients, operation.audience = draft.summary, draft.recipients, draft.audience
    operation.route = operation.channel
    operation.request_id = str(new_id())
    new_review_round(operation)


def _share_sources(version: Version, earlier: Version) -> None:
    if earlier.sources:
        holder = earlier if earlier.own_sources else earlier.sources_holder
        version.sources_of, version.shared_with = holder.number, holder


def stated_expiry(operation: Operation, draft: Draft, now: datetime) -> datetime | None:
    """By the agent's `expires_in` or a policy's."""
    stated = [seconds for seconds in (operation.expires_in, draft.stated_lifetime) if seconds]
    if not stated:
        return None
    return (operation.created_at or now) + timedelta(seconds=min(stated))


def expiry(operation: Operation, draft: Draft, now: datetime) -> datetime:
    """When it expires, with `draft` as its next version."""
    submitted = operation.created_at or now
    start = max(submitted, draft.send_at or _time_cleared_at(operation, now) or submitted)
    usual = start + timedelta(seconds=draft.lifetime)
    return min(usual, stated_expiry(operation, draft, now) or usual)


def _time_cleared_at(operation: Operation, now: datetime) -> datetime | None:
    """One that has waited weeks for its time must not expire by losing it."""
    if operation.send_at:
        return now
    if operation.version < 2:
        return None
    history = operation.versions.order_by("-number").values_list("send_at", "created_at")
    for (_, made_at), (earlier_time, _) in pairwise(history):
        if earlier_time:
            return made_at
    return None


def new_review_round(operation: Operation) -> None:
    """Void the votes cast so far."""
    operation.review_round += 1
    operation.approvals = []
    operation.answer = None


def approve(change: Change, operation: Operation, actor: str, **facts: object) -> None:
    operation.approved_version = operation.version
    operation.set_cause(None)
    channel = config().channels.get(operation.channel)
    if channel and channel.undo:
        operation.undo_until = change.later(channel.undo)
    doubt.start_grace(change, operation)
    change.move(operation, State.APPROVED, "operation.approved", actor, **facts)


def close_answered(change: Change, operation: Operation, actor: str, **facts: object) -> None:
    """It never has an `approved_version`, so nothing can claim it."""
    operation.decided_by = actor
    operation.set_cause(None)
    change.move(operation, State.ANSWERED, "operation.answered", actor, **facts)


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
