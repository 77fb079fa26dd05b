"""What an operation's page loads or links to: its HTML, its files, and pictures of those."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from adapters.preview import Preview
from approvals import previews
from approvals.pages import requests
from approvals.pages.requests import signed_in
from content import characters
from content.html import cleaning, inline
from content.pictures import drawing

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
    preview = _preview(request, id, number)
    source = _html_of(preview)
    if not source:
        raise Http404
    page = cleaning.document(source, _inline_pictures(preview))
    return HttpResponse(characters.mark(page), headers={"Content-Security-Policy": _POLICY})


def _html_of(preview: Preview) -> str:
    return next((body.text for body in preview.bodies if body.format == "html"), "")


def _inline_pictures(preview: Preview) -> dict[str, str]:
    used = set(inline.content_ids(_html_of(preview)))
    files = {
        file.content_id: file.content
        for file in preview.attachments
        if file.content_id in used and drawing.kind_of(file.content) not in ("", "PDF")
    }
    drawn = zip(files, drawing.draw(list(files.values())), strict=True)
    return {content_id: each.pages[0] for content_id, each in drawn if each.pages}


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


@signed_in
@require_safe
@xframe_options_sameorigin
def pictures(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """One frame for all the files, so that a page takes one thread however many it has."""
    preview = _preview(request, id, number)
    files = [file for file in preview.attachments if drawing.kind_of(file.content)]
    in_body = inline.content_ids(_html_of(preview))
    drawn = [
        {"file": file, "kind": drawing.kind_of(file.content), "drawing": each, "is_inline": file.content_id in in_body}
        for file, each in zip(files, drawing.draw([file.content for file in files]), strict=True)
    ]
    page = render_to_string("web/preview_pictures.html", {"drawn": drawn})
    return HttpResponse(page, headers={"Content-Security-Policy": _POLICY})
