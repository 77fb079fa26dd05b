"""Who may open a page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from approvals.callers import Caller
from approvals.models import Person

View = Callable[..., HttpResponse]


def person_of(request: HttpRequest) -> Person:
    return cast(Person, request.user)


def caller_of(request: HttpRequest) -> Caller:
    """For `approvals.actions`, inside a view that is `signed_in`."""
    return Caller(person_of(request), "browser")


def signed_in(view: Callable[..., Any]) -> View:
    """Anyone else is sent to sign in, and then back. The page is not cached, so Back never shows an old one."""
    return never_cache(login_required(view))


def admins_only(view: Callable[..., Any]) -> View:
    @wraps(view)
    def checked(request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        if not person_of(request).is_admin:
            raise PermissionDenied("This page is for admins.")
        return view(request, *arguments, **named)

    return signed_in(checked)
