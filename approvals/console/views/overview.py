from collections.abc import Callable, Iterator
from datetime import UTC

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from adapters.fields import count
from approvals import permissions
from approvals.actions import Refusal, access, controls
from approvals.config import config
from approvals.console import charts, health, rollup
from approvals.console.health import Status
from approvals.console.pages import actor_of, admin_page, back, button, page
from approvals.models import Cover, Person
from approvals.pages.requests import person_of
from approvals.pages.templatetags.pages import zone_named
from ledger.jobs import queue
from ledger.models import Agent, Control

RANGES = {"1": "24 hours", "7": "7 days", "30": "30 days"}


@admin_page
def overview(request: HttpRequest) -> HttpResponse:
    if button(request):
        return back(request, _act(request))
    days = request.GET.get("days", "")
    if days not in RANGES:
        days = "7"
    control = Control.objects.get()
    zone = zone_named(person_of(request).time_zone) or UTC
    suspended = controls.suspended_tokens() if control.restored_at else []
    return page(
        request,
        "console/overview.html",
        "overview",
        control=control,
        suspended=[(token, controls.holder_of(token)) for token in suspended],
        what_came_back=controls.WHAT_CAME_BACK,
        now=health.by_state(),
        attention=list(_attention()),
        has_channels=bool(config().channels),
        has_agents=Agent.objects.exists(),
        charts=charts.charts(int(days), zone),
        is_behind=rollup.is_behind(),
        ranges=RANGES,
        days=days,
        zone=str(zone),
    )


def _act(request: HttpRequest) -> str:
    actor = actor_of(request)
    match button(request):
        case "pause":
            controls.set_paused(actor, None, True)
        case "resume":
            controls.set_paused(actor, None, False)
            return "Delivery has resumed."
        case "recount":
            rollup.rebuild()
            return "The charts are being counted again from the audit trail."
        case "clear":
            controls.clear(actor)
            return "Operations are no longer marked as possibly already sent."
        case "reconfirm":
            return f"Reconfirmed {_for_ticked_tokens(request, controls.reconfirm)}."
        case "revoke":
            return f"Revoked {_for_ticked_tokens(request, access.revoke_token)}."
    return ""


def _for_ticked_tokens(request: HttpRequest, act: Callable[[str, controls.AnyToken], object]) -> str:
    ticked = request.POST.getlist("token")
    tokens = [token for token in controls.suspended_tokens() if f"{token.PREFIX}{token.pk}" in ticked]
    if not tokens:
        raise Refusal(422, "invalid", "Tick the tokens first.")
    for token in tokens:
        act(actor_of(request), token)
    return count(len(tokens), "token")


def _attention() -> Iterator[tuple[str, str, Status]]:
    for name, upstream in health.upstreams().items():
        for status in health.of_upstream(upstream):
            yield name, f"{reverse('console:channels')}#channel-{name}", status
    for name, sentence in permissions.unsatisfiable_rules(list(Person.objects.filter(is_active=True))):
        yield name, reverse("console:policies"), Status("error", "Cannot be met", sentence)
    for cover in Cover.objects.unended():
        if cover.awaiting_consent:
            sentence = f"{cover.colleague} would decide for {cover.awaiting_consent_in_words}."
            yield f"Cover for {cover.absent}", reverse("cover"), Status("warning", "Needs consent", sentence)
    for process, statuses in health.of_processes():
        for status in statuses:
            if status.label not in ("Dead", "Doubled"):  # a restart leaves the one, and the other may be meant
                yield str(process), reverse("console:workers"), status
    # The webhooks are a later layer's, known here only by their relation to the agent.
    for agent in Agent.objects.filter(Q(webhook__disabled__gt="") | Q(webhook__failures__gt=2), is_active=True)[:10]:
        status = Status("warning", "Webhook failing", "The agent is not being told of changes.")
        yield agent.name, reverse("callbacks:webhook", args=[agent.name]), status
    retried = Q(callback_prefixes__waiters__due_at__isnull=False, callback_prefixes__waiters__attempts__gt=5)
    for agent in Agent.objects.filter(retried, is_active=True).distinct()[:10]:
        status = Status("warning", "Callback failing", "A callback_url is not accepting its message.")
        yield agent.name, reverse("callbacks:webhook", args=[agent.name]), status


@admin_page
def workers(request: HttpRequest) -> HttpResponse:
    context = {"processes": health.of_processes(), "failing": queue.failing()[:20], "lease": config().lease}
    return page(request, "console/workers.html", "workers", **context)
