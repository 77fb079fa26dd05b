"""Finds the channels with work to do, without taking a lock. Only a hint: `claims` decides."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from ledger.calls import throttle
from ledger.config import Channel, config
from ledger.models import Control, Upstream
from ledger.sql import queries


@dataclass
class Survey:
    """Names of channels."""

    sendable: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)  # with a send to look up
    unconfirmed: dict[str, bool] = field(default_factory=dict)  # with a send to follow up, and whether it is busy


def survey() -> Survey:
    found = Survey()
    [control] = Control.objects.load(id=[1])
    if control.is_outdated:
        return found
    now = datetime.now(UTC)
    upstreams = {upstream.name: upstream for upstream in Upstream.objects.load(name=config().routes)}
    for load in queries.workloads(now):
        if load.route not in upstreams:
            continue
        channel, upstream = config().routes[load.route], upstreams[load.route]
        if load.look_up_due:
            found.doubtful.add(load.route)
        may_send = load.send_due and not (control.paused or upstream.paused or channel.adapter.performed_by_agent)
        taken = load.in_flight if load.retry_due else load.slots
        if may_send and _has_room(channel, upstream, taken, now):
            found.sendable.add(load.route)
        if load.follow_up_due and not upstream.on_hold(now):
            found.unconfirmed[load.route] = bool(may_send or load.in_flight)
    return found


def _has_room(channel: Channel, upstream: Upstream, taken: int, now: datetime) -> bool:
    if upstream.out_of_service_until(now):
        return bool(channel.config.fallback)
    if upstream.on_hold(now):
        return False
    if upstream.open_until is not None:  # a trial, or finding that the last one was lost
        return True
    return taken < throttle.allowed_at_once(upstream, channel.config.concurrency, now)
