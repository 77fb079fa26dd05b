"""Finds the channels with work to do, without taking a lock. Only a hint: `claims` decides."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from ledger.calls import throttle
from ledger.config import Channel, config
from ledger.delivery.claims import MAY_START, may_start_times
from ledger.delivery.lookups import LOOK_UP_DUE
from ledger.delivery.reports import FOLLOW_UP_DUE
from ledger.models import Upstream
from ledger.sql import rows

_OPERATIONS = "FROM ledger_operation t WHERE t.route = u.name"
_SURVEY = f"""
    SELECT u.name, c.paused,
        (SELECT 1 {_OPERATIONS} AND {MAY_START} ORDER BY t.due_at LIMIT 1),
        (SELECT 1 {_OPERATIONS} AND t.retrying AND t.due_at <= %s ORDER BY t.due_at LIMIT 1),
        (SELECT count(*) {_OPERATIONS} AND t.holds_slot),
        (SELECT count(*) {_OPERATIONS} AND t.holds_slot AND NOT t.retrying),
        (SELECT 1 {_OPERATIONS} AND {LOOK_UP_DUE} LIMIT 1),
        (SELECT 1 {_OPERATIONS} AND {FOLLOW_UP_DUE} LIMIT 1)
    FROM ledger_upstream u, ledger_control c WHERE c.config_digest IN ('', %s)"""


@dataclass
class Survey:
    """Names of channels."""

    sendable: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)  # with a send to look up
    unconfirmed: dict[str, bool] = field(default_factory=dict)  # with a send to follow up, and whether it is busy


def survey() -> Survey:
    now, current, found = datetime.now(UTC), config(), Survey()
    upstreams = {upstream.name: upstream for upstream in rows.select(Upstream, "")}
    counted = rows.query(_SURVEY, *may_start_times(now), now, now, now, current.digest)
    for name, all_paused, due, retry_due, slots, in_flight, look_up_due, follow_up_due in counted:
        channel, upstream = current.routes.get(name), upstreams.get(name)
        if channel is None or upstream is None:
            continue
        if look_up_due:
            found.doubtful.add(name)
        may_send = due and not all_paused and not upstream.paused and not channel.adapter.performed_by_agent
        if may_send and _has_room(channel, upstream, in_flight if retry_due else slots, now):
            found.sendable.add(name)
        if follow_up_due and not upstream.on_hold(now):
            found.unconfirmed[name] = bool(may_send or in_flight)
    return found


def _has_room(channel: Channel, upstream: Upstream, taken: int, now: datetime) -> bool:
    if upstream.out_of_service_until(now):
        return bool(channel.config.fallback)
    if upstream.on_hold(now):
        return False
    if upstream.open_until is not None:  # a trial, or finding that the last one was lost
        return True
    return taken < throttle.allowed_at_once(upstream, channel.config.concurrency, now)
