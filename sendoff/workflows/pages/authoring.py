"""Listing, writing, drafting and activating workflows. All of it is for admins."""

from difflib import unified_diff
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from adapters import exact, intake, masking
from approvals.actions import Refusal
from approvals.web.access import admins_only, person_of, signed_in
from ledger import jobs
from ledger.models import Agent
from sendoff.config import config
from sendoff.workflows import catalog, drafting
from sendoff.workflows.language import parsing, validation
from sendoff.workflows.language.graph import Error, Graph
from sendoff.workflows.models import Draft, Run, Version, Workflow
from sendoff.workflows.pages import definitions, running

_STARTER = {"nodes": [{"id": "start", "type": "trigger", "name": "Start", "config": {}}], "edges": []}


@signed_in
def index(request: HttpRequest) -> HttpResponse:
    if not person_of(request).is_admin:
        return running.handed_over(request)
    last = Subquery(Run.objects.filter(workflow=OuterRef("pk")).order_by("-id").values("id")[:1])
    workflows: list[Any] = list(
        Workflow.objects.select_related("active").defer("active__text").annotate(last_id=last).order_by("name")
    )
    last_runs = Run.objects.defer("input").in_bulk([workflow.last_id for workflow in workflows if workflow.last_id])
    context = {
        "rows": [(workflow, last_runs.get(workflow.last_id)) for workflow in workflows],
        "statistics": drafting.statistics(),
        "drafts": Draft.objects.defer("text").order_by("-id")[:5],
    }
    return render(request, "workflows/index.html", context)


@admins_only
def workflow(request: HttpRequest, id: int, number: int | None = None) -> HttpResponse:
    """One version: the one asked for, else the active one, else the newest."""
    found = get_object_or_404(Workflow, id=id)
    version = found.active or found.newest if number is None else _version(id, number)
    obstacles = list(catalog.obstacles(version.graph))
    before = int(text) if (text := request.GET.get("before", "")).isdecimal() and len(text) < 18 else 2**62
    listed = list(
        found.runs.filter(id__lt=before).select_related("version").defer("input", "version__text").order_by("-id")[:11]
    )
    context = {
        "workflow": found,
        "version": version,
        "is_active": version.id == found.active_id,
        "about": masking.mask_value({key: version.graph.document.get(key) for key in ("name", "description")}),
        "schedule": definitions.schedule_of(version.graph),
        "shown": definitions.show(version.graph, obstacles),
        "errors": obstacles,
        "warnings": [] if obstacles else validation.warnings_in(version.graph),
        "changes": _changes(found.active, version) if found.active and found.active != version else None,
        "draft": Draft.objects.filter(saved=version).defer("text").last(),
        "versions": found.versions.defer("text").order_by("-number")[:20],
        "runs": listed[:10],
        "older": listed[9].id if listed[10:] else None,
        "agents": Agent.objects.filter(is_active=True)
        .exclude(id__in=Workflow.objects.values("agent"))
        .order_by("name"),
        "key": uuid4(),
        "starters": set(found.starters.values_list("name", flat=True)),
    }
    return render(request, "workflows/workflow.html", context)


def _version(id: int, number: int | None) -> Version:
    return get_object_or_404(get_object_or_404(Workflow, id=id).versions.all(), number=number)


def _masked_text(document: Any) -> str:
    return exact.pretty(masking.mask_value(document))


def _changes(old: Version, new: Version) -> list[tuple[str, list[str]]]:
    """The lines that differ, part by part, which keeps the comparison of large workflows quick."""

    def parts(graph: Graph) -> dict[str, Any]:
        edges = sorted(f"{e.source.id} -> {e.target.id} {e.when}".strip() for n in graph.order for e in n.outgoing)
        nodes = {f"node {n.id}": {"type": n.type, "name": n.name, "config": n.written} for n in graph.order}
        return nodes | {"edges": edges}

    def lines(part: Any) -> list[str]:
        if isinstance(part, dict):
            return [line.rstrip(",") for line in _masked_text(part).splitlines()]
        return part or []

    before, after = parts(old.graph), parts(new.graph)
    changed = {
        name: (before.get(name), after.get(name)) for name in after | before if before.get(name) != after.get(name)
    }
    return [(name, list(unified_diff(lines(a), lines(b), n=1, lineterm=""))[2:]) for name, (a, b) in changed.items()]


