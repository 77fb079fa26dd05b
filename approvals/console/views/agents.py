from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from approvals.actions import access, people
from approvals.config import absolute
from approvals.console import health, pages
from approvals.console.pages import PAGE_SIZE, actor_of, admin_page, attempt, back, button, list_query, page, show_once
from approvals.models import Person
from approvals.pages.forms import TokenForm
from ledger.models import Agent, AgentToken, Operation


class OwnerForm(forms.Form):
    owner = forms.ModelChoiceField(
        Person.objects.filter(is_active=True).exclude(role=Person.Role.AUDITOR).order_by("email"),
        required=False,
        empty_label="Nobody",
        help_text="Decides where a rule says that the owner does, and may connect an assistant as this agent.",
    )


class AgentForm(TokenForm, OwnerForm):
    field_order = ["name", "owner"]

    name = forms.RegexField(
        r"^\w[\w.-]*$",
        max_length=64,
        strip=True,
        help_text="Reviewers see it, and policies match on it.",
        error_messages={"invalid": "Use letters, digits, dots, dashes and underscores, with no spaces."},
    )


@admin_page
def agents(request: HttpRequest) -> HttpResponse:
    form = AgentForm(request.POST if button(request) == "add" else None)
    with attempt(form) as fields:
        if fields:
            with transaction.atomic():
                added, secret = access.add_agent(actor_of(request), fields["name"], fields["channels"])
                people.set_owner(actor_of(request), added, fields["owner"])
            return _show(request, added, secret)
    words, _ = list_query(request)
    live: Any = Prefetch("tokens", AgentToken.objects.filter(revoked_at=None), "live_tokens")
    found = Agent.objects.filter(name__icontains=words).order_by("-is_active", "name")
    listed = Paginator(found.select_related("webhook", "owner").prefetch_related(live), PAGE_SIZE)
    shown = listed.get_page(request.GET.get("page"))
    rows = [(agent, health.capped(Operation.objects.filter(agent=agent, state="pending"))) for agent in shown]
    return page(request, "console/agents.html", "agents", form=form, rows=rows, shown=shown, q=words)


@admin_page
def agent(request: HttpRequest, name: str) -> HttpResponse:
    found = get_object_or_404(Agent, name=name)
    form = TokenForm(holder=found)
    held = AgentToken.objects.filter(agent=found)
    owner_form = OwnerForm(initial={"owner": found.owner_id})
    action = button(request)
    match action:
        case "owner":
            owner_form = OwnerForm(request.POST)
            with attempt(owner_form) as fields:
                if fields:
                    people.set_owner(actor_of(request), found, fields["owner"])
                    return back(request, f"{found} is owned by {fields['owner'] or 'nobody'}.")
        case "issue":
            form = TokenForm(request.POST, holder=found)
            secret = form.issue(actor_of(request))
            if secret:
                return _show(request, found, secret)
        case "revoke" | "reconfirm":
            return pages.act_on_token(request, held)
        case "activate" | "deactivate":
            access.set_agent_active(actor_of(request), found, action == "activate")
            return back(request, f"{action.capitalize()}d {found}.")
    context = {"agent": found, "form": form, "owner_form": owner_form, "tokens": pages.token_rows(held)}
    return page(request, "console/agent.html", "agents", **context)


def _show(request: HttpRequest, agent: Agent, secret: str) -> HttpResponse:
    usage = f"The agent sends it as a bearer token to {absolute('/api/v1')} or {absolute('/mcp')}."
    advice = f"{access.describe_channels(secret)} {usage}"
    then = reverse("console:agent", args=[agent.name])
    return show_once(request, "agents", f"New token for {agent}", secret, advice, then)
