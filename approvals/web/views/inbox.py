"""The lists: waiting for me, all, unknown, failed and done."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from approvals import evidence
from approvals.config import config
from approvals.models import Person
from approvals.policies import quorum
from approvals.web import queues
from approvals.web.access import person_of, signed_in
from approvals.web.queues import Filters, Queue
from approvals.web.views import requests
from ledger.models import Agent, Operation

PAGE, UNKNOWNS = 50, 100
LULL = timedelta(minutes=15)  # a longer one separates two outages


@dataclass(frozen=True)
class Outage:
    channel: str
    rows: list[tuple[Operation, datetime | None]]  # oldest first, each with when it was approved

    @property
    def start(self) -> datetime:
        return _since(self.rows[0][0])

    @property
    def seconds(self) -> float:
        return (_since(self.rows[-1][0]) - self.start).total_seconds()

    @property
    def can_look_up(self) -> bool:
        return self.channel in config().routes and config().routes[self.channel].adapter.lookup() is not None


@signed_in
@require_safe
def page(request: HttpRequest, tab: str = "waiting") -> HttpResponse:
    person, filters = person_of(request), Filters.read(request.GET)
    before = requests.id_or_none(request.GET.get("before", ""))
    found = Queue(person, tab, filters).find(UNKNOWNS if tab == "unknown" else PAGE, before)
    counts = queues.counts(person)
    context = {
        "tab": tab,
        "title": queues.TABS[tab],
        "tabs": [(name, label, queues.url_of(name), counts.get(name)) for name, label in queues.TABS.items()],
        "filters": filters,
        "carried": filters if tab == "waiting" else "",
        "channels": sorted({*config().channels, filters.channel} - {""}),
        "agents": sorted({*Agent.objects.values_list("name", flat=True)[:500], filters.agent} - {""}),
        "found": found,
        "before": before,
        "outages": sorted(_outages(found.operations), key=lambda o: o.start, reverse=True) if tab == "unknown" else [],
        "stuck_rules": _stuck_rules() if person.is_admin and tab == "waiting" else [],
    }
    return render(request, "web/inbox.html", context)


@signed_in
@require_safe
def pulse(request: HttpRequest) -> HttpResponse:
    return JsonResponse(queues.counts(person_of(request)))


def _since(operation: Operation) -> datetime:
    return operation.trouble_since or operation.updated_at


def _outages(operations: list[Operation]) -> Iterator[Outage]:
    approved = evidence.approval_times(operations)
    for channel, group in groupby(sorted(operations, key=lambda op: (op.route, _since(op))), lambda op: op.route):
        outage = Outage(channel, [])
        for operation in group:
            if outage.rows and _since(operation) - _since(outage.rows[-1][0]) > LULL:
                yield outage
                outage = Outage(channel, [])
            outage.rows.append((operation, approved.get(operation)))
        yield outage


def _stuck_rules() -> list[tuple[str, str]]:
    everyone = Person.objects.filter(is_active=True).only("email", "groups", "is_active")
    return quorum.unsatisfiable_rules(list(everyone)) if config().policies else []
