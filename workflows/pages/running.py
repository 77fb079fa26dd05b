"""A run's pages. Admins see all of it. The owner of a channel on which it failed sees its states, but no data."""

from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from adapters import exact
from approvals import permissions
from approvals.config import config
from approvals.pages.requests import admins_only, person_of, signed_in
from content import masking
from ledger.models import Run
from workflows.engine import runs
from workflows.language.graph import Node
from workflows.language.references import spelled
from workflows.models import NodeState, Result, WorkflowRun
from workflows.pages import definitions, picture
from workflows.pages.forms import act, number_in

MAX_CARDS = 50
LARGE_OUTPUT = 100_000  # characters; masking and drawing more makes a page slow, so that is done only on request

# The worst first: a node in a loop takes the tone of its worst item.
_TONES: dict[str, str] = {
    "failed": "error",
    "failed after sending": "error",
    "ran, with an error": "error",
    "unknown": "warning",
    "unavailable": "warning",
    "changes requested": "info",
    "to approve": "info",
    "running": "info",
    "waiting": "info",
    "approved": "info",
    "sending": "info",
    "sent": "success",
    "done": "success",
}


def _word(result: Result) -> str:
    """A send stands as its operation does."""
    if not result.operation:
        return str(result.state)
    if result.operation.ran_with_error:
        return "ran, with an error"
    if result.operation.failed_after_sending:
        return "failed after sending"
    return result.operation.state.replace("_", " ").replace("pending", "to approve")


def _cost(result: Result) -> Decimal:
    if result.operation and result.operation.route in config().channels:
        return result.cost + result.operation.attempts * config().channels[result.operation.route].cost
    return result.cost


def _money(cost: Decimal) -> str:
    return f"{round(cost, 6).normalize():f} {config().runs.currency}" if cost else ""


class _NodeSummary:
    """One node in one run: over all its items, or with `single` for one."""

    def __init__(self, node: Node, results: list[Result], link: str = "", *, single: bool = False) -> None:
        self.node, self.results, self.link = node, results, link
        self.name, self.kind = masking.mask(node.name), definitions.kind_of(node)
        self.cost = _money(sum(map(_cost, results), Decimal(0)))
        words = Counter(map(_word, results))
        self.tone = next((tone for word, tone in _TONES.items() if word in words), "idle")
        self.state = ", ".join(f"{n} {word}" for word, n in words.most_common()) or "not reached"
        self.single = None
        if results and (single or not node.loop):
            self.single, self.state = results[0], _word(results[0])

    def caption(self, *, with_output: bool) -> picture.Caption:
        lines = [self.kind, " · ".join(filter(None, [self.state, self.cost]))]
        if not with_output:
            return picture.Caption(lines, self.tone)
        output = self.single.excerpt if self.single and self.node.type != "send" else ""
        return picture.Caption([*lines, output], self.tone, self.link)


def _is_news(result: Result | None) -> bool:
    if result is None or result.failed_on:  # that is among the failures
        return False
    return result.state == NodeState.UNAVAILABLE or (result.operation_id is not None and not result.settled)


def _visible(request: HttpRequest, id: int) -> WorkflowRun:
    person = person_of(request)
    handed_over = Result.objects.failed_on_any_of(permissions.owned_channels(person)).filter(run_id=id)
    if not person.reads_all and not handed_over.exists():
        raise PermissionDenied("A run's page is for admins and, while a read has failed, for that channel's owners.")
    return get_object_or_404(WorkflowRun.objects.select_related("workflow", "version").defer("input"), id=id)


def handed_over(request: HttpRequest) -> HttpResponse:
    failed = Result.objects.failed_on_any_of(permissions.owned_channels(person_of(request)))
    listed = WorkflowRun.objects.unpurged().for_listing().filter(id__in=failed.values("run_id"))
    return render(request, "workflows/handed_over.html", {"runs": listed[:50]})


@signed_in
def run(request: HttpRequest, id: int) -> HttpResponse:
    found, person = _visible(request, id), person_of(request)
    by_node = defaultdict(list)
    for result in found.results.for_display().defer("gaps", "comments", "started_at"):
        by_node[result.node].append(result)
    graph = found.version.graph
    summaries = [_NodeSummary(n, by_node[n.id], f"{found.path}nodes/{n.index}/") for n in graph.order]
    owned = permissions.owned_channels(person)
    failures = [(s, r) for s in summaries for r in s.results if r.state == NodeState.FAILED or r.failed_on]
    spent = Run.objects.filter(agent_id=found.workflow.agent_id, name=found.name).first() or Run()
    context = {
        "run": found,
        "picture": picture.draw(graph, {s.node: s.caption(with_output=person.reads_all) for s in summaries}),
        "failures": [(s, r) for s, r in failures if person.reads_all or r.failed_on in owned][:20],
        "may_retry": runs.retriable(found).exists(),
        "cost": _money(spent.cost),
        "calls": spent.calls,
    }
    if person.reads_all:
        notable = set(sorted(summaries, key=lambda s: s.tone in ("success", "idle"))[:MAX_CARDS])
        context["summaries"] = [summary for summary in summaries if summary in notable]
        context["left_out"] = len(summaries) - len(notable)
        context["news"] = [(s, s.single) for s in summaries if _is_news(s.single)][:5]
    return render(request, "workflows/run.html", context)


@admins_only
def node(request: HttpRequest, id: int, index: int) -> HttpResponse:
    """A node's output or, for one in a loop, the list of its items."""
    found = _visible(request, id)
    shown = next((n for n in found.version.graph.order if n.index == index), None)
    if shown is None:
        raise Http404
    results = list(found.results.for_display().filter(node=shown.id))
    chosen = [result for result in results if not shown.loop or str(result.item + 1) == request.GET.get("item")]
    rows = [_NodeSummary(shown, [result], f"?item={result.item + 1}", single=True) for result in chosen or results]
    context: dict[str, Any] = {"run": found, "summary": _NodeSummary(shown, results), "rows": rows, "output": None}
    for result in chosen:
        context |= {"chosen": result, "comments": masking.mask_value(result.comments)}
        if len(result.output) > LARGE_OUTPUT and "whole" not in request.GET:
            context |= {"output": result.excerpt, "whole_size": len(result.output.encode())}
        elif result.output:
            context["output"] = spelled(masking.mask_value(exact.loads(result.output)))
    return render(request, "workflows/node.html", context)


@require_POST
@signed_in
def try_again(request: HttpRequest, id: int) -> HttpResponse:
    found, success = _visible(request, id), "The failed nodes run again. Whatever they lead to still needs approval."
    act(request, lambda actor: runs.try_again(actor, found, number_in(request.POST, "retries")), success)
    return redirect("workflows:run", id) if person_of(request).is_admin else redirect("workflows:index")


@require_POST
@admins_only
def cancel(request: HttpRequest, id: int) -> HttpResponse:
    found, success = _visible(request, id), "The run is cancelled, and its unsent operations are withdrawn."
    act(request, lambda actor: runs.cancel(actor, found), success)
    return redirect("workflows:run", id)
