"""Listing, activating, starting, renaming and deleting workflows. All of it is for admins."""

from typing import Any
from uuid import uuid4

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from approvals.actions import Refusal
from approvals.pages.requests import admins_only, person_of, signed_in
from content import masking
from ledger.models import Agent
from workflows import catalog, drafting
from workflows.engine import runs
from workflows.language import validation
from workflows.models import Workflow, WorkflowDraft, WorkflowRun
from workflows.pages import definitions, running
from workflows.pages.editor import version_or_404
from workflows.pages.forms import StartForm, act, number_in, parse_start, words_of


@signed_in
def index(request: HttpRequest) -> HttpResponse:
    if not person_of(request).reads_all:
        return running.handed_over(request)
    deleted = "deleted" in request.GET
    last = Subquery(WorkflowRun.objects.filter(workflow=OuterRef("pk")).order_by("-id").values("id")[:1])
    listed = Workflow.objects.filter(deleted_at__isnull=not deleted).select_related("active", "agent")
    workflows: list[Any] = list(listed.annotate(last_id=last).order_by("name"))
    last_runs = WorkflowRun.objects.defer("input").in_bulk([each.last_id for each in workflows if each.last_id])
    drafts = WorkflowDraft.objects.filter(saved__workflow__deleted_at=None).defer("text", "start")
    context = {
        "rows": [(each, last_runs.get(each.last_id), masking.mask(catalog.fault_of(each))) for each in workflows],
        "deleted": deleted,
        "any_deleted": Workflow.objects.exclude(deleted_at=None).exists(),
        "statistics": drafting.statistics(),
        "drafts": drafts.order_by("-id")[:5],
    }
    return render(request, "workflows/index.html", context)


@admins_only
def workflow(request: HttpRequest, id: int, number: int | None = None) -> HttpResponse:
    """One version: the one asked for, else the active one, else the newest."""
    found = get_object_or_404(Workflow, id=id)
    version = found.active or found.newest
    if number is not None:
        version = version_or_404(id, number)
    obstacles = catalog.obstacles(version.graph)
    listed = list(found.runs.for_listing().filter(id__lt=number_in(request.GET, "before") or 2**62)[:11])
    agents = Agent.objects.filter(is_active=True).exclude(id__in=Workflow.objects.values("agent"))
    context = {
        "workflow": found,
        "version": version,
        "is_active": version.id == found.active_id,
        "about": masking.mask_value({key: version.graph.document.get(key) for key in ("name", "description")}),
        "schedule": definitions.schedule_of(version.graph),
        "shown": definitions.show(version.graph, obstacles),
        "errors": obstacles,
        "draft": WorkflowDraft.objects.filter(saved=version).defer("text").last(),
        "versions": found.versions.defer("text").order_by("-number")[:20],
        "runs": listed[:10],
        "agents": agents.order_by("name"),
        "key": uuid4(),
        "form": StartForm(found),
        "fault": catalog.fault_of(found),
        "allowed_agents": set(found.allowed_agents.values_list("name", flat=True)),
    }
    if not obstacles:
        context["warnings"] = validation.warnings_in(version.graph)
    if found.active and found.active != version:
        context["changes"] = definitions.changes(found.active, version)
    if len(listed) > 10:
        context["older"] = listed[9].id
    return render(request, "workflows/workflow.html", context)


@require_POST
@admins_only
def activate(request: HttpRequest, id: int, number: int) -> HttpResponse:
    version, replacing = version_or_404(id, number), number_in(request.POST, "replacing")
    act(request, lambda actor: catalog.activate(actor, version, replacing=replacing), f"Version {number} is active.")
    return redirect("workflows:version", id, number)


@require_POST
@admins_only
def deactivate(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Workflow, id=id)
    act(request, lambda actor: catalog.deactivate(actor, found), "No more runs start. Those under way go on.")
    return redirect("workflows:workflow", id)


@require_POST
@admins_only
def allow_agents(request: HttpRequest, id: int) -> HttpResponse:
    """Only the boxes that were changed count, so an old page undoes nothing that was saved since."""
    found = get_object_or_404(Workflow, id=id)
    ticked, shown = set(request.POST.getlist("agent")), set(request.POST.getlist("was"))
    allowed = set(found.allowed_agents.values_list("name", flat=True))
    names = sorted((allowed - (shown - ticked)) | (ticked - shown))
    act(request, lambda actor: catalog.set_allowed_agents(actor, found, names), "Saved who may start it.")
    return redirect("workflows:workflow", id)


@require_POST
@admins_only
def rename(request: HttpRequest, id: int) -> HttpResponse:
    found, name = get_object_or_404(Workflow, id=id), request.POST.get("name", "")
    try:
        catalog.rename(person_of(request).actor, found, name, was=request.POST.get("was"))
    except Refusal as refusal:
        context = {"workflow": found, "name": name, "refusal": words_of(refusal)}
        return render(request, "workflows/rename.html", context, status=refusal.status)
    messages.success(request, f"It is now called {catalog.checked_name(name)}.")
    return redirect("workflows:workflow", id)


@admins_only
def delete(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Workflow, id=id)
    context = {"workflow": found, "unfinished": found.runs.unfinished().count()}
    if request.method != "POST":
        if found.deleted_at:
            return redirect("workflows:workflow", id)
        return render(request, "workflows/delete.html", context)
    try:
        catalog.delete(person_of(request).actor, found, cancel_runs="cancel_runs" in request.POST)
    except Refusal as refusal:
        return render(request, "workflows/delete.html", context | {"refusal": refusal.message}, status=refusal.status)
    messages.success(request, "The workflow is deleted. Its runs stay on record.")
    return redirect("workflows:index")


@require_POST
@admins_only
def start(request: HttpRequest, id: int) -> HttpResponse:
    """The form carries a key, so that a double click starts one run."""
    workflow = get_object_or_404(Workflow, id=id)
    form, status = StartForm(workflow, request.POST), 422
    if form.is_valid():
        try:
            fields = parse_start({"input": form.given, "key": request.POST.get("key")})
            run, _ = runs.start(person_of(request).actor, workflow, fields.input, key=fields.key)
            return redirect("workflows:run", run.id)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
            status = refusal.status
    return render(request, "workflows/start.html", {"workflow": workflow, "form": form, "key": uuid4()}, status=status)
