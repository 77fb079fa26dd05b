"""The sums behind the rules' `total` and `count`.

Each version is counted once, while the counters are locked, and its `Tally` keeps what the others then came to.
So of two operations that pass a limit together, the one that is counted second always knows of the first.
Which tallies still count is read from their operations' states, so no transition has to keep them up to date.
"""

import math
import time
from bisect import insort
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import Decimal
from operator import itemgetter
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from adapters import exact
from adapters.base import Payload
from approvals.models import Counter, Tally
from approvals.policies.limits import Bucket, Shares, Sum, Sums
from approvals.policies.rules import PoliciesConfig, PolicyResult
from ledger import seals
from ledger.config import Channel
from ledger.models import Operation, Version
from ledger.states import FINAL, State

AT_ONCE = 300  # versions that are caught up with in one transaction; SQLite takes all their keys in one query
LOOKED_THROUGH = 20_000  # versions, to find them
# These leave only as a new version, if at all. A failed one counts, since an admin may resend it as it is.
_STOPPED = (State.REJECTED, State.CANCELLED, State.EXPIRED, State.CHANGES_REQUESTED)


def _stored_key(bucket: Bucket) -> str:
    return seals.keyed_hash("tally", "\n".join(bucket))[:32]


def _still_counts(within: float) -> Q:
    """For rows that belong to an operation. Negated, so that the database does not start from the index of states."""
    since = timezone.now() - timedelta(seconds=within)
    return ~Q(operation__state__in=_STOPPED) & ~Q(operation__state__in=FINAL, operation__updated_at__lte=since)


def counting(counter: str, within: float) -> QuerySet[Tally]:
    current = Tally.objects.filter(counter=counter, retired=False, version=F("operation__version"))
    return current.filter(_still_counts(within))


class Totals:
    """The sums as one transaction sees them. It locks the counters when it is first asked for one."""

    def __init__(self, rules: PoliciesConfig) -> None:
        self.rules = rules
        self._counters: dict[str, Counter] = {}
        self._sums: dict[Bucket, Sum] = {}

    def others(self, shares: Shares, *, besides: UUID | None = None) -> Sums:
        """What other operations have added to these buckets. After `besides`, ask this object for nothing else."""
        if shares and not self._counters:
            while self.catch_up():
                pass
            self._sums.clear()
        return self._read(shares, besides)

    def add(self, operation: UUID, version: int, shares: Shares, *, denied: bool = False) -> list[Tally]:
        """Count a version whose `others` have been asked for. The caller stores the rows."""
        rows = []
        for bucket, amount in shares.items():
            others = self._sums[bucket]
            row = Tally(
                counter=bucket.counter,
                key=_stored_key(bucket),
                operation_id=operation,
                version=version,
                amount=None if amount is None else str(amount),
                others_total=str(others.known),
                others_count=others.operations,
                others_unreadable=others.unreadable,
            )
            rows.append(row)
            if not denied:
                self._sums[bucket] = others.plus(amount)
        return rows

    def catch_up(self) -> bool:
        """Count some versions that were made before a rule was there. Returns whether there may be more."""
        if not self._counters:
            self._lock()
        newest = _newest_version()
        for counter in self._counters.values():
            if counter.read_to < newest:
                self._count_versions(counter, min(newest, counter.read_to + LOOKED_THROUGH))
        return any(counter.read_to < newest for counter in self._counters.values())

    def _lock(self) -> None:
        """All at once and in one order, so that locks do not cross."""
        names = sorted(self.rules.counters)
        found = Counter.objects.load(id=names, lock=True)
        if len(found) < len(names):
            Counter.objects.bulk_create([Counter(id=name) for name in names], ignore_conflicts=True)
            found = Counter.objects.load(id=names, lock=True)
        self._counters = {counter.id: counter for counter in found}

    def _read(self, buckets: Collection[Bucket], besides: UUID | None = None) -> Sums:
        unread: dict[str, dict[str, Bucket]] = defaultdict(dict)
        for bucket in buckets:
            if bucket not in self._sums:
                self._sums[bucket] = Sum()
                unread[bucket.counter][_stored_key(bucket)] = bucket
        for counter, by_key in unread.items():
            rows = counting(counter, self.rules.counters[counter].limit.within).filter(key__in=by_key)
            if besides:
                rows = rows.exclude(operation_id=besides)
            # Added up here, because SQLite has no exact decimals.
            for key, amount, times in rows.values_list("key", "amount").annotate(Count("id")).order_by():
                self._sums[by_key[key]] = self._sums[by_key[key]].plus(_decimal(amount), times)
        return {bucket: self._sums[bucket] for bucket in buckets}

    def _count_versions(self, counter: Counter, last: int) -> None:
        rule, limit = self.rules.counters[counter.id]
        counted = Tally.objects.filter(operation=OuterRef("operation"), version=OuterRef("number"), counter=counter.id)
        versions = Version.objects.filter(id__gt=counter.read_to, id__lte=last, number=F("operation__version"))
        versions = versions.filter(_still_counts(limit.within), ~Exists(counted)).exclude(payload="")
        if rule.channel:
            versions = versions.filter(operation__channel__in=rule.channel)
        columns = ("id", "operation_id", "number", "operation__channel", "operation__agent__name", "payload")
        found = []
        for id, operation, number, *rest in versions.order_by("id").values_list(*columns)[:AT_ONCE].iterator(50):
            found.append((operation, number, self._shares(counter.id, *rest)))
            if len(found) == AT_ONCE:
                last = id
        self._read([bucket for _, _, shares in found for bucket in shares])
        Tally.objects.bulk_create([row for each in found for row in self.add(*each)])
        counter.read_to = last
        counter.save(update_fields=["read_to"])

    def _shares(self, counter: str, channel: str, agent: str, stored: str) -> Shares:
        rule = self.rules.counters[counter].rule
        try:
            route = self.rules.routes[channel]
            shares = self.rules.shares_of(route, agent, route.adapter.thaw(stored))
        except (KeyError, ValueError):
            # Its channel is gone, or lacks a secret here. Its recipients cannot be told, so any domain will do.
            fields = exact.loads(stored)
            applies = rule.concerns(channel, agent) and rule.unreadable_fields(fields) is not None
            shares = rule.shares(fields) if applies else {}
        return {bucket: amount for bucket, amount in shares.items() if bucket.counter == counter}


