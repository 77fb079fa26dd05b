"""Lists of operations, newest first, at the same cost however many there are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q

from approvals import permissions
from approvals.callers import Caller
from ledger.models import Agent, Operation
from ledger.sql import rows
from ledger.states import State

NEWEST = UUID(int=2**128 - 1)
# Of the latest so many unsettled operations, so many are picked. The rest come into view as those are settled.
RECENT_TROUBLE, PICKED = 5000, 500
_RANGES_AT_ONCE = 100

# Steps from one distinct value of the index to the next, instead of reading every row.
_AUDIENCES = """WITH RECURSIVE seen(state, audience) AS (
        SELECT column1, (SELECT min(audience) FROM ledger_operation WHERE state = column1) FROM (VALUES {}) states
        UNION ALL
        SELECT state, (SELECT min(audience) FROM ledger_operation o
            WHERE o.state = seen.state AND o.audience > seen.audience) FROM seen WHERE audience IS NOT NULL
    ) SELECT state, audience FROM seen WHERE audience IS NOT NULL"""

_TROUBLED = f"""SELECT id, channel, audience FROM (
        SELECT id, state, channel, audience FROM ledger_operation WHERE needs_attention_since IS NOT NULL
        ORDER BY needs_attention_since DESC LIMIT {RECENT_TROUBLE}
    ) recent WHERE state IN %s {{}} LIMIT {PICKED}"""


@dataclass(frozen=True)
class Page:
    operations: list[Operation]
    next: UUID | None


@dataclass(frozen=True)
class Range:
    """The rows that agree in the first two columns of an index which ends in `id`."""

    columns: tuple[str, str]
    values: tuple[Any, Any]

    def select(self, fields: str, before: UUID, limit: int, channels: Sequence[str] = ()) -> tuple[str, list[Any]]:
        (first, second), (one, two) = self.columns, self.values
        # Given two equalities, PostgreSQL may walk the primary key instead, past a million rows of other states.
        sql = f"""SELECT {fields} FROM ledger_operation
            WHERE {first} = %s AND {second} >= %s AND ({second}, id) < (%s, %s) {"AND channel IN %s" * bool(channels)}
            ORDER BY {second} DESC, id DESC LIMIT {limit:d}"""
        return sql, [one, two, two, before, *([list(channels)] if channels else [])]


@dataclass(frozen=True)
class Scope:
    """A set of operations that can be read newest first, from any point."""

    ranges: list[Range]
    extra: list[UUID]
    channels: tuple[str, ...] = ()

    def newest(self, limit: int, before: UUID | None = None) -> list[UUID]:
        before = before or NEWEST
        found = {id for id in self.extra if id < before}
        for start in range(0, len(self.ranges), _RANGES_AT_ONCE):
            parts = [r.select("id", before, limit, self.channels) for r in self.ranges[start : start + _RANGES_AT_ONCE]]
            union = " UNION ALL ".join(f"SELECT id FROM ({sql}) part{n}" for n, (sql, _) in enumerate(parts))
            params = (param for _, given in parts for param in given)
            found.update(as_id(id) for (id,) in rows.query(f"{union} ORDER BY 1 DESC LIMIT {limit:d}", *params))
        return sorted(found, reverse=True)[:limit]


def as_id(value: UUID | str) -> UUID:
    """SQLite gives ids as text."""
    return value if isinstance(value, UUID) else UUID(value)


def first_id_at(moment: datetime) -> UUID:
    """An operation's id starts with the millisecond in which it was made."""
    return UUID(int=int(moment.timestamp() * 1000) << 80)


def of_agent(agent_id: int, state: str) -> Range:
    return Range(("agent_id", "state"), (agent_id, str(state)))


def audiences(states: Collection[str]) -> list[tuple[str, str]]:
    """Each of these states with each audience that it has."""
    return rows.query(_AUDIENCES.format(", ".join(f"('{State(state)}')" for state in states)))


def troubled(states: Collection[str], channels: Sequence[str] = ()) -> list[tuple[UUID, str, str]]:
    """The id, channel and audience of those that somebody has to settle."""
    sql = _TROUBLED.format("AND channel IN %s" if channels else "")
    found = rows.query(sql, [*map(str, states)], *([list(channels)] if channels else []))
    return [(as_id(id), channel, audience) for id, channel, audience in found]


def scope(caller: Caller, states: Collection[str]) -> Scope:
    """What the caller may see in these states."""
    who = caller.who
    if isinstance(who, Agent):
        return Scope([of_agent(who.pk, state) for state in states], [], caller.channels)
    ranges = [
        Range(("state", "audience"), (state, audience))
        for state, audience in audiences(states)
        if who.is_admin or permissions.is_in_audience(who, audience)
    ]
    owned = [] if who.is_admin else list(filter(caller.may_use, permissions.owned_channels(who)))
    handed_over = troubled(states, owned) if owned else []
    foreign = [id for id, _, audience in handed_over if not permissions.is_in_audience(who, audience)]
    return Scope(ranges, foreign, caller.channels)


def slices(caller: Caller, states: Collection[str]) -> list[Q]:
    """`scope` as filters for the ORM, each one range of an index."""
    found = scope(caller, states)
    parts = [Q(*zip(part.columns, part.values, strict=True)) for part in found.ranges] + [Q(id__in=found.extra)]
    return [part & Q(channel__in=caller.channels) for part in parts] if caller.channels else parts


def page(
    caller: Caller, *, states: Collection[str] = (), run: str | None = None, before: UUID | None = None, size: int = 50
) -> Page:
    if run is None:
        newest = scope(caller, states or State.values).newest(size + 1, before)
        found = sorted(Operation.objects.load(id=newest), key=lambda op: op.id, reverse=True)
    else:
        # A run is small next to a state, so its own index leads and the rest is checked here.
        found = []
        for operation in Operation.objects.filter(run=run, id__lt=before or NEWEST).order_by("-id").iterator(200):
            if permissions.may_see(caller, operation) and (not states or operation.state in states):
                found.append(operation)
            if len(found) > size:
                break
    return Page(found[:size], found[size - 1].id if len(found) > size else None)
