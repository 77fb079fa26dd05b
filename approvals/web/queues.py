"""The inbox's tabs: what each holds for one person, under a search and filters."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from typing import Self
from urllib.parse import urlencode
from uuid import UUID

from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone

from adapters import exact, intake
from approvals import listing, permissions
from approvals.callers import Caller
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.terms import thaw
from approvals.web.index import words
from approvals.web.index.finding import Search
from ledger import reading, rows
from ledger.models import Agent, Operation, Version
from ledger.states import FINAL, State

TABS = {"waiting": "Waiting for me", "all": "All", "unknown": "Unknown", "failed": "Failed", "done": "Done"}
MAX_COUNT = 200  # past this a tab says "200+"
AT_ONCE = MAX_COUNT + 1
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


@dataclass(frozen=True)
class Filters:
    q: str = ""
    channel: str = ""
    agent: str = ""

    @classmethod
    def read(cls, query: QueryDict) -> Self:
        return cls(**{name: intake.printable(query.get(name, "")).strip()[:300] for name in cls.__annotations__})

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        """As the end of a URL."""
        return f"?{urlencode({name: value for name, value in vars(self).items() if value})}" if self else ""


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
        self.search = Search(self.filters.q) if self.filters else None

    def find(self, size: int, before: UUID | None = None) -> Found:
        found, give_up = Found(), time.monotonic() + PATIENCE
        reached = None
        for done, candidates in enumerate(self._candidates(before)):
            if reached and candidates and (time.monotonic() > give_up if self.search else done >= PLAIN_PATIENCE):
                return Found(found.ids, reached, cut_short=True)
            found.ids += self._kept(candidates) if candidates else []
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

    def _candidates(self, before: UUID | None) -> Iterator[list[UUID]]:
        """What is still open is little enough to walk. For the rest, the words lead."""
        if id := self._id_asked_for:
            yield [id]
        elif self.search and self.tab in ("all", "done") and (self.search.wanted or not self.filters.q):
            if labels := self._labels():
                yield from self.search.candidates(labels, self._scope.extra, before)
        elif not (self.search and self.filters.q) or self.search.wanted:
            size = AT_ONCE
            while ids := self._scope.newest(size, before):
                yield ids
                if len(ids) < size:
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
        return groups if groups[0] else [[words.label("nothing", "")]] * bool(self._scope.extra)

    def _kept(self, ids: list[UUID]) -> list[UUID]:
        """The cheapest tests come first."""
        kept = self._filtered(ids) if self.filters.channel or self.filters.agent else ids
        if kept and self.search:
            kept = kept if self._id_asked_for else list(self.search.matching(kept))
            kept = [operation.id for operation in reading.operations(kept) if self._belongs(operation)] if kept else []
        passed = set(self._awaiting_me(kept) if kept and self.tab == "waiting" else kept)
        return [id for id in ids if id in passed]

    def _filtered(self, ids: list[UUID]) -> list[UUID]:
        channel, agent = self.filters.channel, self._agent_id or 0
        tests: dict[str, object] = {"channel = %s": channel} if channel else {}
        tests |= (
            {"agent_id + 0 = %s": agent} if self.filters.agent else {}
        )  # adding 0 keeps the agent's index out of it
        sql = " AND ".join(["SELECT id FROM ledger_operation WHERE id IN %s", *tests])
        return [listing.as_id(id) for (id,) in rows.query(sql, ids, *tests.values())]

    def _belongs(self, operation: Operation) -> bool:
        late_failure = self.tab == "failed" and operation.final and operation.trouble_since is not None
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
