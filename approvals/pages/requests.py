"""Reading what a browser sent."""

from contextlib import suppress
from uuid import UUID

from django.http import Http404, HttpRequest, QueryDict

from approvals import actions
from approvals.pages.access import caller_of
from ledger.models import Operation, Version


def visible(request: HttpRequest, id: UUID) -> Operation:
    try:
        return actions.find(caller_of(request), id)
    except actions.Refusal:
        raise Http404 from None


def number(fields: QueryDict, name: str) -> int:
    """0 if it is missing or no number."""
    text = fields.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def id_or_none(text: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(text)
    return None


def comment(request: HttpRequest) -> str:
    return request.POST.get("comment", "").replace("\r\n", "\n")


def seen(request: HttpRequest) -> str | None:
    """The `review_mark` of the page that was posted."""
    return request.POST.get("seen") or None


def version_of(operation: Operation, wanted: int) -> Version:
    if not 1 <= wanted <= operation.version:
        raise Http404
    return operation.current if wanted == operation.version else operation.versions.get(number=wanted)
