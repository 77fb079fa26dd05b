from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q
from django.http import Http404, HttpRequest, StreamingHttpResponse
from django.utils import timezone

from approvals import evidence_file
from approvals.actions import controls
from approvals.console import decisions
from approvals.console.pages import PAGE_SIZE, actor_of, admin_page, button, list_query, page
from approvals.models import Person
from approvals.pages.requests import auditors_may_post, number
from content import intake, masking
from ledger.audit import export
from ledger.audit.models import Checkpoint
from ledger.models import Control, Event

SEARCHED = 20_000  # system events for each page of a search


class ExportForm(forms.Form):
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))
    format = forms.ChoiceField(choices=[("jsonl", "JSONL"), ("csv", "CSV")])

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", "This is before the first day.")


@admin_page
@auditors_may_post
def audit(request: HttpRequest) -> Any:
    form = ExportForm(request.POST if button(request) == "export" else None)
    if form.is_valid():
        return _export(request, **form.cleaned_data)
    words, before = list_query(request)
    email = intake.printable(request.GET.get("person", "")).strip().lower()
    person = Person.objects.filter(email=email).first()
    if email and person is None:
        raise Http404
    top = min(before or 2**31, Control.objects.get().seq + 1)
    bottom = max(top - SEARCHED, 1)
    chain = Event.objects.filter(operation=None, seq__lt=top, seq__gte=bottom).order_by("-seq")
    for text in filter(None, [words, email]):
        chain = chain.filter(Q(kind__icontains=text) | Q(actor__icontains=text) | Q(data__icontains=text))
    events = list(chain[:PAGE_SIZE])
    reached = events[-1].seq if len(events) == PAGE_SIZE else bottom
    rows = [(event, masking.mask(event.actor), _facts(event)) for event in events]
    checkpoint = Checkpoint.objects.only("number", "at", "hash").order_by("number").last()
    paging = {"older": reached if reached > 1 else None, "before": before, "q": words}
    context = {
        "rows": rows,
        "form": form,
        "checkpoint": checkpoint,
        "found": decisions.find(words, person, number(request.GET, "decided_before")),
        "person": person,
        "everyone": Person.objects.order_by("email").values_list("email", flat=True)[:1000],
        "checked": _check(request) if button(request) == "check" else None,
    }
    return page(request, "console/audit.html", "audit", **context, **paging)


def _check(request: HttpRequest) -> evidence_file.Check:
    file = request.FILES.get("evidence")
    if file is None:
        return evidence_file.Check(["Choose the file that was downloaded from an operation's evidence page."])
    return evidence_file.check(file.read())


def _facts(event: Event) -> list[tuple[str, str]]:
    given = {name: value for name, value in event.facts.items() if value not in (None, "")}
    return [(name.replace("_", " "), _spelled(name, value)[:500]) for name, value in given.items()]


def _spelled(name: str, value: Any) -> str:
    if name == "token" and len(str(value)) <= 4:
        return f"…{value}"
    if name == "channels" and not value:
        return "all"
    if name == "digest":
        return str(value)[:12]
    value = masking.mask_value({name: value})[name]
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return str(value)


def _export(request: HttpRequest, since: date | None, until: date | None, format: str) -> StreamingHttpResponse:
    controls.note(actor_of(request), "audit.exported", format=format, since=since, until=until)
    start = end = None
    if since:
        start = datetime.combine(since, time(), UTC)
    if until and until < date.max:
        end = datetime.combine(until, time(), UTC) + timedelta(days=1)
    name = f"sendoff-audit-{timezone.now():%Y-%m-%d}.{format}"
    return StreamingHttpResponse(
        export.stream(format, export.select(since=start, until=end)),
        content_type=export.MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )
