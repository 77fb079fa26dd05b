"""Parts of a payload that a browser loads by themselves. Whatever they hold, they can run and fetch nothing."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from adapters.preview import Preview
from approvals import previews
from approvals.pages import requests
from approvals.pages.requests import signed_in
from content import characters
from content.html import cleaning

# With no script allowed, the same origin gives the mail nothing, and lets the page fit the frame to its height.
_POLICY = (
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)


def _preview(request: HttpRequest, id: UUID, number: int) -> Preview:
    operation = requests.visible(request, id)
    preview = previews.masked(operation, requests.version_of(operation, number))
    if preview is None:
        raise Http404
    return preview


@signed_in
@require_safe
@xframe_options_sameorigin
def html(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    source = next((body.text for body in _preview(request, id, number).bodies if body.format == "html"), None)
    if source is None:
        raise Http404
    return HttpResponse(characters.mark(cleaning.document(source)), headers={"Content-Security-Policy": _POLICY})


@signed_in
@require_safe
def attachment(request: HttpRequest, id: UUID, number: int, index: int) -> HttpResponse:
    files = _preview(request, id, number).attachments
    if index >= len(files):
        raise Http404
    headers = {
        "Content-Disposition": content_disposition_header(True, characters.mark(files[index].name)),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return HttpResponse(files[index].content, content_type="application/octet-stream", headers=headers)
