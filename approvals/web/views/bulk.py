"""Many operations under one decision or one note. The page shows each, and its form names what it showed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from adapters import exact
from adapters.fields import count
from approvals import actions, evidence, holds, permissions, viewings
from approvals.actions import Refusal
from approvals.actions.resolve import ADMINS_ONLY
from approvals.inspection import changes
from approvals.judge import advice
from approvals.pages import requests
from approvals.pages.access import caller_of, person_of, signed_in
from approvals.pages.templatetags.pages import state_label
from approvals.web import queues, selection
from approvals.web.selection import Box, Seen
from approvals.web.showing import PreviewContext
from approvals.web.standing import ReviewPermissions
from approvals.web.views.operation import NOTE_NEEDED
from ledger.models import Operation, with_versions
from ledger.states import State

NONE_TICKED = "Nothing changed, because nothing was ticked."
MAX_SHOWN = 100_000  # characters of one payload; a longer one is approved on its own page
_CARRIED_COMMENT = "bulk.comment"  # in the session, from the rejection of one item to the page that follows it
_RESEND_FAILED = evidence.Choice(
    "resend", "Send them again", "Sends each approved version again, with fresh limits.", "They may fail again."
)

Selection = dict[UUID, Seen]


@dataclass(frozen=True)
class Action:
    state: State  # of the operations that it applies to
    tab: str
    done: str
    template: str
    choices: Sequence[evidence.Choice] = ()  # for an admin; a decision has none


_ACTIONS = {
    "approve": Action(State.PENDING, "waiting", "Approved", "web/bulk_approve.html"),
    "reject": Action(State.PENDING, "waiting", "Rejected", "web/bulk_reject.html"),
    "settle": Action(State.UNKNOWN, "unknown", "Settled", "web/bulk_settle.html", evidence.CHOICES),
    "resend": Action(State.FAILED, "failed", "Resending", "web/bulk_settle.html", [_RESEND_FAILED]),
}


@dataclass
class Item:
    operation: Operation
    showing: PreviewContext
    standing: ReviewPermissions
    obstacle: str = ""  # why it cannot be included
    note: str = ""  # why it is not ticked
    stopped: bool = False
    review_mark: str = ""
    box: Box | None = None

    @property
    def ticked(self) -> bool:
        return self.box is not None and self.box.suggested

    @property
    def concern(self) -> str:
        return advice.concern(self.operation)

    @property
    def changes_since_seen(self) -> changes.Changes | None:
        operation, preview = self.operation, self.showing.preview
        if operation.version == 1 or preview is None:
            return None
        seen = operation.versions.get(number=viewings.last_seen(self.standing.person, operation))
        return changes.between(operation, seen, operation.current, preview)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    form = request.POST if request.method == "POST" else request.GET
    action, chosen, offered = form.get("action", ""), selection.ticked(form), selection.offered(form)
    looking_up = action == "look_up"
    if looking_up:
        action = "settle"
    if action not in _ACTIONS:
        raise BadRequest
    if _ACTIONS[action].choices and not person_of(request).is_admin:
        raise PermissionDenied(ADMINS_ONLY)
    if request.method == "POST" and offered:
        return _answer(request, action, chosen, offered)
    back = queues.url_of(_ACTIONS[action].tab)
    if not chosen:
        messages.info(request, NONE_TICKED)
        return redirect(back)
    if request.method != "POST":
        return _show(request, action, chosen)
    if looking_up:
        asked = actions.look_up_again(caller_of(request), chosen)
        messages.info(request, f"Sendoff is looking up {count(asked, 'send')} again.")
        return redirect(back)
    return redirect(_url(action, chosen))  # straight from a list, which shows too little to decide on


def _url(action: str, shown: Selection, visit: str = "") -> str:
    items = [str(seen) for seen in shown.values()]
    return reverse("bulk", query={"action": action, "item": items, "visit": visit or selection.new_visit()})


def _answer(request: HttpRequest, action: str, chosen: Selection, offered: Selection) -> HttpResponse:
    """The bulk page's own form."""
    as_left = {id: chosen.get(id) or replace(seen, mark=selection.LEFT_OUT) for id, seen in offered.items()}
    comment = requests.comment(request)
    if "reject" in request.POST:
        return _reject_one(request, action, Seen.parse(request.POST.get("reject", "")), as_left)
    if not chosen:
        return _show(request, action, as_left, error=NONE_TICKED)
    if _ACTIONS[action].choices and not (request.POST.get("resolution") and comment.strip()):
        return _show(request, action, as_left, error=NOTE_NEEDED)
    refused = _held_unseen(request, action, chosen)
    refused |= _carry_out(request, action, [seen for seen in chosen.values() if seen.id not in refused], comment)
    if refused:
        error = f"{count(len(refused), 'operation')} did not change."
        return _show(request, action, {id: chosen[id] for id in chosen if id in refused}, refused, error)
    return redirect(queues.url_of(_ACTIONS[action].tab))


def _reject_one(request: HttpRequest, action: str, seen: Seen, as_left: Selection) -> HttpResponse:
    """The others stay as they were, with their ticks and the comment."""
    reason = request.POST.get(f"reason:{seen.id}", "").replace("\r\n", "\n")
    refused = _carry_out(request, "reject", [seen], reason)
    if refused:
        return _show(request, action, as_left, refused, "It was not rejected. Nothing changed.")
    request.session[_CARRIED_COMMENT] = {_draft_key(action, as_left): requests.comment(request)}
    return redirect(f"{_url(action, as_left)}#item-{seen.id}")


