"""What other rules would have demanded of recent operations, and would demand of those that are open."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import takewhile
from uuid import UUID

from django.utils import timezone

from adapters.base import Payload
from approvals import drafts
from approvals.config import ApprovalsConfig
from approvals.listing import first_id_at
from approvals.policies import totals
from ledger.models import Operation, with_versions
from ledger.states import CHANGEABLE
from sendoff.setup import wording

DAYS = 30
# The replay stops at whichever it reaches first, and the page says how far it got.
MAX_RECENT = 2000
MAX_OPEN = 1000
MAX_CHARACTERS = 15_000_000  # for each of the two
MAX_SECONDS = 3.0  # likewise
AT_ONCE = 25
EXAMPLES = 3


@dataclass
class Shift:
    """Operations whose demands change in the same way."""

    before: str
    after: str
    count: int = 0
    examples: deque[Operation] = field(default_factory=lambda: deque(maxlen=EXAMPLES))


@dataclass
class Tally:
    examined: int = 0
    skipped: int = 0  # purged, or their channel is gone
    is_cut: bool = False
    since: datetime | None = None  # of the oldest that was reached
    by_demands: dict[tuple[str, str], Shift] = field(default_factory=dict)

    def add(self, operation: Operation, before: str, after: str) -> None:
        self.examined += 1
        if before != after:
            shift = self.by_demands.setdefault((before, after), Shift(before, after))
            shift.count += 1
            shift.examples.appendleft(operation)

    @property
    def shifts(self) -> list[Shift]:
        return sorted(self.by_demands.values(), key=lambda shift: -shift.count)


@dataclass
class Replay:
    recent: Tally = field(default_factory=Tally)
    open: Tally = field(default_factory=Tally)
    has_totals: bool = False


def replay(today: ApprovalsConfig, proposed: ApprovalsConfig) -> Replay:
    """Both sets of rules judge each operation's latest version, so only the change itself makes a difference."""
    result = Replay(has_totals=bool(today.counters or proposed.counters))
    start = first_id_at(timezone.now() - timedelta(days=DAYS))
    ids = Operation.objects.values_list("id", flat=True)
    open_ids = list(ids.filter(state__in=CHANGEABLE)[: MAX_OPEN + 1])
    recent_ids = list(ids.filter(id__gte=start).order_by("-id")[: MAX_RECENT + 1])
    sets = [(result.open, open_ids, MAX_OPEN), (result.recent, recent_ids, MAX_RECENT)]
    loaded: dict[UUID, tuple[Operation, Payload | None]] = {}
    tallies: dict[UUID, list[Tally]] = defaultdict(list)
    for tally, wanted, limit in sets:
        missing = [id for id in wanted[:limit] if id not in loaded]
        loaded |= {operation.id: (operation, payload) for operation, payload in _load(missing, today, proposed)}
        reached = list(takewhile(loaded.__contains__, wanted[:limit]))
        tally.is_cut = len(reached) < len(wanted)
        for id in reached:
            tallies[id].append(tally)
            tally.since = loaded[id][0].created_at
    before, after = totals.Replay(today), totals.Replay(proposed)
    for id, (operation, payload) in sorted(loaded.items()):
        if payload is None:
            for tally in tallies[id]:
                tally.skipped += 1
            continue
        old = before.policy_for(today.routes[operation.channel], operation, payload)
        new = after.policy_for(proposed.routes[operation.channel], operation, payload)
        for tally in tallies[id]:
            tally.add(operation, wording.outcome(old), wording.outcome(new))
    return result


def _load(
    ids: list[UUID], today: ApprovalsConfig, proposed: ApprovalsConfig
) -> Iterator[tuple[Operation, Payload | None]]:
    """In the order given, until the time or the size is used up."""
    deadline = time.monotonic() + MAX_SECONDS
    size = 0
    for start in range(0, len(ids), AT_ONCE):
        chunk = ids[start : start + AT_ONCE]
        found = Operation.objects.select_related("agent").in_bulk(chunk)
        for operation in with_versions(found[id] for id in chunk):
            yield operation, _payload(operation, today, proposed)
            size += len(operation.current.payload)
            if size > MAX_CHARACTERS or time.monotonic() > deadline:
                return


def _payload(operation: Operation, today: ApprovalsConfig, proposed: ApprovalsConfig) -> Payload | None:
    old, new = today.routes.get(operation.channel), proposed.routes.get(operation.channel)
    if operation.purged_at or not old or not new or old.adapter.payload_model is not new.adapter.payload_model:
        return None
    return drafts.payload_for(new, operation)