def _newest_version() -> int:
    return Version.objects.order_by("-id").values_list("id", flat=True).first() or 0


def _decimal(amount: str | None) -> Decimal | None:
    return None if amount is None else Decimal(amount)


def others_of(row: Tally) -> Sum:
    return Sum(Decimal(row.others_total), row.others_count, row.others_unreadable)


def sum_of(row: Tally) -> Sum:
    return others_of(row).plus(_decimal(row.amount))


def as_counted(rules: PoliciesConfig, operation: Operation, shares: Shares) -> Sums:
    """What the others came to when its current version was counted. It is counted now, if it has not been."""
    found = _stored(operation, shares)
    if len(found) == len(shares):
        return found
    with transaction.atomic():
        totals = Totals(rules)
        totals.others(shares, besides=operation.id)
        found = _stored(operation, shares)  # catching up has usually done it
        left = {bucket: amount for bucket, amount in shares.items() if bucket not in found}
        Tally.objects.bulk_create(totals.add(operation.id, operation.version, left))
    return _stored(operation, shares)


def _stored(operation: Operation, shares: Shares) -> dict[Bucket, Sum]:
    if not shares:
        return {}
    by_key = {_stored_key(bucket): bucket for bucket in shares}
    rows = Tally.objects.filter(operation=operation, version=operation.version)
    return {by_key[row.key]: others_of(row) for row in rows if row.key in by_key}


def catch_up(rules: PoliciesConfig, *, patience: float = math.inf) -> bool:
    """If there is much to count, as for a new rule, do so in short transactions. False if patience runs out first."""
    deadline = time.monotonic() + patience
    read_to = Counter.objects.filter(id__in=rules.counters).values_list("read_to", flat=True)
    newest = _newest_version()
    more = sum(last + AT_ONCE > newest for last in read_to) < len(rules.counters)
    while more and time.monotonic() < deadline:
        with transaction.atomic():
            more = Totals(rules).catch_up()
    return not more


def retire_old(rules: PoliciesConfig) -> None:
    """Take what can never count again out of the index that sums read."""
    for counter, (_, limit) in rules.counters.items():
        since = timezone.now() - timedelta(seconds=limit.within)
        unretired = Tally.objects.filter(counter=counter, retired=False)
        still_open = ~Q(operation__state__in=FINAL) | Q(operation__updated_at__gt=since)
        unretired.exclude(still_open & Q(version=F("operation__version"))).update(retired=True)


def purge(ids: Collection[UUID]) -> None:
    """A purged amount is one that cannot be read, so that a purge lets nothing slip. A count needs only its 1."""
    rows = Tally.objects.filter(operation__in=ids)
    rows.update(others_total="0")
    rows.exclude(amount="1").update(amount=None)


class Replay:
    """What other rules would have demanded. Give it past operations oldest first. It stores nothing."""

    def __init__(self, rules: PoliciesConfig) -> None:
        self.rules = rules
        self._sums: dict[Bucket, Sum] = defaultdict(Sum)
        self._leaving: dict[Bucket, list[tuple[datetime, Decimal | None]]] = defaultdict(list)

    def policy_for(self, channel: Channel, operation: Operation, payload: Payload) -> PolicyResult:
        agent = operation.agent.name
        shares = self.rules.shares_of(channel, agent, payload)
        for bucket in shares:
            leaving = self._leaving[bucket]
            while leaving and leaving[0][0] <= operation.created_at:
                self._sums[bucket] = self._sums[bucket].plus(leaving.pop(0)[1], -1)
        policy = self.rules.policy_for(channel, agent, operation.requested_by, payload, self._sums)
        if operation.state not in _STOPPED and not policy.denial:
            for bucket, amount in shares.items():
                self._sums[bucket] = self._sums[bucket].plus(amount)
                if operation.final:
                    within = timedelta(seconds=self.rules.counters[bucket.counter].limit.within)
                    insort(self._leaving[bucket], (operation.updated_at + within, amount), key=itemgetter(0))
        return policy
