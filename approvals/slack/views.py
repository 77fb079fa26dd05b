"""Where Slack posts, and the page on which people link their Slack user."""

import json
from typing import Any
from urllib.parse import parse_qs

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from approvals.actions import Refusal
from approvals.pages.access import person_of, signed_in
from approvals.slack import linking, receiving, workspace
from approvals.slack.config import slack_config
from approvals.slack.models import SlackAccount

MAX_BODY = 4 * 2**20  # a view of 250 kB and its inputs, form-encoded


def _is_from_slack(request: HttpRequest) -> bool:
    """The signature is of the raw bytes: decoding and encoding a form again changes how `*` and `~` are spelled."""
    slack = slack_config()
    if slack is None or slack.signing_secret is None or len(request.body) > MAX_BODY:
        return False
    from slack_sdk.signature import SignatureVerifier

    verifier = SignatureVerifier(slack.signing_secret.get_secret_value())
    try:
        return verifier.is_valid_request(request.body, dict(request.headers))
    except (ValueError, TypeError, OverflowError):
        return False


@csrf_exempt
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    """Interactions come as a form, and events as JSON."""
    if not _is_from_slack(request):
        return HttpResponse("The signature is wrong or too old.", "text/plain", 401)
    text = request.body.decode()
    try:
        payload: Any = json.loads(text if text.startswith("{") else parse_qs(text).get("payload", ["null"])[0])
    except (ValueError, RecursionError):
        return HttpResponse("The payload is not JSON.", "text/plain", 400)
    if isinstance(payload, dict) and payload.get("type") == "url_verification":
        return JsonResponse({"challenge": payload.get("challenge")})
    body = receiving.receive(payload)
    return JsonResponse(body) if body else HttpResponse()


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def link(request: HttpRequest) -> HttpResponse:
    if not workspace.is_configured():
        raise Http404
    person, member = person_of(request), linking.member_in(request.GET.get("token", ""))
    holder = member and member.person()
    page: dict[str, Any] = {"member": member, "linked": holder == person, "taken": holder and holder != person}
    page["replaces"] = SlackAccount.objects.member_id_of(person)
    if member and not holder and request.method == "POST":
        if not linking.has_address_of(member, person):
            page["code"] = linking.code_for(member, person)
        else:
            try:
                linking.link(member, person)
                page["linked"] = True
            except Refusal:
                page["taken"] = True
    return render(request, "slack/link.html", page, status=400 if member is None else 409 if page["taken"] else 200)
