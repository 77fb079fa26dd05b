"""The form of Run now, and what all the workflows' pages share in taking a form."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, QueryDict

from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.pages.requests import person_of
from content import intake
from workflows.engine import runs
from workflows.language.scopes import Input, inputs_of
from workflows.models import Workflow


def number_in(values: QueryDict, name: str) -> int | None:
    text = values.get(name, "")
    if text.isdecimal() and len(text) < 10:
        return int(text)
    return None


def words_of(refusal: Refusal) -> str:
    if refusal.status == 422 and refusal.faults:
        return " ".join(f"The {fault.path} {fault.message}." for fault in refusal.faults)
    return refusal.message


def act(request: HttpRequest, action: Callable[[str], None], success: str) -> None:
    try:
        action(person_of(request).actor)
        messages.success(request, success)
    except Refusal as refusal:
        messages.error(request, words_of(refusal))


class StartForm(forms.Form):
    """A field for each input that the active version refers to."""

    input = forms.CharField(required=False)  # as JSON, for what has no field

    def __init__(self, workflow: Workflow, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.inputs = inputs_of(workflow.active.graph) if workflow.active else []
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
            self.given = dict(parse_start({"input": self.cleaned_data["input"]}).input)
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


def parse_start(body: dict[str, Any]) -> runs.Start:
    return done(answer_of(intake.parse, runs.Start, body))


def _field_for(field: Input) -> forms.CharField:
    hints = []
    if field.structured:
        hints.append("A list or an object, as JSON.")
    if not field.required:
        hints.append("Only some branches need it.")
    label = field.name.replace("_", " ").capitalize()
    return forms.CharField(label=label, required=False, help_text=" ".join(hints), widget=forms.Textarea({"rows": 1}))
