"""The page of one operation, and the decisions made on it."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.views.decorators.http import require_http_methods, require_safe

from approvals import actions, evidence, explanations, permissions, run_context, viewings
from approvals.actions import Refusal, answers
from approvals.actions.reveal import reveal
from approvals.facts import jobs as facts_jobs
from approvals.facts import readings
from approvals.inspection.figures import figure_check
from approvals.judge.advice import opinion
from approvals.pages import requests
from approvals.pages.requests import caller_of, person_of, signed_in
from approvals.pages.templatetags.pages import marked
from approvals.previews import title_of
from approvals.web import history, question_form, selection, undo
from approvals.web.preview_context import PreviewContext, inspect
from approvals.web.queues import Filters, Queue
from approvals.web.review_permissions import ReviewPermissions
from content import intake
from ledger.models import Operation, Version
from ledger.states import State

MAX_NOTE = 10_000
NOTE_NEEDED = "Nothing changed. Choose what happened, and say in a note what you checked."
COMMENT_NEEDED = "Nothing changed. Say what should change."
_DONE = {
    "approve": "Approved",
    "answer": "Answered",
    "reject": "Rejected",
    "request_changes": "Asked for changes to",
    "revoke": "Revoked the approval of",
    "delivered": "Marked as {delivered}:",
    "not_delivered": "Marked as not {delivered}:",
    "resend": "Resending",
    "abandon": "Closed",
    "dismiss": "Dismissed",
}


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, id: UUID) -> HttpResponse:
    operation = requests.visible(request, id)
    if request.method != "POST":
        return _show(request, operation, requests.number(request.GET, "since"))
    seen = requests.number(request.POST, "version")
    try:
        if request.POST.get("reveal"):
            mask = request.POST.get("reveal", "")
            secret = reveal(caller_of(request), id, seen, mask)
            return _show(request, requests.visible(request, id), seen, revealed=(mask, secret))
        return _act(request, operation)
    except Refusal as refusal:
        return _show(request, requests.visible(request, id), seen, refusal)


@signed_in
@require_safe
def pulse(request: HttpRequest, id: UUID) -> HttpResponse:
    found = Operation.objects.filter(id=id).first()
    if not found or not permissions.may_see(caller_of(request), found):
        raise Http404
    return JsonResponse({"mark": _mark(found)})


@signed_in
@require_safe
def advice(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """For a page that awaits advice. That of a newer version must never appear beside the one that it shows."""
    operation = requests.visible(request, id)
    if operation.version != number:
        return HttpResponse(status=204)
    context = {"operation": operation, "opinion": opinion(operation), "figures": figure_check(operation)}
    return render(request, "web/advice/refreshed.html", context)


def _mark(operation: Operation) -> str:
    """Changes whenever the page would offer something else."""
    facts = (operation.state, operation.version, operation.review_round, len(operation.approvals), operation.attempts)
    hold = selection.mark_of(explanations.reasons_to_hold([operation]).get(operation.id, ""))
    parts = [*facts, operation.resend_asked, operation.needs_attention_since is None, hold]
    if readings.reads_of(operation.channel):
        reading = readings.of(operation)
        parts += [reading and reading.findings[:8], _is_reading(operation)]
    return " ".join(map(str, parts))


def _is_reading(operation: Operation) -> bool:
    return readings.is_awaited(operation) or facts_jobs.is_requested(operation)


def context_for(
    request: HttpRequest, operation: Operation, version: Version, refusal: Refusal | None
) -> dict[str, Any]:
    """What this page and the editor both show."""
    seen = actions.review_mark(operation)  # first, so that it stands for nothing that the page lacks
    shown = PreviewContext(operation, version)
    inspect(caller_of(request), [shown])
    if shown.is_current:
        viewings.note_shown(person_of(request), [operation])
    others = run_context.others_in_runs(caller_of(request), [operation])[operation]
    return {
        "others": others,
        "others_with_words": [(other, run_context.opening_words(other)) for other in others.operations],
        "operation": operation,
        "seen": seen,
        "shown": shown,
        "review": ReviewPermissions(person_of(request), operation),
        "filters": Filters.read(request.GET),
        "refusal": refusal,
        "typed": request.POST,
    }


def _show(
    request: HttpRequest, operation: Operation, since: int, refusal: Refusal | None = None, **more: Any
) -> HttpResponse:
    version = requests.version_of(operation, requests.number(request.GET, "version") or operation.version)
    context = context_for(request, operation, version, refusal)
    if not 0 < since < version.number:  # compare with the one before, or with the one that this person saw last
        since = max(version.number - 1, 1)
        if version.number == operation.version:
            since = viewings.last_seen(person_of(request), operation)
    context |= {
        "changes": context["shown"].changes_since(since),
        "earlier": range(max(1, version.number - 10), version.number),
        "evidence": evidence.evidence_for(operation) if evidence.is_needed(operation) else None,
        "history": history.lines(operation, version.number),
        "mark": _mark(operation),
        "question": question_form.context_for(request, context["review"], version, refusal),
    }
    if version.number == operation.version:
        context["is_reading"] = _is_reading(operation)
        context["may_read_again"] = context["review"].may_stop and operation.state in readings.UNDECIDED
    return render(request, "web/operation.html", context | more, status=refusal.status if refusal else 200)


def _act(request: HttpRequest, operation: Operation) -> HttpResponse:
    caller = caller_of(request)
    form = request.POST
    comment = requests.text(request, "comment")
    action = form.get("action", "")
    if action == "look_up":
        asked = actions.look_up_again(caller, [operation.id])
        messages.info(request, "Sendoff is looking it up again." if asked else "It cannot be looked up any more.")
        return redirect("operation", operation.id)
    if action == "read_facts":
        return _read_again(request, operation)
    shown = {name: requests.number(form, name) for name in ("version", "attempts")} | {"seen": requests.seen(request)}
    if action == "dismiss":
        done = actions.dismiss(caller, operation.id, _note(comment), shown)
    elif action == "resolve":
        action = form.get("resolution", "")
        note = form.get("note", comment)
        if not action or not note.strip():
            raise Refusal(422, "invalid", NOTE_NEEDED)
        done = actions.resolve(caller, operation.id, shown | {"resolution": action, "note": note})
    elif action == "request_changes" and not comment.strip():
        raise Refusal(422, "invalid", COMMENT_NEEDED)
    else:
        body = {"decision": action, "comment": comment, "review_round": requests.number(form, "review_round")}
        if action == "answer":
            body["answer"] = question_form.answer_in(request, operation)
        try:
            done = actions.decide(caller, operation.id, shown | body)
        except answers.RevokedTooLate as revoked:
            messages.warning(request, revoked.message)
            return redirect("operation", operation.id)
    return conclude(request, done, action)


def _read_again(request: HttpRequest, operation: Operation) -> HttpResponse:
    if not ReviewPermissions(person_of(request), operation).may_stop:
        raise answers.forbidden("Only someone who may decide it can have its facts read again.")
    if readings.reads_of(operation.channel) and operation.state in readings.UNDECIDED:
        facts_jobs.request([operation])
    return redirect(request.get_full_path())


def _note(text: str) -> str:
    if len(text) > MAX_NOTE:
        raise Refusal(422, "invalid", f"Nothing changed. A note holds at most {MAX_NOTE:,} characters.")
    return intake.printable(text).strip()


def conclude(request: HttpRequest, operation: Operation, action: str) -> HttpResponse:
    """Say what was done. After a vote the next one opens; after anything else the page stays."""
    link = reverse("operation", args=[operation.id])
    words = _DONE[action].format_map(explanations.words_for(operation))
    rest = ""
    if operation.resend_asked or (action == "approve" and operation.state == State.PENDING):
        rest = " It still needs more approvals."
    elif action == "answer" and operation.state == State.PENDING:
        rest = " Somebody else must still give the same answer."
    elif action == "approve" and operation.send_at and not operation.is_scheduled:
        rest = " Its time has passed, so it goes now."
    if operation.resend_asked and action == "resend":
        words = "Asked to resend"
    elif action == "reject" and operation.state == State.UNKNOWN:
        words = "Declined to resend"
    title = marked(Truncator(title_of(operation)).chars(80))
    said = format_html('{} <a href="{}"><bdi>{}</bdi></a>.{}', words, link, title, rest)
    undo.say_decided(request, said, [operation])
    if action in ("approve", "answer", "reject", "request_changes"):
        return _onward(request, operation.id)
    if permissions.may_see(caller_of(request), operation):
        return redirect(link)
    return redirect("inbox")


@signed_in
@require_safe
def skip(request: HttpRequest, id: UUID) -> HttpResponse:
    return _onward(request, id)


def _onward(request: HttpRequest, id: UUID) -> HttpResponse:
    filters = Filters.read(request.GET)
    following = Queue(person_of(request), "waiting", filters).after(id)
    if following:
        return redirect(f"{reverse('operation', args=[following])}{filters}")
    return redirect(f"{reverse('inbox')}{filters}")
