"""What reviewers did with each agent's proposals."""

from collections import Counter
from datetime import UTC, date, timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.http import content_disposition_header

from approvals.console.charts import Chart, Column
from approvals.console.pages import PAGE_SIZE, admin_page, page
from approvals.learning import edits, examples, figures, jobs
from approvals.learning.models import DailyCount, Outcome
from approvals.pages.requests import number
from ledger.audit.export import MEDIA_TYPES
from ledger.models import Agent

# By the days shown: the days in one column, and the columns to a tick.
PERIODS = {7: (1, 2), 30: (1, 7), 91: (7, 3), 364: (28, 3)}
_LABELS = {7: "7 days", 30: "30 days", 91: "3 months", 364: "1 year"}


def _period(request: HttpRequest) -> dict[str, Any]:
    days = number(request.GET, "days")
    if days not in PERIODS:
        days = 30
    first_day = timezone.now().astimezone(UTC).date() - timedelta(days=days - 1)
    return {"days": days, "first_day": first_day, "periods": _LABELS.items(), "behind": jobs.is_behind()}


@admin_page
def learning(request: HttpRequest) -> HttpResponse:
    period = _period(request)
    pairs = figures.grouped(figures.since(period["first_day"]), "agent_id", "channel")
    names = dict(Agent.objects.values_list("id", "name"))
    rows = sorted(((names[id], channel, shares) for (id, channel), shares in pairs.items()), key=_busiest_first)
    shown = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    return page(request, "console/learning.html", "learning", shown=shown, outcomes=Outcome.labels, **period)


def _busiest_first(row: tuple[str, str, figures.Shares]) -> tuple[int, str, str]:
    return -row[2].total, row[0], row[1]


@admin_page
def lessons(request: HttpRequest, name: str, channel: str) -> Any:
    agent = get_object_or_404(Agent, name=name)
    query = examples.Query(agent.pk, [channel])
    if request.GET.get("format") == "jsonl":
        download = content_disposition_header(True, f"sendoff-reviews-{agent}-{channel}.jsonl") or ""
        headers = {"Content-Disposition": download}
        return StreamingHttpResponse(examples.export(query), content_type=MEDIA_TYPES["jsonl"], headers=headers)
    period = _period(request)
    counts = figures.since(period["first_day"]).filter(agent=agent, channel=channel)
    shares, scores = figures.grouped(counts)[()], figures.by_score(counts)
    context = {
        "agent": agent,
        "channel": channel,
        "shares": shares,
        "scores": scores,
        "agreement": figures.agreement(scores),
        "edits": edits.commonest(query),
        "comments": figures.latest_comments(agent.pk, channel),
        "outcomes": Outcome.labels,
    }
    chart = _over_time(counts, shares, period["first_day"], period["days"])
    return page(request, "console/lessons.html", "learning", chart=chart, **context, **period)


def _over_time(counts: QuerySet[DailyCount], whole: figures.Shares, first_day: date, days: int) -> Chart:
    width, tick_every = PERIODS[days]
    by_day = figures.grouped(counts, "day")
    columns = []
    for n in range(days // width):
        start = first_day + timedelta(days=n * width)
        found = sum((by_day[(start + timedelta(days=later),)].counts for later in range(width)), Counter[str]())
        label = f"{start.day} {start:%b}"
        tick = label if n % tick_every == tick_every // 2 else ""
        columns.append(Column(label if width == 1 else f"From {label}", tick, [found[outcome] for outcome in Outcome]))
    axis = "Day, in UTC" if width == 1 else f"{width} days"
    return Chart("Over time", f"{whole.total:,}", "reviewed", axis, [str(label) for label in Outcome.labels], columns)
