"""Who may open a page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from approvals.callers import Caller
from approvals.models import Person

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
