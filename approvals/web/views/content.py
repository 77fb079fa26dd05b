"""Parts of a payload that a browser loads by themselves. Whatever they hold, they can run and fetch nothing."""

from uuid import UUID

import nh3
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe

from adapters.preview import Preview
from approvals.inspection import characters, markup, previews
from approvals.web.access import signed_in
from approvals.web.views import requests

# Cleaning takes quadratic time in the depth, in one tag's attributes, and in the escapes of one long text.
MAX_DEPTH = 512  # where browsers stop nesting
MAX_ATTRIBUTES = 100
MAX_WORK = 2 * 10**11  # characters times escapes: about a megabyte of dense markup, or many of embedded images

# With no script allowed, the same origin gives the mail nothing, and lets the page fit the frame to its height.
_POLICY = (
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_START = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Mail</title><style>html{background:#fff;color:#111}'
    "body{margin:16px;font:15px/1.5 system-ui,sans-serif;overflow-wrap:break-word}</style><body>"
)
_LAYOUT = "style class id dir lang hidden align valign width height bgcolor color face size border cellpadding"
_ATTRIBUTES = {"*": {*_LAYOUT.split(), "cellspacing", "colspan", "rowspan"}, "a": {"href"}, "img": {"src", "alt"}}


def _preview(request: HttpRequest, id: UUID, number: int) -> Preview:
    operation = requests.visible(request, id)
    if preview := previews.masked(operation, requests.version_of(operation, number)):
        return preview
    raise Http404


def _too_intricate(source: str) -> bool:
    raw = source.encode()
    if len(raw) * sum(map(raw.count, b'&<>"\xc2')) > MAX_WORK:  # 0xC2 starts a no-break space
        return True
    reading = markup.read(source)
    return reading.depth > MAX_DEPTH or reading.attributes > MAX_ATTRIBUTES


def _inert(tag: str, attribute: str, value: str) -> str | None:
    """A browser connects ahead to a link under the pointer, which no policy prevents. The page lists the targets."""
    if attribute == "href":
        return "#link"
    return None if attribute == "src" and not value.startswith("data:image/") else value


@signed_in
@require_safe
@xframe_options_sameorigin
def html(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    source = next((body.text for body in _preview(request, id, number).bodies if body.format == "html"), None)
    if source is None:
        raise Http404
    if _too_intricate(source):
        cleaned = "<p>This HTML is too intricate to be drawn here. Read its words and its source below.</p>"
    else:
        cleaned = nh3.clean(
            source,
            tags=nh3.ALLOWED_TAGS | {"style", "font", "tfoot", "section", "main", "address", "big"},
            clean_content_tags={"script", "title"},
            attributes=_ATTRIBUTES,
            attribute_filter=_inert,
            url_schemes=nh3.ALLOWED_URL_SCHEMES | {"data"},
        )
    return HttpResponse(_START + characters.mark(cleaned), headers={"Content-Security-Policy": _POLICY})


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
