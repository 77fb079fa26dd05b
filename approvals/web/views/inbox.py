"""The lists: waiting for me, all, unknown, failed and done."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals import evidence, explanations, permissions
from approvals.config import config
from approvals.models import Person
from approvals.pages import requests
from approvals.pages.requests import person_of, signed_in
from approvals.web import queues, selection
from approvals.web.queues import Filters, Queue
from approvals.web.selection import Seen
from ledger.models import Agent, Operation

PAGE = 50
UNKNOWNS = 100
OUTAGE_GAP = timedelta(minutes=15)  # a longer one separates two outages


@dataclass(frozen=True)
class Row:
    operation: Operation
    approved_at: datetime | None  # known only for an unknown send
    hold: str  # why it is not ticked along with the others
    box: Seen
    ticked: bool

    @property
    def since(self) -> datetime:
        return self.operation.needs_attention_since or self.operation.updated_at


@dataclass(frozen=True)
class Outage:
    channel: str
    start: datetime
    rows: list[Row]  # oldest first

    @property
    def seconds(self) -> float:
        return (self.rows[-1].since - self.start).total_seconds()

    @property
    def can_look_up(self) -> bool:
        return self.channel in config().routes and config().routes[self.channel].adapter.lookup() is not None


@signed_in
@require_safe
def page(request: HttpRequest, tab: str = "waiting") -> HttpResponse:
    person = person_of(request)
    filters = Filters.read(request.GET)
    before = requests.id_or_none(request.GET.get("before", ""))
    queue = Queue(person, tab, filters)
    groups = queue.fold_groups()
    found = queue.find(UNKNOWNS if tab == "unknown" else PAGE, before)
    counts = queues.counts(person)
    rows = _rows(found.operations, tab)
    context: dict[str, Any] = {
        "tab": tab,
        "title": queues.TABS[tab],
        "tabs": [(name, label, queues.url_of(name), counts.get(name)) for name, label in queues.TABS.items()],
        "filters": filters,
        "channels": sorted({*config().channels, filters.channel} - {""}),
        "agents": sorted({*Agent.objects.values_list("name", flat=True)[:500], filters.agent} - {""}),
        "approvers": sorted({*Person.objects.values_list("email", flat=True)[:1000], filters.approver} - {""}),
        "still_indexing": filters.q and queue.search and queue.search.is_far_behind,
        "found": found,
        "groups": [] if before else groups,
        "before": before,
        "rows": rows,
        "visit": selection.new_visit(),
    }
    if tab == "waiting" and person.is_admin and config().policies:
        context["stuck_rules"] = permissions.unsatisfiable_rules(list(Person.objects.filter(is_active=True)))
    if tab == "unknown":
        context["outages"] = _outages(rows)
        context["shown_again"] = selection.is_shown_again(request)
    return render(request, "web/inbox.html", context)


@signed_in
@require_safe
def pulse(request: HttpRequest) -> HttpResponse:
    """For the pages' scripts: the tabs' counts or, before a form is sent, whose session this is."""
    if "session" in request.GET:
        return JsonResponse({"person": str(request.user.pk), "csrf_token": get_token(request)})
    return JsonResponse(queues.counts(person_of(request)))


def _rows(operations: list[Operation], tab: str) -> list[Row]:
    held = explanations.reasons_to_hold(operations)
    approved = evidence.approval_times(operations) if tab == "unknown" else {}
    rows = []
    for operation in operations:
        hold = held.get(operation.id, "")
        seen = Seen.of(operation)
        if hold:  # not the bulk page's mark for it, so that it starts unticked there too
            seen = replace(seen, mark=selection.LEFT_OUT)
        rows.append(Row(operation, approved.get(operation), hold, seen, ticked=tab == "unknown" and not hold))
    return rows


def _outages(rows: list[Row]) -> list[Outage]:
    """The latest first."""
    outages: list[Outage] = []
    for row in sorted(rows, key=lambda row: (row.operation.route, row.since)):
        route = row.operation.route
        if not outages or outages[-1].channel != route or row.since - outages[-1].rows[-1].since > OUTAGE_GAP:
            outages.append(Outage(route, row.since, []))
        outages[-1].rows.append(row)
    return sorted(outages, key=lambda outage: outage.start, reverse=True)
