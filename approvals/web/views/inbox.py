"""The lists: waiting for me, all, unknown, failed and done."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals import evidence, holds
from approvals.config import config
from approvals.models import Person
from approvals.pages import requests
from approvals.pages.access import person_of, signed_in
from approvals.policies import quorum
from approvals.web import queues, selection
from approvals.web.filters import Filters
from approvals.web.queues import Queue
from approvals.web.selection import Box, Seen
from ledger.models import Agent, Operation

PAGE, UNKNOWNS = 50, 100
LULL = timedelta(minutes=15)  # a longer one separates two outages


@dataclass(frozen=True)
class Row:
    operation: Operation
    approved_at: datetime | None  # known only for an unknown send
    hold: str  # why it is not ticked along with the others
    box: Box


@dataclass(frozen=True)
class Outage:
    channel: str
    rows: list[Row]  # oldest first

    @property
    def start(self) -> datetime:
        return _since(self.rows[0])

    @property
    def seconds(self) -> float:
        return (_since(self.rows[-1]) - self.start).total_seconds()

    @property
    def can_look_up(self) -> bool:
        return self.channel in config().routes and config().routes[self.channel].adapter.lookup() is not None


@signed_in
@require_safe
def page(request: HttpRequest, tab: str = "waiting") -> HttpResponse:
    person, filters = person_of(request), Filters.read(request.GET)
    before = requests.id_or_none(request.GET.get("before", ""))
    queue = Queue(person, tab, filters)
    found = queue.find(UNKNOWNS if tab == "unknown" else PAGE, before)
    counts, rows = queues.counts(person), _rows(found.operations, tab)
    context: dict[str, Any] = {
        "tab": tab,
        "title": queues.TABS[tab],
        "tabs": [(name, label, queues.url_of(name), counts.get(name)) for name, label in queues.TABS.items()],
        "filters": filters,
        "carried": filters if tab == "waiting" else "",
        "channels": sorted({*config().channels, filters.channel} - {""}),
        "agents": sorted({*Agent.objects.values_list("name", flat=True)[:500], filters.agent} - {""}),
        "approvers": _approvers(filters.approver),
        "still_indexing": filters.q and queue.search and queue.search.is_far_behind,
        "found": found,
        "before": before,
        "rows": rows,
        "visit": selection.new_visit(),
        "stuck_rules": _stuck_rules() if person.is_admin and tab == "waiting" else [],
    }
    if tab == "unknown":
        context["outages"] = sorted(_outages(rows), key=lambda outage: outage.start, reverse=True)
        context["shown_again"] = selection.is_shown_again(request)
    return render(request, "web/inbox.html", context)


@signed_in
@require_safe
def pulse(request: HttpRequest) -> HttpResponse:
    """For the pages' scripts: the tabs' counts or, before a form is sent, whose session this is."""
    if "session" in request.GET:
        return JsonResponse({"person": str(request.user.pk), "csrf_token": get_token(request)})
    return JsonResponse(queues.counts(person_of(request)))


def _approvers(chosen: str) -> list[str]:
    """Also those who have left, since what they approved remains."""
    return sorted({*Person.objects.values_list("email", flat=True)[:1000], chosen} - {""})


def _rows(operations: list[Operation], tab: str) -> list[Row]:
    held = holds.reasons_to_hold(operations)
    approved = evidence.approval_times(operations) if tab == "unknown" else {}
    rows = []
    for operation in operations:
        hold = held.get(operation.id, "")
        seen = Seen.of(operation)
        if hold:  # not the bulk page's mark for it, so that it starts unticked there too
            seen = replace(seen, mark=selection.LEFT_OUT)
        rows.append(Row(operation, approved.get(operation), hold, Box(seen, suggested=tab == "unknown" and not hold)))
    return rows


def _since(row: Row) -> datetime:
    return row.operation.needs_attention_since or row.operation.updated_at


def _outages(rows: list[Row]) -> Iterator[Outage]:
    ordered = sorted(rows, key=lambda row: (row.operation.route, _since(row)))
    for channel, group in groupby(ordered, lambda row: row.operation.route):
        outage = Outage(channel, [])
        for row in group:
            if outage.rows and _since(row) - _since(outage.rows[-1]) > LULL:
                yield outage
                outage = Outage(channel, [])
            outage.rows.append(row)
        yield outage


def _stuck_rules() -> list[tuple[str, str]]:
    everyone = Person.objects.filter(is_active=True).only("email", "groups", "is_active")
    return quorum.unsatisfiable_rules(list(everyone)) if config().policies else []
