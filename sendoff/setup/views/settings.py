"""Channels, models, Slack, notices and advice."""

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse

from adapters.fields import count
from approvals.actions import Refusal, configure
from approvals.console.pages import admin_page, back, button, page
from approvals.pages.requests import caller_of, id_or_none
from sendoff.config import config
from sendoff.setup import checklist, subjects
from sendoff.setup.editing import Editor


@admin_page
def new_channel(request: HttpRequest) -> HttpResponse:
    then = "" if checklist.is_finished() else reverse("console:start")
    return Editor(request, subjects.Channel(), then).respond()


@admin_page
def channel(request: HttpRequest, name: str) -> HttpResponse:
    subject = subjects.Channel(name)
    if button(request) == "resend":
        return _resend(request, name)
    failed = configure.failed_on_old_secret(name)
    return Editor(
        request, subject, subject.url, failed=failed, more_failed=len(failed) >= configure.MAX_OFFERED
    ).respond()


def _resend(request: HttpRequest, name: str) -> HttpResponse:
    ids = list(filter(None, map(id_or_none, request.POST.getlist("operation"))))
    if not ids:
        raise Refusal(422, "invalid", "Nothing was resent, because nothing was ticked.")
    resent = configure.resend(caller_of(request), name, ids)
    if resent < len(ids):
        raise Refusal(409, "stale", f"Resending {resent} of {len(ids)}. The pages of the others say where they stand.")
    return back(request, f"Resending {count(resent, 'operation')}.")


@admin_page
def model(request: HttpRequest, name: str = "") -> HttpResponse:
    return Editor(request, subjects.Model(name)).respond()


@admin_page
def setting(request: HttpRequest, key: str) -> HttpResponse:
    if key not in subjects.TABLES:
        raise Http404
    return Editor(request, subjects.TABLES[key]()).respond()


@admin_page
def settings(request: HttpRequest) -> HttpResponse:
    layers = configure.current().layers
    names = {**layers.file.get("models", {}), **layers.browser.get("models", {})}

    def row(subject: subjects.Subject) -> dict[str, object]:
        origin = layers.origin(subject.part)
        return {"subject": subject, "origin": origin, "problem": config().unusable.get(subject.part)}

    tables = [row(kind()) for kind in subjects.TABLES.values()]
    models = [row(subjects.Model(name)) for name in names]
    return page(request, "setup/settings.html", "settings", tables=tables, models=models, address=config().public_url)