@admins_only
def edit(request: HttpRequest, id: int | None = None, number: int | None = None) -> HttpResponse:
    """A new workflow, or a new version made from an old one."""
    base = None if id is None else _version(id, number)
    return _editor(
        request, base, base.workflow.name if base else "", exact.pretty(exact.loads(base.text) if base else _STARTER)
    )


@admins_only
def draft(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Draft, id=id)
    if found.saved:
        return redirect("workflows:version", found.saved.workflow.id, found.saved.number)
    if not found.finished_at:
        return render(request, "workflows/drafting.html", {"draft": found})
    return _editor(request, found.base, found.name, found.text or (found.base.text if found.base else ""), found)


def _editor(
    request: HttpRequest, base: Version | None, name: str, text: str, draft: Draft | None = None
) -> HttpResponse:
    """Secrets in `text` are shown as masks, and put back when the form returns."""
    original, posted, refusal = parsing.read_text(text), request.POST, None
    text = posted.get("definition", _masked_text(original.document) if original.nodes else masking.mask(text))
    graph = drafting.unmasked(parsing.read_text(text), original.document)
    name, intent = name if base else posted.get("name", name), posted.get("intent")
    try:
        if (
            intent in ("save", "draft")
            and not base
            and Workflow.objects.filter(name=catalog.checked_name(name)).exists()
        ):
            raise Refusal(409, "exists", "There is already a workflow of that name. Choose another, or edit that one.")
        if intent == "draft":
            return _request_draft(request, name, base)
        if intent == "save" and not validation.errors_in(graph):
            version = catalog.save(person_of(request).actor, name, graph)
            return redirect("workflows:version", version.workflow.id, version.number)
    except Refusal as refused:
        refusal = " ".join(f"The {fault.path} {fault.message}." for fault in refused.faults) or refused.message
    checked = intent in ("validate", "save") or bool(draft and draft.text)
    errors: list[Error] = validation.errors_in(graph) if checked else []
    context = {
        "base": base,
        "name": name,
        "text": intake.printable(text),
        "wish": posted.get("wish", draft.wish if draft else ""),
        "draft": None if posted else draft,
        "models": list(config().models),
        "refusal": refusal,
        "checked": checked,
        "errors": errors,
        "warnings": validation.warnings_in(graph) if checked and not errors else [],
        "shown": definitions.show(graph, errors) if checked else None,
    }
    return render(
        request, "workflows/edit.html", context, status=422 if refusal or (errors and intent == "save") else 200
    )


@transaction.atomic
def _request_draft(request: HttpRequest, name: str, base: Version | None) -> HttpResponse:
    wish, model = request.POST.get("wish", ""), request.POST.get("model", "")
    asked = drafting.request(person_of(request).actor, name, wish, base, model)
    jobs.schedule(drafting.JOB, str(asked.id))
    return redirect("workflows:draft", asked.id)


@require_POST
@admins_only
def activate(request: HttpRequest, id: int, number: int) -> HttpResponse:
    version = _version(id, number)
    running.act(request, lambda actor: catalog.activate(actor, version), f"Version {number} is active.")
    return redirect("workflows:version", id, number)


@require_POST
@admins_only
def deactivate(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Workflow, id=id)
    running.act(request, lambda actor: catalog.deactivate(actor, found), "No more runs start. Those under way go on.")
    return redirect("workflows:workflow", id)


@require_POST
@admins_only
def starters(request: HttpRequest, id: int) -> HttpResponse:
    found, names = get_object_or_404(Workflow, id=id), request.POST.getlist("agent")
    running.act(request, lambda actor: catalog.set_starters(actor, found, names), "Saved who may start it.")
    return redirect("workflows:workflow", id)
