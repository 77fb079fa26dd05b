"""The consent page, and the list on which a person ends a connection."""

from typing import Any
from urllib.parse import urlsplit

from csp.decorators import csp_replace
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods
from oauthlib.common import Request, add_params_to_uri
from oauthlib.oauth2 import AccessDeniedError, FatalClientError, OAuth2Error

from approvals.actions import access
from approvals.config import absolute, config
from approvals.pages.requests import number, person_of, signed_in
from ledger.models import Agent
from sendoff.oauth import clients, connections
from sendoff.oauth.endpoints import only
from sendoff.oauth.models import resource
from sendoff.oauth.protocol import server

_ASKED = ("response_type", "client_id", "redirect_uri", "state", "code_challenge", "code_challenge_method", "resource")
NO_AGENT = "Only an admin, or an agent's owner, can connect an app. There is no active agent that you may connect."


class ConsentForm(forms.Form):
    channels = forms.MultipleChoiceField(
        label="It may use these channels",
        widget=forms.CheckboxSelectMultiple,
        help_text="It also sees what this agent has proposed on them.",
        error_messages={"required": "Tick at least one channel."},
    )

    def __init__(self, data: Any, agent: Agent) -> None:
        super().__init__(data)
        field: Any = self.fields["channels"]
        field.choices = [(name, _channel_label(name)) for name in connections.channels_of(agent)]


def _channel_label(name: str) -> str:
    reads = getattr(config().routes[name].adapter.settings, "reads", None)
    if reads:
        return f"{name}, where it calls these without approval: {', '.join(reads)}"
    return name


# Browsers hold every redirect after a form to this rule, and the app's own are not known.
@csp_replace({"form-action": None})
@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def authorize(request: HttpRequest) -> HttpResponse:
    agents = access.connectable_agents(person_of(request))
    if not agents:  # first, so that nobody else can have a document fetched
        return _refuse(request, NO_AGENT, 403)
    try:
        query = only(_ASKED, request.GET)
        _, details = server.validate_authorization_request(absolute(f"/oauth/authorize?{query}"))
    except OAuth2Error as error:
        return _explain(request, error)
    asked: Request = details["request"]
    if request.POST.get("do") == "deny":
        return HttpResponseRedirect(_with_issuer(AccessDeniedError(request=asked).in_uri(asked.redirect_uri)))

    name = request.POST.get("agent") or request.GET.get("agent")
    agent = next((each for each in agents if each.name == name), None)
    if request.method == "POST" and agent is None:
        return _refuse(request, "You may not connect an app to that agent.", 403)
    if len(agents) == 1:
        agent = agents[0]
    form = agent and ConsentForm(request.POST or None, agent)
    if agent and form and request.POST.get("do") == "allow" and form.is_valid():
        return _allow(request, asked, agent, form.cleaned_data["channels"])
    host = urlsplit(asked.redirect_uri).hostname
    shown = {"app": asked.client, "host": host, "is_local": host in clients.LOOPBACK, "query": query}
    return render(request, "oauth/consent.html", shown | {"agents": agents, "agent": agent, "form": form})


@transaction.atomic
def _allow(request: HttpRequest, asked: Request, agent: Agent, channels: list[str]) -> HttpResponse:
    person = person_of(request)
    connection = connections.connect(person, agent, channels, asked.client, asked.redirect_uri, asked.code_challenge)
    known = {"client": asked.client, "connection": connection}
    headers, _, _ = server.create_authorization_response(asked.uri, credentials=known)
    return HttpResponseRedirect(_with_issuer(headers["Location"]))


def _with_issuer(uri: str) -> str:
    """RFC 9207."""
    return add_params_to_uri(uri, {"iss": config().public_url})


def _explain(request: HttpRequest, error: OAuth2Error) -> HttpResponse:
    """The way back is a link, never a redirect: anyone can register an address to be sent to."""
    why = error.description or f"The app's request was refused as {error.error}."
    if isinstance(error, FatalClientError) or not error.redirect_uri:
        return _refuse(request, why, 400)
    back = _with_issuer(error.in_uri(error.redirect_uri))
    return _refuse(request, why, 400, back=back, host=urlsplit(back).hostname)


def _refuse(request: HttpRequest, why: str, status: int, **more: Any) -> HttpResponse:
    return render(request, "oauth/refused.html", {"why": why, **more}, status=status)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def connected(request: HttpRequest) -> HttpResponse:
    person = person_of(request)
    theirs = connections.live()
    if not person.is_auditor:  # who sees all, and cannot post
        theirs = theirs.filter(token__agent__in=access.connectable_agents(person))
    if request.method != "POST":
        return render(request, "oauth/connected.html", {"connections": theirs.order_by("-pk"), "address": resource()})
    connection = theirs.filter(pk=number(request.POST, "connection")).first()
    if connection:
        access.revoke_token(person.actor, connection.token)
        messages.success(request, f"Disconnected it from {connection.token.agent}.")
    else:
        messages.error(request, "That app is no longer connected, or is not yours to disconnect.")
    return redirect("oauth:connected")
