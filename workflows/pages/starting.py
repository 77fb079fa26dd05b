"""Run now: a form with a field for each input that the active version refers to."""

from typing import Any
from uuid import uuid4

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.pages.access import admins_only, person_of
from content import intake
from workflows.engine import runs
from workflows.language.inputs import Input, inputs_of
from workflows.models import Workflow


class StartForm(forms.Form):
    input = forms.CharField(required=False)  # as JSON, for what has no field

    def __init__(self, workflow: Workflow, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.inputs: list[Input] = []
        if workflow.active:
            self.inputs = inputs_of(workflow.active.graph)
        for each in self.inputs:
            self.fields[f"value-{each.name}"] = _field_for(each)
            if each.keeps_its_type and not each.structured:
                label = "This is a number or other JSON, not text"
                self.fields[f"json-{each.name}"] = forms.BooleanField(label=label, required=False)

    def input_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name != "input"]

    def clean(self) -> None:
        if self.errors:
            return
        try:
            self.given = dict(_parsed({"input": self.cleaned_data["input"]}).input)
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None
        for each in self.inputs:
            self._take(each)

    def _take(self, field: Input) -> None:
        name = f"value-{field.name}"
        text = self.cleaned_data[name].replace("\r\n", "\n")
        if not text:
            if field.required and field.name not in self.given:
                self.add_error(name, "The workflow needs this.")
        elif field.structured or self.cleaned_data.get(f"json-{field.name}"):
            try:
                self.given[field.name] = intake.read_json(text)
            except intake.Invalid as invalid:
                self.add_error(name, invalid.faults[0].message)
        else:
            self.given[field.name] = text


def _parsed(body: dict[str, Any]) -> runs.Start:
    return done(answer_of(intake.parse, runs.Start, body))


def _field_for(field: Input) -> forms.CharField:
    hints = []
    if field.structured:
        hints.append("A list or an object, as JSON.")
    if not field.required:
        hints.append("Only some branches need it.")
    label = field.name.replace("_", " ").capitalize()
    return forms.CharField(label=label, required=False, help_text=" ".join(hints), widget=forms.Textarea({"rows": 1}))


@require_POST
@admins_only
def start(request: HttpRequest, id: int) -> HttpResponse:
    """The form carries a key, so that a double click starts one run."""
    workflow = get_object_or_404(Workflow, id=id)
    form, status = StartForm(workflow, request.POST), 422
    if form.is_valid():
        try:
            fields = _parsed({"input": form.given, "key": request.POST.get("key")})
            run, _ = runs.start(person_of(request).actor, workflow, fields.input, key=fields.key)
            return redirect("workflows:run", run.id)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
            status = refusal.status
    return render(request, "workflows/start.html", {"workflow": workflow, "form": form, "key": uuid4()}, status=status)
