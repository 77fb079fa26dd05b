"""Writing a workflow: as JSON, by describing it to a model, or by filling in a template."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from adapters import exact
from approvals.actions import Refusal
from approvals.config import config
from approvals.pages.access import admins_only, person_of
from content import intake, masking
from ledger import jobs
from workflows import catalog, drafting
from workflows.language import parsing, validation
from workflows.language.graph import Graph
from workflows.models import Workflow, WorkflowDraft, WorkflowVersion
from workflows.pages import changes, definitions, template_form
from workflows.pages.submissions import number_in, words_of

BLANK = {"nodes": [{"id": "start", "type": "trigger", "name": "Start", "config": {}}], "edges": []}
NOT_DRAFTED = (
    "Nothing was saved: Save takes only the JSON, and your description is not in it yet. "
    "Press “Draft with a model”, or clear the description to save the JSON as it is."
)


@dataclass(frozen=True)
class _Opened:
    """What the editor held before anyone typed in it."""

    name: str
    text: str
    base: WorkflowVersion | None = None
    draft: WorkflowDraft | None = None
    originals: list[str] = field(default_factory=list)  # other texts that hold the secrets behind its masks


@admins_only
def new(request: HttpRequest) -> HttpResponse:
    return _editor(request, _Opened("", exact.pretty(BLANK)))


@admins_only
def edit(request: HttpRequest, id: int, number: int) -> HttpResponse:
    base = get_object_or_404(get_object_or_404(Workflow, id=id).versions.all(), number=number)
    return _editor(request, _Opened(base.workflow.name, base.text, base))


@admins_only
def draft(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(WorkflowDraft, id=id)
    if found.saved:
        return _to_version(found.saved)
    if not found.finished_at:
        return render(request, "workflows/drafting.html", {"draft": found})
    name, text = found.name, exact.pretty(BLANK)
    if found.base:
        name, text = found.base.workflow.name, found.base.text
    originals = [*found.originals, found.start, found.wish, found.text]
    return _editor(request, _Opened(name, found.text or found.start or text, found.base, found, originals))


def _to_version(version: WorkflowVersion) -> HttpResponse:
    return redirect("workflows:version", version.workflow.id, version.number)


def _editor(request: HttpRequest, opened: _Opened) -> HttpResponse:
    """Secrets are shown as masks, and put back when the form returns."""
    posted, base = request.POST, opened.base
    text = posted.get("definition")
    if text is None:
        text = _masked(opened.text)
    graph = drafting.unmasked(parsing.read_text(text), base, opened.originals)
    intent, seen, refusal = posted.get("intent"), _newest_seen(request, opened), None
    is_checked = intent in ("validate", "save") or bool(opened.draft and opened.draft.text)
    errors = []
    if is_checked:
        errors = validation.errors_in(graph) or list(validation.emptiness(graph))
    try:
        if intent == "draft":
            return _request_draft(request, opened, text, seen)
        if intent == "save" and _has_undrafted_words(request, opened):
            errors, is_checked = [], False
            raise Refusal(422, "not_drafted", NOT_DRAFTED)
        if intent == "save" and not errors:
            return _to_version(_save(request, opened, graph, seen))
    except Refusal as refused:
        refusal = refused
    context: dict[str, Any] = {
        "base": base,
        "name": _name(request, opened),
        "text": intake.printable(text),
        "wish": posted.get("wish", _first_wish(opened)),
        "models": list(config().models),
        "model": posted.get("model"),
        "key": uuid4(),
        "seen": seen,
        "errors": errors,
    }
    if opened.draft and not posted:
        context["draft"] = opened.draft
    if not base and not opened.draft and not posted:
        context["starters"] = template_form.available()
    if is_checked:
        context |= _findings(graph, errors)
    status = 200
    if refusal:
        context |= {"refusal": words_of(refusal)} | _conflict(refusal, base, seen)
        status = refusal.status
    elif errors and intent == "save":
        status = 422
    return render(request, "workflows/edit.html", context, status=status)


def _masked(text: str) -> str:
    graph = parsing.read_text(text)
    if graph.nodes:
        return changes.masked_text(graph.document)
    return masking.mask(text)


def _name(request: HttpRequest, opened: _Opened) -> str:
    if opened.base:
        return opened.name
    return request.POST.get("name", opened.name)


def _first_wish(opened: _Opened) -> str:
    if opened.draft:
        return opened.draft.wish
    return ""


def _has_undrafted_words(request: HttpRequest, opened: _Opened) -> bool:
    return request.POST.get("wish", "").split() not in ([], _first_wish(opened).split())


def _newest_seen(request: HttpRequest, opened: _Opened) -> int:
    """The number of the workflow's newest version when its author began."""
    if opened.base is None:
        return 0
    if request.method == "POST":
        return number_in(request.POST, "seen") or opened.base.number
    if opened.draft:
        return opened.draft.newest_seen or opened.base.number
    return opened.base.workflow.newest.number


def _findings(graph: Graph, errors: list[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {"shown": definitions.show(graph, errors)}
    if not errors:
        found |= {"is_valid": True, "warnings": validation.warnings_in(graph)}
    return found


def _conflict(refusal: Refusal, base: WorkflowVersion | None, seen: int) -> dict[str, Any]:
    """Once its author has been shown the other's changes, the next Save goes through."""
    if base is None or refusal.code != "stale":
        return {}
    newest, known = base.workflow.newest, base.workflow.versions.filter(number=seen).first()
    return {"newer": newest, "changes": changes.between(known or base, newest), "seen": newest.number}


def _save(request: HttpRequest, opened: _Opened, graph: Graph, seen: int) -> WorkflowVersion:
    actor = person_of(request).actor
    if opened.base:
        return catalog.change(actor, opened.base.workflow, graph, seen)
    return catalog.create(actor, _name(request, opened), graph)


@transaction.atomic
def _request_draft(request: HttpRequest, opened: _Opened, text: str, seen: int) -> HttpResponse:
    if parsing.read_text(text).document == BLANK:
        text = ""
    asked = drafting.request(
        person_of(request).actor,
        _name(request, opened),
        request.POST.get("wish", ""),
        opened.base,
        request.POST.get("model", ""),
        editing=drafting.Editing(text, opened.originals, seen, request.POST.get("key", "")),
    )
    jobs.enqueue(drafting.JOB, str(asked.id))
    return redirect("workflows:draft", asked.id)


@admins_only
def from_template(request: HttpRequest, key: str) -> HttpResponse:
    form_class = next((starter for starter in template_form.ALL if starter.key == key), None)
    if form_class is None:
        raise Http404
    if request.method != "POST":
        return render(request, "workflows/starter.html", {"form": form_class()})
    form = form_class(request.POST)
    if form.is_valid():
        try:
            return _to_version(catalog.create(person_of(request).actor, form.cleaned_data["name"], form.graph))
        except Refusal as refusal:
            form.add_error("name", words_of(refusal))
    return render(request, "workflows/starter.html", {"form": form}, status=422)
