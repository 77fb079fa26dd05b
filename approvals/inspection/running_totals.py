"""Why a rule's `total` or `count` applies to an operation, with the figures and the operations behind them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adapters.fields import count
from approvals import permissions
from approvals.config import config
from approvals.models import Tally
from approvals.permissions import Caller
from approvals.policies import totals
from approvals.policies.limits import Count, Limit
from approvals.policies.rules import policy_of
from ledger.models import Operation

LINKED = 3
WITH_LINKS = 20  # operations on one page; with more, the others are most likely on it too


class Reached(NamedTuple):
    text: str
    others: list[Operation]  # the latest of those that were counted, as far as the reader may see them


def reached(operations: Sequence[Operation], reader: Caller | None) -> dict[Operation, list[Reached]]:
    found: dict[Operation, list[Reached]] = defaultdict(list)
    concerned = [operation for operation in operations if policy_of(operation.current).limits]
    if not concerned:
        return found
    tallies = defaultdict(list)
    for row in Tally.objects.filter(operation__in=concerned):
        tallies[row.operation_id, row.version, row.counter].append(row)
    for operation in concerned:
        for counter, why in policy_of(operation.current).limits.items():
            rows = tallies[operation.id, operation.current.number, counter]
            if not rows or counter not in config().counters:
                found[operation].append(Reached(why, []))
                continue
            row, limit = max(rows, key=lambda row: totals.sum_of(row).known), config().counters[counter].limit
            others = list(_others(row, limit, reader)) if reader and len(concerned) <= WITH_LINKS else []
            found[operation].append(Reached(f"{why} {_figure(row, limit)}", others))
    return found


def _figure(row: Tally, limit: Limit) -> str:
    if isinstance(limit, Count):
        return f"It is number {row.others_count + 1:,}."
    whole = totals.sum_of(row)
    figure = f"The sum is {'at least ' if whole.unreadable else ''}{whole.known:,f}"
    if not row.others_count:
        return f"{figure}, from this one alone."
    return f"{figure}, of which {totals.others_of(row).known:,f} is from {count(row.others_count, 'other operation')}."


def _others(row: Tally, limit: Limit, reader: Caller) -> Iterator[Operation]:
    earlier = totals.counting(row.counter, limit.within).filter(key=row.key, id__lt=row.pk)
    for each in earlier.select_related("operation").order_by("-id")[:LINKED]:
        if permissions.may_see(reader, each.operation):
            yield each.operation
