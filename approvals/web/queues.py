"""The inbox's tabs: what each holds for one person, under a search and filters."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from time import monotonic
from typing import Self
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import Exists, OuterRef, Q
from django.http import QueryDict
from django.urls import reverse

from approvals import listing, permissions
from approvals.explanations import approvers_of_each
from approvals.groups import entries
from approvals.groups.entries import Entry
from approvals.models import Decision, Person
from approvals.pages.requests import id_or_none
from approvals.pages.templatetags.pages import zone_named
from approvals.permissions import Caller
from approvals.search import words
from approvals.search.queries import Search
from content import intake
from ledger.models import Agent, Operation
from ledger.states import FINAL, State

MAX_LENGTH = 300
_YEARS = range(1971, 3000)
TABS = {"waiting": "Waiting for me", "all": "All", "unknown": "Unknown", "failed": "Failed", "done": "Done"}
MAX_COUNT = 200  # past this a tab says "200+"
BATCH = MAX_COUNT + 1
SPAN_END = 100
ID_DRIFT = timedelta(minutes=1)  # between the time in an id and the time of its operation
MAX_SECONDS = 0.2  # of searching, after which a page offers to look further back
MAX_BATCHES = 4  # without a search; not by the clock, so that a count holds still

_STATES: dict[str, list[str]] = {
    "waiting": [State.PENDING, State.UNKNOWN],
    "all": State.values,
    "unknown": [State.UNKNOWN],
    "failed": [State.FAILED],
    "done": sorted(FINAL),
}
_TESTED = ("state", "channel", "audience", "needs_attention_since", "version", "review_round", "attempts", "approvals")


@dataclass(frozen=True)
class Filters:
    q: str = ""
    channel: str = ""
    agent: str = ""
    approver: str = ""  # an email address
    start: str = ""  # the first day on which it may have been proposed
    end: str = ""  # the last
    zone: str = ""  # the browser's, for those days

    @classmethod
    def read(cls, query: QueryDict) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: intake.printable(query.get(name, "")).strip()[:MAX_LENGTH] for name in names})

    def __bool__(self) -> bool:
        return any([self.q, self.channel, self.agent, self.approver, self.start, self.end])

    def __str__(self) -> str:
        """As the end of a URL."""
        if not self:
            return ""
        return f"?{urlencode(self.parameters)}"

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def fault(self) -> str:
        """Why the dates cannot be used."""
        for text in filter(None, [self.start, self.end]):
            if not _is_day(text):
                return f"“{text}” is not a date. Write it like 2027-01-31."
        if self.start and self.end and date.fromisoformat(self.start) > date.fromisoformat(self.end):
            return "The first day is after the last."
        return ""

    def period(self, person: Person) -> tuple[datetime, datetime] | None:
        """Its first and last moment, in the zone that times are shown in: the person's own, the browser's, or UTC."""
        if not (self.start or self.end):
            return None
        zone = zone_named(person.time_zone or self.zone) or UTC
        first = date.fromisoformat(self.start or f"{_YEARS[0]}-01-01")
        last = date.fromisoformat(self.end or f"{_YEARS[-1]}-12-31")
        return datetime.combine(first, time.min, zone), datetime.combine(last, time.max, zone)


def _is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).year in _YEARS
    except ValueError:
        return False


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
    if tab == "waiting":
        return reverse("inbox")
    return reverse("queue", args=[tab])


def counts(person: Person) -> dict[str, str]:
    return {tab: Queue(person, tab, Filters()).count() for tab in ("waiting", "unknown", "failed")}


class Queue:
    """Reads batches of candidates, newest first, and keeps those that belong until a page is full."""

    def __init__(self, person: Person, tab: str, filters: Filters) -> None:
        self.person = person
        self.caller = Caller(person, "browser")
        self.tab = tab
        self.filters = filters
        self.pasted_id = id_or_none(filters.q.rstrip("/").rpartition("/")[2])  # an operation's id, or its link
        self.search = None
        if filters:
            self.search = Search(filters.q, by_approver=bool(filters.approver))
            self._agent = Agent.objects.filter(name=filters.agent).first() or Agent(pk=0)
            self._approver = Person.objects.filter(email__iexact=filters.approver).first() or Person(pk=0)

    def fold_groups(self) -> list[Entry]:
        """Returns the groups that wait, whose members are then left out of the list. A search finds each by itself."""
        filters = self.filters
        if self.tab != "waiting" or any([filters.q, filters.approver, filters.start, filters.end]):
            return []
        groups = entries.waiting_for(self.person, filters.channel, filters.agent)
        self._scope.without_groups = [group.id for group in groups]
        return groups

    def find(self, size: int, before: UUID | None = None) -> Found:
        """Those whose request id or remote id was asked for stand first, however old they are."""
        if self.filters.fault:
            return Found()
        by_reference = self.search.by_reference if self.search else []
        found = self._walk(size, before, skipped=by_reference)
        if before is None:
            found.ids = self._keep(by_reference, by_words=False) + found.ids
        return found

    def count(self) -> str:
        found = self.find(MAX_COUNT)
        if found.next:
            return f"{len(found.ids)}+"
        return str(len(found.ids))

    def after(self, id: UUID) -> UUID | None:
        """The one to open next: further down the list, else from its top."""
        following = self.find(1, before=id).ids or self.find(2).ids
        return next((other for other in following if other != id), None)

    def _walk(self, size: int, before: UUID | None, skipped: list[UUID]) -> Found:
        deadline = monotonic() + MAX_SECONDS
        ids: list[UUID] = []
        reached = None
        for number, batch in enumerate(filter(None, self._candidates(before))):
            enough = monotonic() > deadline if self.search else number >= MAX_BATCHES
            if reached and enough:
                return Found(ids, reached, cut_short=True)
            ids += self._keep([id for id in batch if id not in skipped], by_words=not self.pasted_id)
            reached = batch[-1]
            if len(ids) > size:
                return Found(ids[:size], ids[size - 1])
        return Found(ids)

    # Finding candidates

    @cached_property
    def _scope(self) -> listing.Scope:
        if self.tab == "waiting":
            return listing.under_review(self.person)
        scope = listing.visible(self.caller, _STATES[self.tab])
        if self.tab == "failed":  # with those that a provider took, and later could not deliver
            owned = permissions.owned_channels(self.person)
            late = listing.needing_attention(FINAL).values_list("id", "channel", "audience")
            for id, channel, audience in late[: listing.MAX_LISTED]:
                if self.person.reads_all or channel in owned or permissions.is_in_audience(self.person, audience):
                    scope.extra.append(id)
        return scope

    def _candidates(self, before: UUID | None) -> Iterator[list[UUID]]:
        """What is still open is little enough to walk. For the rest, the index leads."""
        filters = self.filters
        indexed = any([filters.q, filters.channel, filters.agent, filters.approver])
        no_days = (filters.start or filters.end) and not self._span
        no_words = filters.q and self.search and not self.search.terms
        if self.pasted_id:
            yield [self.pasted_id]
        elif no_days or no_words:
            return
        elif self.search and indexed and self.tab in ("all", "done"):
            yield from self.search.candidates(self._labels(), self._scope.extra, before, self._span)
        else:
            yield from self._walk_scope(before)

    def _walk_scope(self, before: UUID | None) -> Iterator[list[UUID]]:
        if self._span:
            before = min(before or listing.MAX_ID, UUID(int=max(self._span).int + 1))
        size = BATCH
        while True:
            ids = self._scope.newest(size, before)
            yield ids
            if len(ids) < size or (self._span and ids[-1] <= min(self._span)):
                return
            before = ids[-1]
            if self.search and self.search.is_current:
                size = 4 * BATCH

    @cached_property
    def _span(self) -> list[UUID]:
        """The first and last operations of the period. Several, since events follow the ids only roughly."""
        period = self.filters.period(self.person)
        if not period:
            return []
        between = (listing.first_id_at(period[0] - ID_DRIFT), listing.first_id_at(period[1] + ID_DRIFT))
        ids = Operation.objects.filter(id__range=between).values_list("id", flat=True)
        return [*ids.order_by("id")[:SPAN_END], *ids.order_by("-id")[:SPAN_END]]

    def _labels(self) -> list[list[str]]:
        """A match in the index has one label of each group."""
        audiences = sorted({words.label("audience", part.values[1]) for part in self._scope.ranges})
        groups = [audiences or [words.label("nothing", "")]]
        if self.filters.channel:
            groups.append([words.label("channel", self.filters.channel)])
        if self.filters.agent:
            groups.append([words.label("agent", self._agent.pk)])
        if self.filters.approver:
            groups.append([words.label("approver", self._approver.pk)])
        return groups

    # Testing them

    def _keep(self, ids: list[UUID], *, by_words: bool) -> list[UUID]:
        """The cheapest tests come first."""
        kept = ids
        if kept and self.search:
            kept = self._filter(kept)
            if by_words:
                kept = self.search.matching(kept)
            kept = self._belonging(kept)
        if kept and self.tab == "waiting":
            kept = listing.awaiting(self.person, kept)
        passed = set(kept)
        return [id for id in ids if id in passed]

    def _filter(self, ids: list[UUID]) -> list[UUID]:
        tests = Q()
        if self.filters.channel:
            tests &= Q(channel=self.filters.channel)
        if self.filters.agent:
            tests &= Q(agent_id=self._agent.pk)
        if self._span:
            tests &= Q(created_at__range=self.filters.period(self.person))
        if self.filters.approver:
            tests &= Q(Exists(Decision.objects.filter(operation=OuterRef("id"), person_id=self._approver.pk)))
        if not tests:
            return ids
        # Selected, not filtered by, so that the database is not tempted by another index.
        judged = Operation.objects.filter(id__in=ids).annotate(passes=tests).values_list("id", "passes")
        return [id for id, passes in judged if passes]

    def _belonging(self, ids: list[UUID]) -> list[UUID]:
        operations = []
        for operation in Operation.objects.filter(id__in=ids).only(*_TESTED):
            late_failure = self.tab == "failed" and operation.final and operation.needs_attention_since
            if (operation.state in _STATES[self.tab] or late_failure) and permissions.may_see(self.caller, operation):
                operations.append(operation)
        if self.filters.approver:
            return [id for id, emails in approvers_of_each(operations).items() if self._approver.email in emails]
        return [operation.id for operation in operations]
