"""The reads that every operation passes through, and the few that the ORM cannot spell."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection

from ledger.sql import rows
from ledger.states import FINAL, LOOKED_UP

# What follows a send waits for so many follow-ups of it, in which most late failures show.
FIRST_FOLLOW_UPS = 3
_FOLLOW_UP_PATIENCE = timedelta(minutes=5)  # its channel may be gone


def _listed(states: Iterable[str]) -> str:
    return "(" + ", ".join(f"'{state}'" for state in sorted(states)) + ")"


# Takes `_start_times`. Adding '' keeps SQLite off the indexes of states.
_MAY_START = f"""t.next_attempt_at <= %s AND (t.after_id IS NULL OR EXISTS (
    SELECT 1 FROM ledger_operation p WHERE p.id = t.after_id AND p.state || '' IN {_listed(FINAL)}
        AND (p.look_up_at IS NULL OR p.lookups >= {FIRST_FOLLOW_UPS} OR p.look_up_at < %s)))"""


def _start_times(now: datetime) -> tuple[datetime, datetime]:
    return now, now - _FOLLOW_UP_PATIENCE


def _as_id(value: UUID | str) -> UUID:
    """SQLite gives ids as text."""
    return UUID(str(value))


class OperationManager(rows.LoadManager[Any]):
    def lock_due(
        self, route: str, now: datetime, count: int, *, retrying: bool | None = None, only: UUID | None = None
    ) -> list[Any]:
        """The approved operations whose attempt may start, longest due first."""
        if count <= 0:
            return []
        tests = ["t.route = %s", _MAY_START]
        params: list[Any] = [route, *_start_times(now)]
        if retrying is not None:
            tests.append("t.retrying" if retrying else "NOT t.retrying")
        if only:
            tests.append("t.id = %s")
            params.append(only)
        clause = f"WHERE {' AND '.join(tests)} ORDER BY t.next_attempt_at LIMIT %s"
        return rows.select(self.model, clause, *params, count, lock=True)


def slot_states(route: str) -> list[str]:
    """The state of each operation that holds one of the channel's slots."""
    return [
        state for (state,) in rows.query("SELECT state FROM ledger_operation WHERE route = %s AND holds_slot", route)
    ]


class Workload(NamedTuple):
    route: str
    send_due: bool
    retry_due: bool
    slots: int
    in_flight: int
    look_up_due: bool
    follow_up_due: bool


def workloads(now: datetime) -> list[Workload]:
    of_route = "FROM ledger_operation t WHERE t.route = u.name"
    sql = f"""SELECT u.name,
        (SELECT 1 {of_route} AND {_MAY_START} ORDER BY t.next_attempt_at LIMIT 1),
        (SELECT 1 {of_route} AND t.retrying AND t.next_attempt_at <= %s ORDER BY t.next_attempt_at LIMIT 1),
        (SELECT count(*) {of_route} AND t.holds_slot),
        (SELECT count(*) {of_route} AND t.holds_slot AND NOT t.retrying),
        (SELECT 1 {of_route} AND t.state IN {_listed(LOOKED_UP)} AND t.look_up_at <= %s LIMIT 1),
        (SELECT 1 {of_route} AND t.state = 'sent' AND t.look_up_at <= %s LIMIT 1)
        FROM ledger_upstream u"""
    return [Workload(*row) for row in rows.query(sql, *_start_times(now), now, now, now)]


def moved_on(ids: Collection[UUID], held: Iterable[str], agent_routes: Collection[str], now: datetime) -> set[UUID]:
    """Those that have left the `held` states, or are approved on one of these routes and wait for no time."""
    sql = f"""SELECT id FROM ledger_operation WHERE id IN %s
        AND (state NOT IN {_listed(held)} OR ((state || route) IN %s
            AND (send_at IS NULL OR send_at <= %s) AND (undo_until IS NULL OR undo_until <= %s)))"""
    approved = [f"approved{route}" for route in agent_routes] or [""]
    return {_as_id(id) for (id,) in rows.query(sql, list(ids), approved, now, now)}


def due_for_purge(before: datetime, count: int) -> list[UUID]:
    # Left to itself, SQLite reads every final operation through the index of states.
    hint = "INDEXED BY operation_unpurged" if connection.vendor == "sqlite" else ""
    sql = f"""SELECT id FROM ledger_operation {hint}
        WHERE purged_at IS NULL AND state IN {_listed(FINAL)} AND updated_at <= %s ORDER BY updated_at LIMIT %s"""
    return [_as_id(id) for (id,) in rows.query(sql, before, count)]


def stored_ids(after: Any, count: int) -> list[Any]:
    """Operations' ids as they are stored, even those that tampering has made unreadable to the ORM."""
    if after is None:
        found = rows.query("SELECT id FROM ledger_operation ORDER BY id LIMIT %s", count)
    else:
        found = rows.query("SELECT id FROM ledger_operation WHERE id > %s ORDER BY id LIMIT %s", after, count)
    return [id for (id,) in found]
