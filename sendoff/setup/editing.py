"""The page on which one subject is added, tested, changed or removed. It is the same for every kind."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from approvals.actions import Refusal, configure
from approvals.configuration.models import Revision
from approvals.console import groups
from approvals.console.pages import actor_of, button, page
from approvals.models import Person
from approvals.pages.requests import caller_of, number, person_of
from content import intake
from sendoff.config import Config, config
from sendoff.setup import previews, probes, wording
from sendoff.setup.forms.tables import TableForm
from sendoff.setup.merging import merge
from sendoff.setup.presets import Preset
from sendoff.setup.previews import Preview
from sendoff.setup.subjects import Rule, Subject, Table

STEPS = {"up": -1, "down": 1}


class NameForm(forms.Form):
    name = forms.RegexField(
        r"^\w[\w.-]*$",
        max_length=64,
        strip=True,
        help_text="What agents and rules call it. It cannot be changed later.",
        error_messages={"invalid": "Use letters, digits, dots, dashes and underscores, with no spaces."},
    )


def base_of(request: HttpRequest) -> Revision:
    """The revision that the posted form was drawn from, or else the present one."""
    if "version" not in request.POST:
        return configure.current()
    return Revision.objects.filter(number=number(request.POST, "version")).first() or configure.current()


class Editor:
    def __init__(self, request: HttpRequest, subject: Subject, then: str = "", **context: Any) -> None:
        """`then` is where to go once it is saved."""
        self.request = request
        self.subject = subject
        self.then = then
        self.now = configure.current()
        self.base = base_of(request)
        self.is_unnamed = subject.is_named and not subject.name
        self.shown = None if self.is_unnamed else subject.stored(self.base.layers)
        self.context: dict[str, Any] = {"subject": subject, "is_new": self.shown is None, **context}
        self.context["problem"] = config().unusable.get(subject.part)
        self.context["adapter"] = (self.shown or {}).get("adapter")

    def respond(self) -> HttpResponse:
        if self.shown is None and self.subject.is_named and not self.is_unnamed:
            raise Http404
        if self.subject.is_in_file(self.now.layers) or not person_of(self.request).is_admin:
            return self._read_only()
        listed = {key: preset for found in self.subject.choices.values() for key, preset in found.items()}
        presets = {key: preset for key, preset in listed.items() if preset.is_offered}
        preset = presets.get(self.request.GET.get("preset", ""))
        if len(presets) == 1:
            [preset] = presets.values()
        if self.shown is not None:
            return self._edit(self.shown, None)
        if presets and not preset:
            return self._page("setup/choose.html")
        return self._edit(preset.values if preset else {}, preset)

    def _page(self, template: str, status: int = 200) -> HttpResponse:
        response = page(self.request, template, self.subject.tab, **self.context)
        response.status_code = status
        return response

    def _read_only(self) -> HttpResponse:
        subject = self.subject
        if button(self.request) == "test" and subject.is_testable:
            self.context["test"] = probes.test(actor_of(self.request), config(), subject.part)
        elif button(self.request):
            messages.error(self.request, "Nothing was saved: sendoff.toml sets this, so change it there.")
        self.context["settings"] = list(wording.settings(self.shown or {}))
        self.context["in_file"] = subject.is_in_file(self.now.layers)
        return self._page("setup/read_only.html")

    def _edit(self, start: Table, preset: Preset | None) -> HttpResponse:
        request, subject = self.request, self.subject
        action = button(request)
        data = request.POST if action in ("save", "test", "more") else None
        self.form = TableForm(subject.specs(start), start, data, owner=actor_of(request))
        self.name_form = None
        if self.is_unnamed:
            self.name_form = NameForm(data, initial={"name": subject.free_name(preset, self.now.layers)})
        self.context |= {
            "form": self.form,
            "name_form": self.name_form,
            "preset": preset,
            "version": self.base.number,
            "action": action,
        }
        response = None
        if action in ("save", "test"):
            response = self._submit(action, start)
        elif action == "remove" and self.shown is not None:
            response = self._propose(subject.edits(self.now.layers, None), [f"This removes {subject.title}."])
        elif action in STEPS and isinstance(subject, Rule) and subject.stored(self.now.layers):
            response = self._propose(subject.edits(self.now.layers, subject.stored(self.now.layers), STEPS[action]), [])
        if response:
            return response
        everyone = Person.objects.filter(is_active=True).values_list("groups", flat=True)
        self.context |= {
            "form_sections": [section for section in subject.sections(self.form, preset) if section.parts],
            "groups": sorted({*groups.named_by_rules(config()), *(group for held in everyone for group in held)}),
        }
        if data is None and "preview" in self.context:
            return self._page("setup/confirm.html")
        return self._page("setup/edit.html", 422 if self.context.get("is_faulty") else 200)

    def _submit(self, action: str, start: Table) -> HttpResponse | None:
        subject = self.subject
        self.context["is_faulty"] = True
        if not self._takes_name() or not self.form.is_valid():
            return None
        entered = subject.kept(start, self.form, is_new=self.shown is None) | self.form.table
        table, remarks = self._with_others_edits(entered)
        try:
            table = subject.completed(table, self.now.layers)
        except intake.Invalid as error:
            self.form.add_faults(error.faults)
            return None
        self.context["is_faulty"] = False
        edits = subject.edits(self.now.layers, table)
        if action == "save":
            return self._propose(edits, remarks)
        plan = self._plan(edits)
        if plan and subject.is_testable:
            self.context["test"] = probes.test(actor_of(self.request), cast(Config, plan.config), subject.part)
        return None

    def _takes_name(self) -> bool:
        if self.name_form is None:
            return True
        if not self.name_form.is_valid():
            return False
        self.subject.name = self.name_form.cleaned_data["name"]
        if self.subject.stored(self.now.layers) is not None:
            self.name_form.add_error("name", f"There is already a {self.subject.noun} of this name.")
        return not self.name_form.errors

    def _with_others_edits(self, mine: Table) -> tuple[Table, list[str]]:
        """Joined with what was saved after the form was drawn, and sentences that say so."""
        theirs = self.subject.stored(self.now.layers)
        if theirs == self.shown:
            return mine, []
        if theirs is None:
            return mine, ["This was removed or renamed after you opened the page. Saving adds yours."]
        merged, replaced = merge(self.shown, mine, theirs)
        before, after = dict(wording.settings(self.shown or {})), dict(wording.settings(theirs))
        remarks = ["This was changed after you opened the page."]
        for key in sorted(before.keys() | after.keys()):
            if any(key == path or key.startswith(f"{path}.") for path in replaced):
                remarks.append(f"{key} is now {after.get(key, 'not set')}. Saving replaces that with yours.")
            elif before.get(key) != after.get(key):
                remarks.append(f"{key} is now {after.get(key, 'not set')}, and stays so.")
        return merged, remarks

    def _plan(self, edits: dict[str, Any]) -> configure.Plan | None:
        plan = configure.plan(caller_of(self.request), edits, base=self.now.number)
        if not plan.faults:
            return plan
        self.context["is_faulty"] = True
        if not self.form.is_bound:
            raise Refusal(422, "invalid", f"Nothing changed. {'; '.join(map(str, plan.faults))}.")
        self.form.add_faults(_within(self.subject.path, fault) for fault in plan.faults)
        return None

    def _propose(self, edits: dict[str, Any], remarks: list[str]) -> HttpResponse | None:
        """Saves it, unless there is something to read first."""
        request = self.request
        listing = reverse(f"console:{self.subject.tab}")
        try:
            plan = self._plan(edits)
            if plan is None:
                return None
            if not plan.differences:
                messages.info(request, "There was nothing to change.")
                return redirect(listing)
            preview = Preview(plan, remarks)
            mark = previews.mark_of(self.now.number, edits)
            if request.POST.get("previewed") == mark or not preview.is_needed:
                return previews.save(request, plan, self._after_saving(edits) or listing)
        except Refusal as refusal:
            if not self.form.is_bound:
                raise
            self.form.add_error(None, refusal.message)  # so that nothing typed is lost
            self.context["is_faulty"] = True
            return None
        self.context |= {"preview": preview, "mark": mark}
        return None

    def _after_saving(self, edits: dict[str, Any]) -> str:
        if edits[self.subject.part] is None:
            return ""
        return self.then


def _within(path: str, fault: intake.Fault) -> intake.Fault:
    """With its path counted from the table at `path`, if it lies in there."""
    if fault.path == path or fault.path.startswith((f"{path}.", f"{path}[")):
        return intake.Fault(fault.path.removeprefix(path).removeprefix("."), fault.message)
    return intake.Fault("", str(fault))
