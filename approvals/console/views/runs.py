from collections import Counter, defaultdict
from typing import Any

from django.db.models import Max, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from approvals import runs as summaries
from approvals.config import config
from approvals.console.pages import admin_page, list_query, page
from approvals.runs import UNDELIVERED
from content import masking
from ledger.models import Agent, Operation, Run, Step
from ledger.states import RAN_WITH_ERROR, State

PAGE_SIZE = 25
SEARCHED = 20_000  # the newest runs, for part of a name; a whole name is found at any age
SAMPLED = 200  # of a run's operations, in the list

_TONE_OF = defaultdict(str, pending="info", failed="error", failed_after_sending="error", ran_with_error="error")
_TONE_OF |= dict.fromkeys(["approved", "sending", "sent", "answered", "done"], "success")
_TONE_OF |= dict.fromkeys(["unknown", "abandoned", "expired", "unavailable"], "warning")
_STEP_LABELS = {"done": "Done", "empty": "Nothing found", "unavailable": "Source unavailable", "failed": "Failed"}


@admin_page
def runs(request: HttpRequest) -> HttpResponse:
    words, before = list_query(request)
    newest_first = Run.objects.order_by("-id")
    if before:
        newest_first = newest_first.filter(id__lt=before)
    if words:
        agents = list(Agent.objects.values_list("id", flat=True))
        oldest = (Run.objects.aggregate(id=Max("id"))["id"] or 0) - SEARCHED
        recent = newest_first.filter(Q(name__icontains=words) | Q(agent__name__iexact=words), id__gt=oldest)
        exact = Run.objects.filter(agent__in=agents, name=words).values_list("id", flat=True)
        newest_first = newest_first.filter(id__in=[*exact, *recent.values_list("id", flat=True)[: PAGE_SIZE + 1]])
    found = list(newest_first.select_related("agent")[: PAGE_SIZE + 1])
    shown = found[:PAGE_SIZE]
    unfinished = Step.objects.filter(run__in=shown).exclude(outcome__in=summaries.FINISHED, warning="")
    outcomes = defaultdict(set)
    for id, outcome in unfinished.values_list("run_id", "outcome").distinct():
        outcomes[id].add(outcome)
    listed = [_row(run, outcomes[run.pk]) for run in shown]
    older = shown[-1].pk if len(found) > PAGE_SIZE else None
    context = {"rows": listed, "older": older, "before": before, "q": words, "caps": config().runs}
    return page(request, "console/runs.html", "runs", **context)


def _row(run: Run, step_problems: set[str]) -> dict[str, Any]:
    operations = Operation.objects.of_run(run.agent_id, run.name)
    newest = operations.order_by("-id").values_list("state", "receipt__failed", "receipt__status")[:SAMPLED]
    states = Counter(_outcome(*row) for row in newest)
    return {
        "run": run,
        "name": masking.mask(run.name),
        "cost": summaries.plain(run.cost),
        "badges": _badges(states, at_least=states.total() == SAMPLED),
        "degraded": bool(step_problems) or any(_TONE_OF[state] in ("warning", "error") for state in states),
        "failed": Step.Outcome.FAILED in step_problems,
    }


def _outcome(state: str, reported_as_failed: bool | None, status: str | None) -> str:
    if status == RAN_WITH_ERROR:
        return RAN_WITH_ERROR
    if state == State.SENT and reported_as_failed:
        return UNDELIVERED
    return state


def _badges(states: dict[str, int], *, at_least: bool = False) -> list[tuple[str, str]]:
    suffix = "+" if at_least else ""
    return [(_TONE_OF[s], f"{n:,}{suffix} {s.replace('_', ' ')}") for s, n in sorted(states.items())]


@admin_page
def run(request: HttpRequest, id: int) -> HttpResponse:
    summary = summaries.summary(get_object_or_404(Run.objects.select_related("agent"), pk=id))
    steps = [(_TONE_OF[step.outcome], _STEP_LABELS[step.outcome], step) for step in summary.steps]
    context = {"summary": summary, "badges": _badges(summary.outcome_counts), "steps": steps, "caps": config().runs}
    return page(request, "console/run.html", "runs", **context)
