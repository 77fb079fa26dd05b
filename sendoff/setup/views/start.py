"""The checklist that leads from the first admin to the first delivered mail."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from approvals import listing
from approvals.actions import access
from approvals.console.pages import SECTIONS, actor_of, admin_page, attempt, button, page
from approvals.console.views.agents import AgentForm
from approvals.pages.requests import caller_of, person_of, render_secret
from ledger.models import Agent
from sendoff.config import config
from sendoff.setup import checklist, probes


class FirstAgentForm(forms.Form):
    name = AgentForm.base_fields["name"]


@admin_page
def start(request: HttpRequest) -> HttpResponse:
    action, actor = button(request), actor_of(request)
    channel = checklist.first_channel()
    agent = Agent.objects.filter(is_active=True).order_by("-id").first()
    context: dict[str, Any] = {}
    token = ""
    if action == "test" and channel:
        context["test"] = probes.test(actor, config(), f"channels.{channel}")
    if action == "token" and agent:
        token = access.issue_token(actor, agent)
    form = FirstAgentForm(request.POST if action == "add" else None, initial={"name": "assistant"})
    with attempt(form) as fields:
        if fields:
            agent, token = access.add_agent(actor, fields["name"])
    is_finished = checklist.is_finished()
    context |= {
        "channel": channel,
        "is_tested": bool(channel) and (is_finished or checklist.passed_a_test(channel)),
        "form": form,
        "agent": agent,
        "has_token": bool(token),
        "snippets": checklist.snippets(channel, person_of(request).email, token),
        "operation": next(iter(listing.page(caller_of(request), size=1).operations), None),
        "is_finished": is_finished,
    }
    if token:
        return render_secret(request, "setup/start.html", context | {"sections": SECTIONS, "section": "overview"})
    return page(request, "setup/start.html", "overview", **context)
