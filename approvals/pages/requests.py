"""What every page does with a request: who may open it, what it asks for, and how a secret is answered."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from approvals import actions
from approvals.models import Person
from approvals.permissions import Caller
from ledger.models import Operation, Version

View = Callable[..., HttpResponse]
V = TypeVar("V", bound=Callable[..., Any])

READ_ONLY = "An auditor reads everything and changes nothing."
SESSION_ENDED = (
    "Your session had ended, so nothing was decided or saved. Sign in and send it again. "
    "If the form is then empty, your browser's Back button leads to what you typed."
)


def person_of(request: HttpRequest) -> Person:
    return cast(Person, request.user)


def caller_of(request: HttpRequest) -> Caller:
    """For `approvals.actions`, inside a view that is `signed_in`."""
    return Caller(person_of(request), "browser")


def auditors_may_post(view: V) -> V:
    """Innermost, for a view whose forms change nothing, or only the person's own account."""
    view.auditors_may_post = True  # type: ignore[attr-defined]
    return view


def signed_in(view: Callable[..., Any]) -> View:
    """Anyone else is sent to sign in, and then back. The page is not cached, so Back never shows an old one.

    An auditor's post is refused here, so that no page has to remember to.
    """
    guarded = login_required(view)

    @wraps(guarded)
    def checked(request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        if request.method == "POST" and not request.user.is_authenticated:
            messages.warning(request, SESSION_ENDED)
        is_auditor = request.user.is_authenticated and person_of(request).is_auditor
        if is_auditor and not hasattr(view, "auditors_may_post"):
            if request.method not in ("GET", "HEAD"):
                raise PermissionDenied(READ_ONLY)
            request.is_read_only = True  # type: ignore[attr-defined]  # base.html then hides what would post
        return guarded(request, *arguments, **named)

    return never_cache(checked)


def admins_only(view: Callable[..., Any]) -> View:
    """Auditors may open it too, so a GET must change nothing and show no secret."""

    @wraps(view)
    def checked(request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        if not person_of(request).reads_all:
            raise PermissionDenied("This page is for admins.")
        return view(request, *arguments, **named)

    return signed_in(checked)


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


def operation_id_in(text: str) -> UUID | None:
    """A pasted id, or the one in the address of any of an operation's pages."""
    steps = text.strip().partition("?")[0].partition("#")[0].split("/")
    return next(filter(None, map(id_or_none, steps)), None)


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


class SecretResponse(HttpResponse):
    """A page that shows a new secret. `ResubmissionMiddleware` sees that posting its form again makes no other."""


def render_secret(request: HttpRequest, template: str, context: dict[str, Any]) -> SecretResponse:
    return SecretResponse(render(request, template, context).content)
