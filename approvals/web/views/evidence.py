"""One operation whole: a page to print, and the same as a file."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from adapters import exact
from approvals import evidence_file, previews
from approvals.pages import requests
from approvals.pages.requests import signed_in


@signed_in
@require_safe
def page(request: HttpRequest, id: UUID) -> HttpResponse:
    operation = requests.visible(request, id)
    document = evidence_file.document(id)
    stored = {version.number: version for version in operation.versions.all()}
    for version in document["versions"]:
        place = version["destination"]
        version["preview"] = previews.masked(operation, stored[version["number"]])
        version["place"] = previews.spelled(place)
        version["fallback"] = previews.spelled(place.get("fallback", {}))
    for decision in document["decisions"]:
        decision["answer"] = "" if decision["answer"] is None else exact.pretty(decision["answer"])
    context = {
        "operation": operation,
        "document": document,
        "receipt": [(name.replace("_", " "), _spelled(value)) for name, value in (document["receipt"] or {}).items()],
    }
    return render(request, "web/evidence_page.html", context)


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else exact.pretty(value)


@signed_in
@require_safe
def download(request: HttpRequest, id: UUID) -> HttpResponse:
    requests.visible(request, id)
    text = evidence_file.as_text(evidence_file.document(id))
    headers = {"Content-Disposition": f'attachment; filename="sendoff-evidence-{id}.json"'}
    return HttpResponse(text, content_type="application/json", headers=headers)