def _held_unseen(request: HttpRequest, action: str, chosen: Selection) -> dict[UUID, str]:
    """Those that were stopped, or marked as possibly sent, without the page having said so."""
    if action == "reject":
        return {}
    applicable = [operation for operation in _visible(request, chosen) if operation.state == _ACTIONS[action].state]
    reasons = holds.reasons_to_hold(applicable)
    return {id: reason for id, reason in reasons.items() if chosen[id].mark != selection.mark_of(reason)}


def _carry_out(request: HttpRequest, action: str, chosen: list[Seen], comment: str) -> dict[UUID, str]:
    """Says what was done, and returns why the rest were refused."""
    form, bodies = request.POST, []
    for seen in chosen:
        body: dict[str, Any] = {"id": str(seen.id), "version": seen.version}
        if _ACTIONS[action].choices:
            bodies.append(body | {"resolution": form.get("resolution"), "note": comment, "attempts": seen.attempts})
        else:
            bodies.append(body | {"decision": action, "comment": comment, "seen": form.get(f"seen:{seen.id}")})
    perform = actions.resolve_many if _ACTIONS[action].choices else actions.decide_many
    answers = perform(caller_of(request), bodies)
    done, refused = [], {}
    for seen, answer in zip(chosen, answers, strict=True):
        if isinstance(answer, Refusal):
            refused[seen.id] = answer.message
        else:
            done.append(answer.operation)
    if done:
        said = f"{_ACTIONS[action].done} {count(len(done), 'operation')}."
        short = sum(operation.state == State.PENDING or operation.resend_asked for operation in done)
        if short:
            said += f" More approvals are needed for {short} of them."
        messages.success(request, said)
    return refused


def _visible(request: HttpRequest, ids: Iterable[UUID]) -> list[Operation]:
    """In the order given."""
    wanted = list(ids)
    found = {op.id: op for op in Operation.objects.load(id=wanted) if permissions.may_see(caller_of(request), op)}
    return [found[id] for id in wanted if id in found]


def _draft_key(action: str, shown: Selection) -> str:
    """A comment is kept for this action on these very operations."""
    return f"{action} {exact.sha256(' '.join(sorted(map(str, shown))))[:32]}"


def _show(
    request: HttpRequest, action: str, shown: Selection, refused: dict[UUID, str] | None = None, error: str = ""
) -> HttpResponse:
    refused = refused or {}
    operations = with_versions(_visible(request, shown))
    prefetch_related_objects(operations, "agent")
    held = holds.reasons_to_hold(operations)
    items = [_item(request, action, op, shown[op.id], held.get(op.id, ""), refused.get(op.id, "")) for op in operations]
    draft_key = _draft_key(action, shown)
    carried = request.session.pop(_CARRIED_COMMENT, {}).get(draft_key, "")
    context: dict[str, Any] = {
        "action": action,
        "items": items,
        "error": error,
        "typed": request.POST or {"comment": carried},
        "shown_again": selection.is_shown_again(request),
        "draft_key": draft_key,
        "here": _url(action, shown, request.GET.get("visit", "")),  # also where signing in again leads back to
        "tab": _ACTIONS[action].tab,
        "back": queues.url_of(_ACTIONS[action].tab),
        "choices": _ACTIONS[action].choices,
    }
    if _ACTIONS[action].choices:
        approved = evidence.approval_times(list(operations))
        context["rows"] = [(item, approved.get(item.operation)) for item in items]
    elif action == "approve":
        context["rows"] = [(item, request.POST.get(f"reason:{item.operation.id}", "")) for item in items]
        viewings.note_shown(person_of(request), [item.operation for item in items if not item.obstacle])
    status = 200
    if error:
        status = 409 if refused else 422
    return render(request, _ACTIONS[action].template, context, status=status)


def _item(request: HttpRequest, action: str, operation: Operation, seen: Seen, hold: str, refusal: str) -> Item:
    showing = PreviewContext(caller_of(request), operation, operation.current)
    item = Item(operation, showing, ReviewPermissions(person_of(request), operation), stopped=bool(hold))
    item.obstacle = _obstacle(action, item)
    if item.obstacle:
        return item
    if action == "approve":
        item.review_mark = actions.review_mark(
            operation
        )  # before its flags are read, so it covers no more than they do
    caution = _caution(action, item, seen, hold)
    item.note = " ".join(dict.fromkeys(filter(None, [refusal, caution])))
    current = Seen.of(operation, hold or caution or refusal)
    item.box = Box(current, suggested=seen == current and not refusal)  # a tick given beside this very caution stands
    return item


def _obstacle(action: str, item: Item) -> str:
    operation, standing = item.operation, item.standing
    if operation.state != _ACTIONS[action].state:
        return f"Its state is now: {state_label(operation).lower()}."
    if action == "reject" and not standing.can_turn_down:
        return "You may not decide this one."
    if action == "approve" and standing.voted:
        return "You have approved it already."
    if action == "approve" and not standing.can_approve:
        return "You may not approve this one."
    if action == "approve" and len(operation.current.payload) > MAX_SHOWN:
        return "It is too large to show here. Open it to approve it."
    return ""


def _caution(action: str, item: Item, seen: Seen, hold: str) -> str:
    if not seen.is_current(item.operation):
        return f"It has changed since you selected it. {hold}".strip()
    if action == "approve" and any(flag.level == "danger" for flag in item.showing.flags):
        return "It starts unticked, because of the warning below."
    return hold
