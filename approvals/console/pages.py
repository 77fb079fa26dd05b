"""What the admin pages share. A page's buttons post to the page itself, and name their action in `do`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from approvals.actions import Refusal, access, controls
from approvals.pages.requests import View, admins_only, number, person_of, render_secret
from content import intake

SECTIONS = (
    "overview",
    "channels",
    "policies",
    "agents",
    "people",
    "settings",
    "changes",
    "learning",
    "runs",
    "workers",
    "audit",
)
PAGE_SIZE = 50
REVOKED_SHOWN = 5


def admin_page(view: View) -> View:
    """A refusal brings the admin back to the page, with the reason."""

    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponse:
        if "\0" in request.path:
            raise Http404
        try:
            return view(request, **named)
        except Refusal as refusal:
            if request.method != "POST":
                raise
            messages.error(request, refusal.message)
            return back(request)

    return admins_only(require_http_methods(["GET", "HEAD", "POST"])(guarded))


def actor_of(request: HttpRequest) -> str:
    return person_of(request).actor


def button(request: HttpRequest) -> str:
    return request.POST.get("do", "")


def page(request: HttpRequest, template: str, section: str, **context: Any) -> HttpResponse:
    return render(request, template, {"sections": SECTIONS, "section": section, **context})


def back(request: HttpRequest, success: str = "") -> HttpResponse:
    if success:
        messages.success(request, success)
    return HttpResponseRedirect(request.get_full_path())


def show_once(request: HttpRequest, section: str, heading: str, secret: str, advice: str, then: str) -> HttpResponse:
    """In the answer to the post itself, so that the secret passes through no cookie or session."""
    context = {"heading": heading, "secret": secret, "advice": advice, "then": then}
    return render_secret(request, "console/once.html", context | {"sections": SECTIONS, "section": section})


@contextmanager
def attempt(form: forms.Form) -> Iterator[dict[str, Any] | None]:
    """Gives the form's values if they are valid. A refusal becomes the form's error, so nothing typed is lost."""
    try:
        yield form.cleaned_data if form.is_valid() else None
    except Refusal as refusal:
        for fault in refusal.faults:
            name = fault.path.partition("[")[0]
            if name in form.fields:
                form.add_error(name, f"{form[name].label}: {fault.message}.")
            else:
                form.add_error(None, str(fault))
        if not refusal.faults:
            form.add_error(None, refusal.message)


def list_query(request: HttpRequest) -> tuple[str, int]:
    """The search words, and the place in a list or 0."""
    return intake.printable(request.GET.get("q", "")).strip()[:255], number(request.GET, "before")


def token_rows(held: QuerySet[Any]) -> list[tuple[controls.AnyToken, list[str]]]:
    """Each token with the channels that it is limited to."""
    revoked = held.exclude(revoked_at=None).order_by("-revoked_at")
    shown = [*held.filter(revoked_at=None).order_by("-id"), *revoked[:REVOKED_SHOWN]]
    return [(token, token.channels.split(",")) for token in shown]


def act_on_token(request: HttpRequest, held: QuerySet[Any]) -> HttpResponse:
    token = held.filter(revoked_at=None, pk=number(request.POST, "token")).first()
    if token is None:
        raise Refusal(404, "not_found", "That token has already been revoked.")
    if button(request) == "reconfirm":
        controls.reconfirm(actor_of(request), token)
        return back(request, f"The token …{token.hint} works again.")
    access.revoke_token(actor_of(request), token)
    return back(request, f"Revoked the token …{token.hint}.")
