"""An agent changes or withdraws what it proposed."""

from typing import Any
from uuid import UUID

from approvals import drafts
from approvals.actions import schedule
from approvals.actions.answers import (
    Refusal,
    agent_of,
    answer_of,
    done,
    find,
    in_transaction,
    stale,
    too_late,
)
from approvals.actions.bodies import Revision
from approvals.actions.submit import Twins, freeze_sources, lock_agents, read_payload
from approvals.config import config
from approvals.permissions import Caller
from content.intake import Reading
from ledger.config import Channel
from ledger.models import Operation
from ledger.reasons import Code
from ledger.states import CHANGEABLE, State
from ledger.transitions import Change, review, transact
from ledger.transitions.review import Draft


def channel_of(operation: Operation) -> Channel:
    if channel := config().routes.get(operation.channel):
        return channel
    raise Refusal(409, "no_channel", str(Code.NO_CHANNEL.label), operation)


def require_changeable(change: Change, operation: Operation, seen: int) -> None:
    review.expire_if_overdue(change, operation)
    if operation.version != seen:
        raise stale(operation, seen)
    if operation.state not in CHANGEABLE or operation.in_doubt:
        raise too_late(operation)


def revise(caller: Caller, id: UUID | str, raw: Any, *, warnings: list[str] | None = None) -> Operation:
    """`warnings` replaces the operation's own. Only workflows pass it: an agent cannot take a warning back."""
    agent, seen = agent_of(caller), find(caller, id)
    fields, draft = done(answer_of(_prepare, seen, agent.name, raw))

    def apply(change: Change) -> Operation:
        lock_agents([agent.pk])
        operation = change.operation(seen.id)
        require_changeable(change, operation, fields.version)
        if operation.version != seen.version:  # the draft may have the time of the one before
            raise stale(operation, seen.version)
        sources = None if fields.sources is None else freeze_sources(fields.sources)
        if not _changes_anything(operation, draft, sources) and warnings in (None, operation.warnings):
            return operation
        schedule.require_possible(operation, draft, change.now)
        if draft.content_hash != operation.current.content_hash:
            Twins(change, [draft.content_hash], [operation.run]).check(draft.content_hash, operation)
        operation.edited = False
        if warnings is not None:
            operation.warnings = warnings
        drafts.start_version(change, operation, draft, "revised", caller.actor, by_agent=True, sources=sources)
        return operation

    return in_transaction(apply)


def _prepare(operation: Operation, agent: str, raw: Any) -> tuple[Revision, Draft]:
    body = Reading(raw)
    channel = channel_of(operation)
    fields = body.envelope(Revision)
    payload = None
    if "payload" in body.raw:
        payload = read_payload(body, channel, body.raw["payload"])
    revision = body.raise_if_invalid(fields)
    send_at = revision.send_at if schedule.is_given(body.raw) else operation.send_at
    draft = drafts.draft(channel, body.raise_if_invalid(payload), agent, operation.requested_by, send_at=send_at)
    return revision, draft


def _changes_anything(operation: Operation, draft: Draft, sources: str | None) -> bool:
    """After a failure or a request for changes, even the same content asks for a new review."""
    if operation.state in (State.FAILED, State.CHANGES_REQUESTED):
        return True
    version = operation.current
    same_material = draft.precondition == version.precondition and sources in (None, version.sources)
    return not (same_material and drafts.same_payload_and_time(draft, version))


def cancel(caller: Caller, id: UUID | str) -> Operation:
    agent_of(caller)
    seen = find(caller, id)

    def apply(change: Change) -> Operation | Refusal:
        operation = change.operation(seen.id)
        withdrawn = operation.state == State.CANCELLED or review.withdraw(change, operation, caller.actor)
        return operation if withdrawn else too_late(operation)

    return done(transact(apply))
