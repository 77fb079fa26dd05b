"""Counts of operations that read a bounded part of an index, however large the ledger is."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from ledger.sql import rows
from ledger.states import State

CAP = 1000


@dataclass(frozen=True)
class Count:
    number: int = 0
    at_least: bool = False

    def __str__(self) -> str:
        return f"{self.number:,}{'+' * self.at_least}"

    def __bool__(self) -> bool:
        return self.number > 0


def _up_to_cap(number: int) -> Count:
    return Count(min(number, CAP), number > CAP)


def capped(found: QuerySet[Any]) -> Count:
    return _up_to_cap(found.values("pk")[: CAP + 1].count())


def operations(condition: str, *params: Any) -> Count:
    sql = f"SELECT count(*) FROM (SELECT 1 FROM ledger_operation WHERE {condition} LIMIT {CAP + 1}) found"
    return _up_to_cap(rows.query(sql, *params)[0][0])


def queues(channels: list[str]) -> dict[str, dict[str, Count]]:
    """For each channel, how many operations are in each state that somebody waits on."""
    found: dict[str, dict[str, Count]] = defaultdict(dict)
    for state in (State.PENDING.value, State.APPROVED.value, State.SENDING.value, State.FAILED.value):
        for name in channels:
            found[name][state] = operations("state = %s AND route = %s AND due_at IS NOT NULL", state, name)
    # An unknown send may have no timer, and so is not in the index by channel.
    unknown = rows.query(f"SELECT route FROM ledger_operation WHERE state = 'unknown' LIMIT {5 * CAP}")
    routes = Counter(route for (route,) in unknown)
    for name in channels:
        found[name][State.UNKNOWN.value] = Count(routes[name], len(unknown) == 5 * CAP)
    return found
