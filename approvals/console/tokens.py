"""The table of tokens on an agent's or a person's page."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from approvals.actions import Refusal, access, controls
from approvals.console.pages import actor_of, back, button
from approvals.pages import requests

REVOKED_SHOWN = 5


def listed(held: QuerySet[Any]) -> list[tuple[controls.AnyToken, list[str]]]:
    """Each token with the channels that it is limited to."""
    revoked = held.exclude(revoked_at=None).order_by("-revoked_at")
    shown = [*held.filter(revoked_at=None).order_by("-id"), *revoked[:REVOKED_SHOWN]]
    return [(token, token.channels.split(",")) for token in shown]


def act(request: HttpRequest, held: QuerySet[Any]) -> HttpResponse:
    token = held.filter(revoked_at=None, pk=requests.number(request.POST, "token")).first()
    if token is None:
        raise Refusal(404, "not_found", "That token has already been revoked.")
    if button(request) == "reconfirm":
        controls.reconfirm(actor_of(request), token)
        return back(request, f"The token …{token.hint} works again.")
    access.revoke_token(actor_of(request), token)
    return back(request, f"Revoked the token …{token.hint}.")
