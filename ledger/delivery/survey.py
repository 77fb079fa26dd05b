"""Finds the channels with work to do, without taking a lock. Only a hint: `claims` decides."""

from datetime import UTC, datetime

from ledger import rows
from ledger.config import config
from ledger.delivery.claims import MAY_START

_SURVEY = f"""
    SELECT u.name, u.open_until > %s, u.paused OR c.paused OR u.hold_until > %s,
        (SELECT 1 FROM ledger_operation t WHERE t.route = u.name AND {MAY_START} ORDER BY t.due_at LIMIT 1),
        (SELECT count(*) FROM ledger_operation t WHERE t.route = u.name AND t.holds_slot),
        (SELECT count(*) FROM ledger_operation t WHERE t.route = u.name AND t.holds_slot
            AND CASE WHEN t.state = 'approved' THEN t.due_at <= %s ELSE false END),
        (SELECT 1 FROM ledger_operation t WHERE t.route = u.name AND t.state = 'unknown' AND t.due_at <= %s
            ORDER BY t.due_at LIMIT 1)
    FROM ledger_upstream u, ledger_control c WHERE c.config_digest IN ('', %s)"""


def survey() -> tuple[set[str], set[str]]:
    """The channels where an attempt may be able to start, and those with an unknown send to look into."""
    now, current = datetime.now(UTC), config()
    sendable, doubtful = set(), set()
    for name, is_open, stopped, due, slots, retry_due, doubt_due in rows.query(_SURVEY, *[now] * 5, current.digest):
        if not (channel := current.routes.get(name)):
            continue
        if doubt_due:
            doubtful.add(name)
        has_room = channel.config.fallback if is_open else retry_due or slots < channel.config.concurrency
        if due and has_room and not stopped and not channel.adapter.performed_by_agent:
            sendable.add(name)
    return sendable, doubtful
