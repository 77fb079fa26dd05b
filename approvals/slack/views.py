"""Where Slack posts, and the page on which people link their Slack user."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from approvals.actions import Refusal, people
from approvals.pages.requests import auditors_may_post, person_of, signed_in
from approvals.slack import linking, receiving, workspace
from approvals.slack.models import SlackAccount

MAX_BODY = 4 * 2**20  # a view of 250 kB and its inputs, form-encoded


def _is_from_slack(request: HttpRequest) -> bool:
    """The signature is of the raw bytes: decoding and encoding a form again changes how `*` and `~` are spelled."""
    secret = workspace.is_configured() and workspace.settings().signing_secret
    if not secret or len(request.body) > MAX_BODY:
        return False
    from slack_sdk.signature import SignatureVerifier  # slow to import, and most processes never need it

    verifier = SignatureVerifier(secret.get_secret_value())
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
    if not text.startswith("{"):
        text = parse_qs(text).get("payload", ["null"])[0]
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        return HttpResponse("The payload is not JSON.", "text/plain", 400)
    if isinstance(payload, dict) and payload.get("type") == "url_verification":
        return JsonResponse({"challenge": payload.get("challenge")})
    body = receiving.receive(payload)
    return JsonResponse(body) if body else HttpResponse()


@signed_in
@auditors_may_post
@require_http_methods(["GET", "HEAD", "POST"])
def link(request: HttpRequest) -> HttpResponse:
    if not workspace.is_configured():
        raise Http404
    person = person_of(request)
    member = linking.member_in(request.GET.get("token", ""))
    if member is None:
        return render(request, "slack/link.html", status=400)
    holder = member.person()
    page: dict[str, Any] = {"member": member, "replaces": SlackAccount.objects.member_id_of(person)}
    if holder is None and request.method == "POST":
        if linking.has_address_of(member, person):
            with suppress(Refusal):  # another account was first
                people.change_person(person.actor, person, slack_id=member.id)
            holder = member.person()
        else:
            page["code"] = linking.code_for(member, person)
    if holder and holder != person:
        return render(request, "slack/link.html", page | {"taken": True}, status=409)
    return render(request, "slack/link.html", page | {"linked": holder == person})
