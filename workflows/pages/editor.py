"""Writing a workflow: as JSON, by describing it to a model, or by filling in a template."""

from typing import Any
from uuid import uuid4

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from adapters import exact
from approvals.actions import Refusal
from approvals.config import config
from approvals.pages.requests import admins_only, person_of
from content import intake, masking
from ledger import jobs
from workflows import catalog, drafting
from workflows.language import parsing, validation
from workflows.language.graph import Graph
from workflows.models import Workflow, WorkflowDraft, WorkflowVersion
from workflows.pages import definitions, template_form
from workflows.pages.forms import number_in, words_of

BLANK = {"nodes": [{"id": "start", "type": "trigger", "name": "Start", "config": {}}], "edges": []}
NOT_DRAFTED = (
    "Nothing was saved: Save takes only the JSON, and your description is not in it yet. "
    "Press “Draft with a model”, or clear the description to save the JSON as it is."
)


class _Editor:
    """One request to the editor. Secrets are shown as masks, and put back when the form returns."""

    def __init__(
        self, request: HttpRequest, base: WorkflowVersion | None = None, draft: WorkflowDraft | None = None
    ) -> None:
        self.request, self.posted = request, request.POST
        self.base, self.draft = base, draft
        self.name, self.wish, text = "", "", exact.pretty(BLANK)
        self.originals: list[str] = []  # other texts that hold the secrets behind its masks
        self.seen = 0  # the number of the workflow's newest version when its author began
        if base:
            text, self.seen = base.text, base.workflow.newest.number
        if draft:
            self.name, self.wish, text = draft.name, draft.wish, draft.text or draft.start or text
            self.originals = [*draft.originals, draft.start, draft.wish, draft.text]
        if base and request.method == "POST":
            self.seen = number_in(self.posted, "seen") or base.number
        elif base and draft:
            self.seen = draft.newest_seen or base.number
        self.name = base.workflow.name if base else self.posted.get("name", self.name)
        self.text = self.posted["definition"] if "definition" in self.posted else _masked(text)

    def respond(self) -> HttpResponse:
        graph = drafting.unmasked(parsing.read_text(self.text), self.base, self.originals)
        intent = self.posted.get("intent")
        if intent == "save" and self.posted.get("wish", "").split() not in ([], self.wish.split()):
            return self._page({"refusal": NOT_DRAFTED}, 422)
        findings = {}
        if intent in ("validate", "save") or (self.draft and self.draft.text):
            findings = _findings(graph)
        actor = person_of(self.request).actor
        try:
            if intent == "draft":
                return self._request_draft(actor)
            if intent == "save" and not findings["errors"]:
                return _to_version(catalog.save_edited(actor, self.name, self.base, graph, self.seen))
        except Refusal as refusal:
            return self._page(findings | {"refusal": words_of(refusal)} | self._conflict(refusal), refusal.status)
        return self._page(findings, 422 if intent == "save" else 200)

    def _page(self, findings: dict[str, Any], status: int) -> HttpResponse:
        context: dict[str, Any] = {
            "base": self.base,
            "name": self.name,
            "text": intake.printable(self.text),
            "wish": self.posted.get("wish", self.wish),
            "models": list(config().models),
            "model": self.posted.get("model"),
            "key": uuid4(),
            "seen": self.seen,
        }
        if not self.posted:
            context["draft"] = self.draft
            if not self.base and not self.draft:
                context["templates"] = template_form.available()
        return render(self.request, "workflows/edit.html", context | findings, status=status)

    def _conflict(self, refusal: Refusal) -> dict[str, Any]:
        """Once its author has been shown the other's changes, the next Save goes through."""
        if self.base is None or refusal.code != "stale":
            return {}
        newest = self.base.workflow.newest
        known = self.base.workflow.versions.filter(number=self.seen).first() or self.base
        return {"newer": newest, "changes": definitions.changes(known, newest), "seen": newest.number}

    @transaction.atomic
    def _request_draft(self, actor: str) -> HttpResponse:
        text = "" if parsing.read_text(self.text).document == BLANK else self.text
        editing = drafting.Editing(text, self.originals, self.seen, self.posted.get("key", ""))
        wish, model = self.posted.get("wish", ""), self.posted.get("model", "")
        asked = drafting.request(actor, self.name, wish, self.base, model, editing=editing)
        jobs.enqueue(drafting.JOB, str(asked.id))
        return redirect("workflows:draft", asked.id)


def _masked(text: str) -> str:
    graph = parsing.read_text(text)
    if graph.nodes:
        return definitions.masked_text(graph.document)
    return masking.mask(text)


def _findings(graph: Graph) -> dict[str, Any]:
    errors = validation.errors_in(graph) or list(validation.emptiness(graph))
    found: dict[str, Any] = {"errors": errors, "shown": definitions.show(graph, errors)}
    if not errors:
        found |= {"is_valid": True, "warnings": validation.warnings_in(graph)}
    return found


def version_or_404(id: int, number: int) -> WorkflowVersion:
    return get_object_or_404(get_object_or_404(Workflow, id=id).versions.all(), number=number)


@admins_only
def new(request: HttpRequest) -> HttpResponse:
    return _Editor(request).respond()


@admins_only
def edit(request: HttpRequest, id: int, number: int) -> HttpResponse:
    return _Editor(request, version_or_404(id, number)).respond()


@admins_only
def draft(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(WorkflowDraft, id=id)
    if found.saved:
        return _to_version(found.saved)
    if not found.finished_at:
        return render(request, "workflows/drafting.html", {"draft": found})
    return _Editor(request, found.base, found).respond()


def _to_version(version: WorkflowVersion) -> HttpResponse:
    return redirect("workflows:version", version.workflow.id, version.number)


@admins_only
def from_template(request: HttpRequest, key: str) -> HttpResponse:
    if key not in template_form.templates():
        raise Http404
    if request.method != "POST":
        return render(request, "workflows/from_template.html", {"form": template_form.TemplateForm(key)})
    form = template_form.TemplateForm(key, request.POST)
    if form.is_valid():
        try:
            saved = catalog.save(person_of(request).actor, form.cleaned_data["name"], form.graph, must_be_new=True)
            return _to_version(saved)
        except Refusal as refusal:
            form.add_error("name", words_of(refusal))
    return render(request, "workflows/from_template.html", {"form": form}, status=422)
