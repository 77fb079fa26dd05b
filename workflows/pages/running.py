"""A run's pages. Admins see all of it. The owner of a channel on which it failed sees its states, but no data."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from adapters import exact
from approvals import permissions
from approvals.config import config
from approvals.models import Person
from approvals.pages.access import admins_only, person_of, signed_in
from content import masking
from ledger.models import Operation, Run
from ledger.states import State
from workflows.engine import runs
from workflows.language.graph import Node
from workflows.language.references import spelled
from workflows.models import ONCE, NodeState, Result, WorkflowRun
from workflows.pages import definitions, picture
from workflows.pages.submissions import act, number_in

MAX_CARDS = 50
LARGE_OUTPUT = 100_000  # characters; masking and drawing more makes a page slow, so that is done only on request

# The worst first: a node in a loop takes the tone of its worst item.
_TONES: dict[str, str] = {
    "failed": "error",
    "failed after sending": "error",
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
    if operation := result.operation if result.operation_id else None:
        if operation.failed_after_sending:
            return "failed after sending"
        return "to approve" if operation.state == State.PENDING else operation.state.replace("_", " ")
    return str(result.state)


def _money(cost: Decimal) -> str:
    return f"{round(cost, 6).normalize():f} {config().runs.currency}" if cost else ""


@dataclass
class _Standing:
    """One node in one run, over all its items."""

    node: Node
    results: list[Result]
    link: str

    def __post_init__(self) -> None:
        words = Counter(map(_word, self.results))
        self.tone = next((tone for word, tone in _TONES.items() if word in words), "idle")
        self.state = ", ".join(f"{n} {word}" if self.node.loop else word for word, n in words.most_common())
        self.state = self.state or "not reached"
        self.cost = _money(sum((result.cost + _sending_cost(result) for result in self.results), Decimal(0)))
        self.name, self.kind = masking.mask(self.node.name), definitions.kind_of(self.node)
        self.single = self.results[0] if self.results and not self.node.loop else None

    def caption(self, *, with_output: bool) -> picture.Caption:
        output = self.single.excerpt if with_output and self.single and self.node.type != "send" else ""
        lines = [self.kind, " · ".join(filter(None, [self.state, self.cost])), *[output] * with_output]
        return picture.Caption(lines, self.tone, self.link)


def _sending_cost(result: Result) -> Decimal:
    operation = result.operation if result.operation_id else None
    channel = config().channels.get(operation.route) if operation else None
    return operation.attempts * channel.cost if operation and channel else Decimal(0)


def _with_operations(results: QuerySet[Result]) -> list[Result]:
    found = list(results.order_by("item"))
    operations = {op.id: op for op in Operation.objects.load(id=[r.operation_id for r in found if r.operation_id])}
    for result in found:
        if result.operation_id:
            result.operation = operations[result.operation_id]
    return found


def _is_news(result: Result | None) -> bool:
    if result is None or result.failed_on:  # that is among the failures
        return False
    return result.state == NodeState.UNAVAILABLE or (result.operation_id is not None and not result.settled)


def _handed_to(person: Person) -> QuerySet[Result]:
    return Result.objects.filter(failed_on__gt="", failed_on__in=permissions.owned_channels(person))


def _visible(request: HttpRequest, id: int) -> WorkflowRun:
    person = person_of(request)
    if not person.is_admin and not _handed_to(person).filter(run_id=id).exists():
        raise PermissionDenied("A run's page is for admins and, while a read has failed, for that channel's owners.")
    return get_object_or_404(WorkflowRun.objects.select_related("workflow", "version").defer("input"), id=id)


def handed_over(request: HttpRequest) -> HttpResponse:
    failed = _handed_to(person_of(request)).filter(run__purged_at=None).values("run_id")
    listed = WorkflowRun.objects.filter(id__in=failed).select_related("workflow").defer("input").order_by("-id")[:50]
    return render(request, "workflows/handed_over.html", {"runs": listed})


@signed_in
def run(request: HttpRequest, id: int) -> HttpResponse:
    found, person, by_node = _visible(request, id), person_of(request), defaultdict(list)
    for result in _with_operations(found.results.defer("output", "gaps", "comments", "started_at")):
        by_node[result.node].append(result)
    graph, nodes = found.version.graph, reverse("workflows:run", args=[id]) + "nodes/"
    standings = [_Standing(n, by_node[n.id], f"{nodes}{n.index}/" * person.is_admin) for n in graph.order]
    owned = permissions.owned_channels(person)
    failures = [(s, r) for s in standings for r in s.results if r.state == NodeState.FAILED or r.failed_on]
    spent = Run.objects.filter(agent_id=found.workflow.agent_id, name=found.name).first()
    notable = {s.node for s in sorted(standings, key=lambda s: s.tone in ("success", "idle"))[:MAX_CARDS]}
    context = {
        "run": found,
        "picture": picture.draw(graph, {s.node: s.caption(with_output=person.is_admin) for s in standings}),
        "standings": [standing for standing in standings if standing.node in notable] if person.is_admin else [],
        "left_out": len(standings) - len(notable),
        "failures": [(s, r) for s, r in failures if person.is_admin or r.failed_on in owned][:20],
        "news": [(s, s.single) for s in standings if person.is_admin and _is_news(s.single)][:5],
        "may_retry": runs.retriable(found).exists(),
        "cost": _money(spent.cost) if spent else "",
        "calls": spent.calls if spent else 0,
    }
    return render(request, "workflows/run.html", context)


@admins_only
def node(request: HttpRequest, id: int, index: int) -> HttpResponse:
    """A node's output or, for one in a loop, the list of its items."""
    found = _visible(request, id)
    if (shown := next((n for n in found.version.graph.order if n.index == index), None)) is None:
        raise Http404
    results = _with_operations(found.results.filter(node=shown.id).defer("output"))
    item = request.GET.get("item", "") if shown.loop else str(ONCE + 1)
    chosen = next((result for result in results if str(result.item + 1) == item), None)
    rows = [_Standing(shown, [result], f"?item={result.item + 1}") for result in ([chosen] if chosen else results)]
    for row in rows:
        row.single, row.state = row.results[0], _word(row.results[0])
    context = {
        "run": found,
        "standing": _Standing(shown, results, ""),
        "rows": rows,
        "chosen": chosen,
        "comments": masking.mask_value(chosen.comments) if chosen else [],
    }
    return render(request, "workflows/node.html", context | _output(chosen, whole="whole" in request.GET))


def _output(result: Result | None, *, whole: bool) -> dict[str, str | int | None]:
    if result is None or not result.output:
        return {"output": None}
    if len(result.output) > LARGE_OUTPUT and not whole:
        return {"output": result.excerpt, "whole_size": len(result.output.encode())}
    return {"output": spelled(masking.mask_value(exact.loads(result.output)))}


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
