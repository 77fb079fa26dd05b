"""What every page does with a request: who may open it, what it asks for, and how a secret is answered."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, cast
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

SESSION_ENDED = (
    "Your session had ended, so nothing was decided or saved. Sign in and send it again. "
    "If the form is then empty, your browser's Back button leads to what you typed."
)


def person_of(request: HttpRequest) -> Person:
    return cast(Person, request.user)


def caller_of(request: HttpRequest) -> Caller:
    """For `approvals.actions`, inside a view that is `signed_in`."""
    return Caller(person_of(request), "browser")


def signed_in(view: Callable[..., Any]) -> View:
    """Anyone else is sent to sign in, and then back. The page is not cached, so Back never shows an old one."""
    guarded = login_required(view)

    @wraps(guarded)
    def checked(request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        if request.method == "POST" and not request.user.is_authenticated:
            messages.warning(request, SESSION_ENDED)
        return guarded(request, *arguments, **named)

    return never_cache(checked)


def admins_only(view: Callable[..., Any]) -> View:
    @wraps(view)
    def checked(request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        if not person_of(request).is_admin:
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
