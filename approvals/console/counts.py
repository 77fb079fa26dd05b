"""Counts of operations that read a bounded part of an index, however large the ledger is."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from ledger.models import Operation

CAP = 1000


@dataclass(frozen=True)
class Count:
    number: int = 0
    at_least: bool = False

    def __str__(self) -> str:
        if self.at_least:
            return f"{self.number:,}+"
        return f"{self.number:,}"

    def __bool__(self) -> bool:
        return self.number > 0


def capped(found: QuerySet[Any], column: str = "pk") -> Count:
    """If `column` is in the index that finds them, no row is read."""
    number = found.values(column)[: CAP + 1].count()
    return Count(min(number, CAP), number > CAP)


def by_state(**filters: Any) -> dict[str, Count]:
    """How many of these operations are in each state that somebody waits on."""
    states = ("pending", "approved", "sending", "unknown", "failed")
    return {state: capped(Operation.objects.filter(state=state, **filters), "state") for state in states}
