"""The page on which people name a colleague for while they are away, and admins consent."""

from datetime import UTC, datetime, time, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.actions import Refusal, cover
from approvals.models import Person
from approvals.pages.requests import caller_of, number, person_of, signed_in
from approvals.pages.templatetags.pages import zone_named

_FIELDS = {"starts_at": "first_day", "ends_at": "last_day"}


class CoverForm(forms.Form):
    absent = forms.ChoiceField(label="Who is away", required=False)
    colleague = forms.ChoiceField(label="Who decides meanwhile")
    first_day = forms.DateField(widget=forms.DateInput({"type": "date"}))
    last_day = forms.DateField(widget=forms.DateInput({"type": "date"}), help_text="It ends by itself after this day.")

    def __init__(self, me: Person, *args: Any) -> None:
        super().__init__(*args)
        self.me = me
        others = [person for person in Person.objects.exclude(pk=me.pk).order_by("email") if person.can_decide]
        choices = [(person.email, f"{person.name} ({person})" if person.name else person.email) for person in others]
        myself = [(me.email, "Me")] if me.is_admin else []
        self.fields["colleague"].choices = [("", "Choose…"), *choices, *myself]  # type: ignore[attr-defined]
        self.fields["absent"].choices = [*myself, *choices]  # type: ignore[attr-defined]
        if not me.is_admin:
            del self.fields["absent"]

    def clean_last_day(self) -> Any:
        day = self.cleaned_data["last_day"]
        if day.year > 9000:
            raise forms.ValidationError("This is too far off.")
        return day

    def body(self) -> dict[str, Any]:
        """Days are in the zone that times are shown in: the person's own, the browser's, or UTC."""
        zone = zone_named(self.me.time_zone or self.data.get("zone", "")) or UTC
        given = self.cleaned_data
        return {
            "absent": given.get("absent"),
            "colleague": given["colleague"],
            "starts_at": datetime.combine(given["first_day"], time(), zone),
            "ends_at": datetime.combine(given["last_day"] + timedelta(days=1), time(), zone),
        }

    def show(self, refusal: Refusal) -> None:
        for fault in refusal.faults:
            name = _FIELDS.get(fault.path, fault.path)
            self.add_error(name if name in self.fields else None, f"This {fault.message}.")
        if not refusal.faults:
            self.add_error(None, refusal.message)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    me, action = person_of(request), request.POST.get("do")
    form = CoverForm(me, request.POST if action == "arrange" else None)
    if action in ("consent", "end"):
        _change(request, action)
        return redirect("cover")
    if form.is_valid():
        try:
            made = cover.arrange(caller_of(request), form.body())
        except Refusal as refusal:
            form.show(refusal)
        else:
            waits = " It waits for an admin's consent." if made.awaiting_consent else ""
            messages.success(request, f"{made.colleague} is named as cover for {made.absent}.{waits}")
            return redirect("cover")
    rows = [(each, cover.may_consent(me, each), cover.may_end(me, each)) for each in cover.visible(caller_of(request))]
    return render(request, "web/cover.html", {"form": form, "rows": rows})


def _change(request: HttpRequest, action: str) -> None:
    caller, id = caller_of(request), number(request.POST, "cover")
    try:
        if action == "consent":
            messages.success(request, f"You consented to the cover of {cover.consent(caller, id)}.")
        else:
            messages.success(request, f"The cover of {cover.end(caller, id)} has ended. Its votes so far stand.")
    except Refusal as refusal:
        messages.error(request, refusal.message)
