"""Many operations under one decision or one note. The page shows each, and its form names what it showed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from adapters.fields import count
from approvals import actions, evidence, permissions
from approvals.actions import Refusal
from approvals.actions.resolve import ADMINS_ONLY
from approvals.web import queues
from approvals.web.access import caller_of, person_of, signed_in
from approvals.web.showing import Showing
from approvals.web.standing import Standing
from approvals.web.views import requests
from approvals.web.views.operation import NOTE_NEEDED
from ledger import reading
from ledger.models import Operation
from ledger.states import State

NONE_TICKED = "Nothing changed, because nothing was ticked."
MAX_ITEMS = 100
MAX_SHOWN = 100_000  # characters of one payload; a longer one is approved on its own page
_RESEND_FAILED = evidence.Choice(
    "resend", "Send them again", "Sends each approved version again, with fresh limits.", "They may fail again."
)


@dataclass(frozen=True)
class Action:
    state: State  # of the operations that it applies to
    tab: str
    done: str
    choices: Sequence[evidence.Choice] = ()  # for an admin; a decision has none


_ACTIONS = {
    "approve": Action(State.PENDING, "waiting", "Approved"),
    "reject": Action(State.PENDING, "waiting", "Rejected"),
    "settle": Action(State.UNKNOWN, "unknown", "Settled", evidence.CHOICES),
    "resend": Action(State.FAILED, "failed", "Resending", [_RESEND_FAILED]),
}


@dataclass(frozen=True)
class Seen:
    """An operation as a page showed it, spelled "id:version:attempts" in a form."""

    version: int
    attempts: int


@dataclass(frozen=True)
class Item:
    operation: Operation
    showing: Showing
    standing: Standing
    obstacle: str  # why it cannot be included
    note: str  # why it is not ticked

    @property
    def ticked(self) -> bool:
        return not (self.obstacle or self.note)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    form = request.POST if request.method == "POST" else request.GET
    looking_up, chosen = form.get("action") == "look_up", _chosen(form, "item")
    if (action := "settle" if looking_up else form.get("action", "")) not in _ACTIONS:
        raise BadRequest
    if _ACTIONS[action].choices and not person_of(request).is_admin:
        raise PermissionDenied(ADMINS_ONLY)
    back = redirect(queues.url_of(_ACTIONS[action].tab))
    if not chosen and (offered := _chosen(form, "offered")):
        return _show(request, action, offered, error=NONE_TICKED)
    if not chosen:
        messages.info(request, NONE_TICKED)
        return back
    if request.method != "POST":
        return _show(request, action, chosen)
    if looking_up:
        asked = actions.look_up_again(caller_of(request), chosen)
        messages.info(request, f"Sendoff is looking up {count(asked, 'send')} again.")
        return back
    if "offered" not in form:  # straight from a list, which shows too little to decide on
        return redirect(reverse("bulk", query={"action": action, "item": form.getlist("item")}))
    return _carry_out(request, action, chosen) or back


def _chosen(form: QueryDict, name: str) -> dict[UUID, Seen]:
    try:
        parts = [text.split(":") for text in form.getlist(name)]
        chosen = {UUID(id): Seen(int(version), int(attempts)) for id, version, attempts in parts}
    except ValueError:
        raise BadRequest from None
    if len(chosen) > MAX_ITEMS:
        raise BadRequest
    return chosen


def _carry_out(request: HttpRequest, action: str, chosen: dict[UUID, Seen]) -> HttpResponse | None:
    """The page again, with those that were refused, if any were."""
    caller, comment, resolution = caller_of(request), requests.comment(request), request.POST.get("resolution")
    if _ACTIONS[action].choices:
        if not (resolution and comment.strip()):
            return _show(request, action, chosen, error=NOTE_NEEDED)
        common = {"resolution": resolution, "note": comment}
        orders = [common | {"id": str(id), "attempts": seen.attempts} for id, seen in chosen.items()]
        answers = dict(zip(chosen, actions.resolve_many(caller, orders), strict=True))
    else:
        common = {"decision": action, "comment": comment}
        rulings = [common | {"id": str(id), "version": seen.version} for id, seen in chosen.items()]
        answers = dict(zip(chosen, actions.decide_many(caller, rulings), strict=True))
    refused = {id: answer.message for id, answer in answers.items() if isinstance(answer, Refusal)}
    if done := [answer.operation for answer in answers.values() if not isinstance(answer, Refusal)]:
        short = sum(op.state == State.PENDING or op.resend_asked for op in done)
        rest = f" More approvals are needed for {short} of them." if short else ""
        messages.success(request, f"{_ACTIONS[action].done} {count(len(done), 'operation')}.{rest}")
    if not refused:
        return None
    error = f"{count(len(refused), 'operation')} did not change."
    return _show(request, action, {id: chosen[id] for id in refused}, refused, error)


def _show(
    request: HttpRequest, action: str, chosen: dict[UUID, Seen], refused: dict[UUID, str] | None = None, error: str = ""
) -> HttpResponse:
    found = {op.id: op for op in reading.operations(chosen) if permissions.may_see(caller_of(request), op)}
    operations = reading.with_versions([found[id] for id in chosen if id in found])
    prefetch_related_objects(operations, "agent")
    items = [_item(request, action, op, chosen[op.id], (refused or {}).get(op.id, "")) for op in operations]
    context: dict[str, Any] = {"action": action, "items": items, "error": error, "typed": request.POST}
    context["ticked"] = sum(item.ticked for item in items)
    context["back"] = queues.url_of(_ACTIONS[action].tab)
    if choices := _ACTIONS[action].choices:
        approved = evidence.approval_times(list(operations))
        context |= {"choices": choices, "rows": [(item, approved.get(item.operation)) for item in items]}
    return render(
        request,
        f"web/bulk_{'settle' if choices else action}.html",
        context,
        status=409 if refused else 422 if error else 200,
    )


def _item(request: HttpRequest, action: str, operation: Operation, seen: Seen, note: str) -> Item:
    standing = Standing(person_of(request), operation)
    showing, obstacle = Showing(caller_of(request), operation, operation.current), ""
    if operation.state != _ACTIONS[action].state:
        obstacle = f"Its state is now: {State(operation.state).label.lower()}."
    elif action == "reject" and not standing.can_turn_down:
        obstacle = "You may not decide this one."
    elif action == "approve" and not standing.can_approve:
        obstacle = "You have approved it already." if standing.voted else "You may not approve this one."
    elif action == "approve" and len(operation.current.payload) > MAX_SHOWN:
        obstacle = "It is too large to show here. Open it to approve it."
    elif seen != Seen(operation.version, operation.attempts):
        note = note or "It has changed since you selected it."
    elif action == "approve" and any(flag.level == "danger" for flag in showing.flags):
        note = note or "Not ticked, because of the warning below."
    return Item(operation, showing, standing, obstacle, note)
