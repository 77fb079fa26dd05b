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
    digits = fields.get(name, "")
    if digits.isdecimal() and len(digits) < 10:
        return int(digits)
    return 0


def id_or_none(value: str) -> UUID | None:
    with suppress(ValueError):
        return UUID(value)
    return None


def text(request: HttpRequest, name: str) -> str:
    return request.POST.get(name, "").replace("\r\n", "\n")


def seen(request: HttpRequest) -> str | None:
    """The `review_mark` of the page that was posted."""
    return request.POST.get("seen") or None


def version_of(operation: Operation, wanted: int) -> Version:
    if not 1 <= wanted <= operation.version:
        raise Http404
    if wanted == operation.version:
        return operation.current
    return operation.versions.get(number=wanted)
