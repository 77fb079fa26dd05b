"""The Undo button that follows an approval whose send has to wait. It revokes."""

from collections.abc import Sequence

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.html import format_html

from adapters.fields import count
from approvals import actions, permissions
from approvals.actions import Refusal
from approvals.groups import comparison
from approvals.pages.requests import caller_of, person_of
from approvals.web import selection
from approvals.web.selection import Seen
from ledger.models import Operation


def say_decided(request: HttpRequest, said: str, operations: Sequence[Operation]) -> None:
    """The message after a decision, with an Undo for those that are approved and held back."""
    held = {operation: until for operation in operations if (until := operation.held_until)}
    if not held:
        messages.success(request, said)
        return
    context = {
        "user": person_of(request),
        "first": min(held.values()),
        "count": len(held),
        "is_all": len(held) == len(operations),
        "items": " ".join(str(Seen.of(operation)) for operation in held),
    }
    offer = render_to_string("web/undo.html", context)
    messages.success(request, format_html("{} {}", said, offer), extra_tags="undo")


def revoke(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    chosen = selection.parse_all(request.POST.get("undo", "").split(), comparison.PAGE).values()
    bodies = [{"id": str(seen.id), "version": seen.version, "decision": "revoke"} for seen in chosen]
    answers = actions.decide_many(caller, bodies)
    undone = [answer.operation for answer in answers if not isinstance(answer, Refusal)]
    refusals = [answer.message for answer in answers if isinstance(answer, Refusal)]
    if undone:
        messages.success(request, f"Undid the approval of {count(len(undone), 'operation')}.")
    if refusals:
        reasons = " ".join(list(dict.fromkeys(refusals))[:3])
        messages.error(request, f"{count(len(refusals), 'approval')} could not be undone. {reasons}")
    if len(undone) == len(answers) == 1 and permissions.may_see(caller, undone[0]):
        return redirect("operation", undone[0].id)
    return redirect("inbox")
