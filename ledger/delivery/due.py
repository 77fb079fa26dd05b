"""Finds what is due, without taking a lock: channels with work to do, and operations whose time has run out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID

from ledger.calls import health
from ledger.config import Channel, config, take_up
from ledger.delivery import claims, rate, results
from ledger.delivery.claims import Gate
from ledger.models import Control, Operation, Upstream
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, review, sending
from ledger.transitions.change import SYSTEM

AT_ONCE = 200


@dataclass
class Survey:
    """Names of channels."""

    sendable: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)  # with a send to look up
    unconfirmed: dict[str, bool] = field(default_factory=dict)  # with a send to follow up, and whether it is busy


def survey() -> Survey:
    found = Survey()
    [control] = Control.objects.load(id=[1])
    if control.revision != config().revision:
        take_up()
    now = datetime.now(UTC)
    upstreams = {upstream.name: upstream for upstream in Upstream.objects.load(name=config().routes)}
    for load in Operation.objects.workloads(now):
        if load.route not in upstreams or load.route in config().unusable_channels:
            continue
        channel, upstream = config().routes[load.route], upstreams[load.route]
        if load.look_up_due:
            found.doubtful.add(load.route)
        may_send = load.send_due and not (control.paused or upstream.paused or channel.adapter.performed_by_agent)
        taken = load.in_flight if load.retry_due else load.slots
        if may_send and _has_room(channel, upstream, taken, now, retry_due=load.retry_due):
            found.sendable.add(load.route)
        if load.follow_up_due and not upstream.on_hold(now):
            found.unconfirmed[load.route] = bool(may_send or load.in_flight)
    return found


def _has_room(channel: Channel, upstream: Upstream, taken: int, now: datetime, *, retry_due: bool) -> bool:
    if upstream.out_of_service_until(now):
        return bool(channel.config.fallback)
    if upstream.on_hold(now):
        return False
    if channel.config.rate and rate.turn(channel, now) > now:
        return retry_due  # which the claim puts off, with its deadline
    if upstream.open_until is not None:  # a trial, or finding that the last one was lost
        return True
    return taken < health.allowed_at_once(upstream, channel.config.concurrency, now)


def renew(change: Change, held: Sequence[claims.Claim]) -> None:
    operations = change.operations(claim.operation.id for claim in held)
    for claim in held:
        operation = operations.get(claim.operation.id)
        if operation and sending.is_in_flight(operation, claim.attempt):
            operation.lease_until = sending.lease_end(change, claim.attempt, claim.channel)


def overdue() -> dict[UUID, str]:
    """Operations whose time may be up, each with its route. Takes no lock."""
    routes = list(Upstream.objects.values_list("name", flat=True))  # removed channels too
    routes = [name for name in routes if name not in config().unusable_channels]
    return dict(Operation.objects.overdue(routes, datetime.now(UTC))[:AT_ONCE])


def run_out(change: Change, gate: Gate, found: dict[UUID, str]) -> None:
    change.upstreams(found.values())
    change.require_current_config()
    for operation in change.operations(found).values():
        if operation.state == State.SENDING:
            if operation.lease_until and operation.lease_until <= change.now:
                operation.set_cause(reason(Code.LEASE_ENDED))
                results.lose_track(change, operation, SYSTEM, attempt=operation.attempts, lease_ended=True)
        elif not review.expire_if_overdue(change, operation):
            _enforce_grace(change, gate, operation)
            _enforce_deadline(change, gate, operation)


def _enforce_grace(change: Change, gate: Gate, operation: Operation) -> None:
    if operation.state == State.APPROVED and operation.late_at and operation.late_at <= change.now:
        gate.screen(change, [operation])


def _enforce_deadline(change: Change, gate: Gate, operation: Operation) -> None:
    if operation.state != State.APPROVED or not operation.deadline_at or operation.deadline_at > change.now:
        return
    channel = config().routes.get(operation.route)
    if channel and (fallback := claims.fallback_for(gate, operation, channel)):
        sending.divert(change, operation, fallback, SYSTEM)
    else:
        claims.give_up(change, operation, reason(Code.DEADLINE_PASSED))
