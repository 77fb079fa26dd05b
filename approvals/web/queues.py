"""The inbox's tabs: what each holds for one person, under a search and filters."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from adapters import exact
from approvals import listing, permissions
from approvals.callers import Caller
from approvals.models import Decision, Person
from approvals.policies import quorum
from approvals.policies.results import thaw
from approvals.search import words
from approvals.search.finding import Search
from approvals.web.filters import Filters as Filters
from ledger.models import Agent, Operation, Version
from ledger.sql import rows
from ledger.states import FINAL, State

TABS = {"waiting": "Waiting for me", "all": "All", "unknown": "Unknown", "failed": "Failed", "done": "Done"}
MAX_COUNT = 200  # past this a tab says "200+"
AT_ONCE = MAX_COUNT + 1
SPAN_END = 100
ID_DRIFT = timedelta(minutes=1)  # between the time in an id and the time of its operation
PATIENCE = 0.2  # seconds of searching, after which a page offers to look further back
PLAIN_PATIENCE = 4  # sets of candidates without a search; not by the clock, so that a count holds still

_UNDER_REVIEW = """SELECT o.id, CAST(o.approvals AS TEXT), v.terms, v.created_at FROM ledger_operation o
    JOIN ledger_version v ON v.operation_id = o.id AND v.number = o.version
    WHERE o.id IN %s AND (o.state || '' = 'pending' OR o.resend_asked)"""

_STATES: dict[str, list[str]] = {
    "waiting": [State.PENDING, State.UNKNOWN],
    "all": State.values,
    "unknown": [State.UNKNOWN],
    "failed": [State.FAILED],
    "done": sorted(FINAL),
}


@dataclass
class Found:
    ids: list[UUID] = field(default_factory=list)
    next: UUID | None = None
    cut_short: bool = False  # there may be more before `next`, though the page is not full

    @cached_property
    def operations(self) -> list[Operation]:
        loaded = Operation.objects.select_related("agent").in_bulk(self.ids)
        return [loaded[id] for id in self.ids]


def url_of(tab: str) -> str:
    return reverse("inbox") if tab == "waiting" else reverse("queue", args=[tab])


class Queue:
    def __init__(self, person: Person, tab: str, filters: Filters | None = None) -> None:
        self.person, self.caller, self.tab, self.filters = person, Caller(person, "browser"), tab, filters or Filters()
        self.search = None
        if self.filters:
            self.search = Search(self.filters.q, by_approver=bool(self.filters.approver))

    def find(self, size: int, before: UUID | None = None) -> Found:
        """Those whose request id or remote id was asked for stand first, however old they are."""
        if self.filters.fault:
            return Found()
        named = self.search.named if self.search else []
        found = self._walk(size, before, named)
        if named and before is None:
            found.ids = self._kept(named, by_words=False) + found.ids
        return found

    def _walk(self, size: int, before: UUID | None, skipped: list[UUID]) -> Found:
        found, give_up = Found(), time.monotonic() + PATIENCE
        reached = None
        for done, candidates in enumerate(self._candidates(before)):
            if reached and candidates and (time.monotonic() > give_up if self.search else done >= PLAIN_PATIENCE):
                return Found(found.ids, reached, cut_short=True)
            found.ids += self._kept([id for id in candidates if id not in skipped], by_words=not self._id_asked_for)
            reached = candidates[-1] if candidates else reached
            if len(found.ids) > size:
                return Found(found.ids[:size], found.ids[size - 1])
        return found

    def count(self) -> str:
        found = self.find(MAX_COUNT)
        return f"{len(found.ids)}{'+' if found.next else ''}"

    def after(self, id: UUID) -> UUID | None:
        """The one to open next: further down the list, else from its top."""
        following = self.find(1, before=id).ids or self.find(2).ids
        return next((other for other in following if other != id), None)

    @cached_property
    def _scope(self) -> listing.Scope:
        if self.tab == "waiting":
            mine = [pair for pair in listing.audiences([State.PENDING]) if self._reviews(pair[1])]
            return listing.Scope([listing.Range(("state", "audience"), pair) for pair in mine], _resends_asked())
        scope = listing.scope(self.caller, _STATES[self.tab])
        if self.tab == "failed":  # with those that a provider took, and later could not deliver
            owned = permissions.owned_channels(self.person)
            late = listing.troubled(FINAL)
            scope.extra.extend(id for id, channel, audience in late if self._sees(audience) or channel in owned)
        return scope

    def _reviews(self, audience: str) -> bool:
        return permissions.is_in_audience(self.person, audience)

    def _sees(self, audience: str) -> bool:
        return self.person.is_admin or self._reviews(audience)

    @cached_property
    def _agent_id(self) -> int | None:
        return Agent.objects.filter(name=self.filters.agent).values_list("id", flat=True).first()

    @cached_property
    def _approver_id(self) -> int | None:
        return Person.objects.filter(email__iexact=self.filters.approver).values_list("id", flat=True).first()

    @cached_property
    def _period(self) -> tuple[datetime, datetime] | None:
        return self.filters.period(self.person.time_zone)

    @cached_property
    def _span(self) -> list[UUID]:
        """The first and last operations of the period. Several, since events follow the ids only roughly."""
        if not self._period:
            return []
        first, last = self._period
        between = (listing.first_id_at(first - ID_DRIFT), listing.first_id_at(last + ID_DRIFT))
        ids = Operation.objects.filter(id__range=between).values_list("id", flat=True)
        return [*ids.order_by("id")[:SPAN_END], *ids.order_by("-id")[:SPAN_END]]

    def _candidates(self, before: UUID | None) -> Iterator[list[UUID]]:
        """What is still open is little enough to walk. For the rest, the index leads."""
        search, filters = self.search, self.filters
        indexed = any([filters.q, filters.channel, filters.agent, filters.approver])
        if self._id_asked_for:
            yield [self._id_asked_for]
        elif (self._period and not self._span) or (search and filters.q and not search.wanted):
            return
        elif search and self.tab in ("all", "done") and indexed:
            if labels := self._labels():
                yield from search.candidates(labels, self._scope.extra, before, self._span)
        else:
            yield from self._in_scope(before)

    def _in_scope(self, before: UUID | None) -> Iterator[list[UUID]]:
        size = AT_ONCE
        if self._span:
            before = min(before or listing.NEWEST, UUID(int=max(self._span).int + 1))
        while ids := self._scope.newest(size, before):
            yield ids
            if len(ids) < size or (self._span and ids[-1] <= min(self._span)):
                return
            before, size = ids[-1], 4 * AT_ONCE if self.search and self.search.is_current else AT_ONCE

    @cached_property
    def _id_asked_for(self) -> UUID | None:
        """An operation's id, or its link, pasted into the search box."""
        with suppress(ValueError):
            return UUID(self.filters.q.rstrip("/").rpartition("/")[2])
        return None

    def _labels(self) -> list[list[str]]:
        """Nothing if the person may see nothing."""
        groups = [sorted({words.label("audience", part.values[1]) for part in self._scope.ranges})]
        groups += [[words.label("channel", self.filters.channel)]] if self.filters.channel else []
        groups += [[words.label("agent", self._agent_id)]] if self.filters.agent else []
        if self.filters.approver:
            groups.append([words.label("approver", self._approver_id)])
        return groups if groups[0] else [[words.label("nothing", "")]] * bool(self._scope.extra)

    def _kept(self, ids: list[UUID], *, by_words: bool) -> list[UUID]:
        """The cheapest tests come first."""
        kept = ids
        if kept and self.search:
            kept = self._filtered(kept)
            if by_words:
                kept = list(self.search.matching(kept))
            kept = (
                [operation.id for operation in Operation.objects.load(id=kept) if self._belongs(operation)]
                if kept
                else []
            )
        passed = set(self._awaiting_me(kept) if kept and self.tab == "waiting" else kept)
        return [id for id in ids if id in passed]

    def _filtered(self, ids: list[UUID]) -> list[UUID]:
        """The tests are selected, not filtered by, so that the database is not tempted by another index."""
        filters, tests = self.filters, Q()
        if filters.channel:
            tests &= Q(channel=filters.channel)
        if filters.agent:
            tests &= Q(agent_id=self._agent_id or 0)
        if filters.approver:
            votes = Decision.objects.filter(operation=OuterRef("id"), version=OuterRef("version"))
            tests &= Q(Exists(votes.filter(kind=Decision.Kind.APPROVE, person_id=self._approver_id or 0)))
        if self._period:
            tests &= Q(created_at__range=self._period)
        if not tests:
            return ids
        judged = Operation.objects.filter(id__in=ids).annotate(passes=tests).values_list("id", "passes")
        return [id for id, passes in judged if passes]

    def _belongs(self, operation: Operation) -> bool:
        late_failure = self.tab == "failed" and operation.final and operation.needs_attention_since is not None
        return (operation.state in _STATES[self.tab] or late_failure) and permissions.may_see(self.caller, operation)

    def _awaiting_me(self, ids: list[UUID]) -> Iterator[UUID]:
        now, verdicts = timezone.now(), dict[str, bool]()
        for id, voters, terms, made in rows.query(_UNDER_REVIEW, ids):
            # Only an escalation makes the same terms mean different things for two versions.
            if terms not in verdicts or any(need.escalate_to for need in thaw(terms).needs):
                version = Version(terms=terms, created_at=made.replace(tzinfo=made.tzinfo or UTC))
                verdicts[terms] = quorum.is_eligible(self.person, version, now)
            if verdicts[terms] and self.person.email not in exact.loads(voters):
                yield listing.as_id(id)


def _resends_asked() -> list[UUID]:
    sql = "SELECT id FROM ledger_operation WHERE resend_asked LIMIT %s"
    return [listing.as_id(id) for (id,) in rows.query(sql, listing.RECENT_TROUBLE)]


def counts(person: Person) -> dict[str, str]:
    return {tab: Queue(person, tab).count() for tab in ("waiting", "unknown", "failed")}
