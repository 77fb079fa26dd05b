"""Many operations under one decision or one note. The page shows each, and its form names what it showed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from adapters import exact
from adapters.fields import count
from approvals import actions, evidence, explanations, permissions, viewings
from approvals.actions.resolve import ADMINS_ONLY
from approvals.actions.seen import review_marks
from approvals.inspection.changes import Changes
from approvals.pages import requests
from approvals.pages.requests import caller_of, person_of, signed_in
from approvals.pages.templatetags.pages import state_label
from approvals.web import deciding, queues, selection, undo
from approvals.web.deciding import NONE_TICKED
from approvals.web.preview_context import PreviewContext, inspect
from approvals.web.queues import Filters
from approvals.web.review_permissions import ReviewPermissions
from approvals.web.selection import Seen
from approvals.web.views.operation import NOTE_NEEDED
from ledger.models import Operation, with_versions
from ledger.states import State

MAX_SHOWN = 100_000  # characters of one payload; a longer one is approved on its own page
_CARRIED_COMMENT = "bulk.comment"  # in the session, from the rejection of one item to the page that follows it
_RESEND_FAILED = evidence.Choice(
    "resend", "{Send} them again", "{Send}s each approved version again, with fresh limits.", "They may fail again."
)

Selection = dict[UUID, Seen]


@dataclass(frozen=True)
class Action:
    name: str
    state: State  # of the operations that it applies to
    tab: str
    done: str
    template: str
    choices: Sequence[evidence.Choice] = ()  # for an admin; a decision has none


APPROVE = Action("approve", State.PENDING, "waiting", "Approved", "web/bulk_approve.html")
REJECT = Action("reject", State.PENDING, "waiting", "Rejected", "web/bulk_reject.html")
SETTLE = Action("settle", State.UNKNOWN, "unknown", "Settled", "web/bulk_settle.html", evidence.CHOICES)
RESEND = Action("resend", State.FAILED, "failed", "Resending", "web/bulk_settle.html", [_RESEND_FAILED])
_BY_BUTTON = {"approve": APPROVE, "reject": REJECT, "settle": SETTLE, "look_up": SETTLE, "resend": RESEND}


@dataclass
class Item:
    operation: Operation
    seen: Seen
    review: ReviewPermissions
    hold: str  # why it should not go
    approved_at: datetime | None
    typed_reason: str  # for rejecting this one
    obstacle: str = ""  # why it cannot be included
    note: str = ""  # why it is not ticked
    review_mark: str = ""
    box: Seen | None = None
    ticked: bool = False

    @cached_property
    def shown(self) -> PreviewContext:
        return PreviewContext(self.operation, self.operation.current)

    @property
    def changes_since_seen(self) -> Changes | None:
        return self.shown.changes_since(viewings.last_seen(self.review.person, self.operation))


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    if "undo" in request.POST:
        return undo.revoke(request)
    form = request.POST or request.GET
    if form.get("action") not in _BY_BUTTON:
        raise BadRequest
    bulk = BulkPage(request, _BY_BUTTON[form.get("action", "")])
    if bulk.action.choices and not person_of(request).reads_all:
        raise PermissionDenied(ADMINS_ONLY)
    chosen = selection.ticked(form)
    if "offered" in request.POST:
        return bulk.submit(chosen, selection.parse_all(form.getlist("offered")))
    if not chosen:
        messages.info(request, NONE_TICKED)
        return redirect(bulk.back)
    if not request.POST:
        return bulk.show(chosen)
    if form["action"] == "look_up":
        asked = actions.look_up_again(caller_of(request), chosen)
        messages.info(request, f"Sendoff is looking up {count(asked, 'send')} again.")
        return redirect(bulk.back)
    return redirect(bulk.url(chosen))  # straight from a list, which shows too little to decide on


class BulkPage:
    def __init__(self, request: HttpRequest, action: Action) -> None:
        self.request = request
        self.caller = caller_of(request)
        self.action = action
        self.filters = Filters.read(request.GET)
        self.back = f"{queues.url_of(action.tab)}{self.filters}"
        self.comment = requests.text(request, "comment")

    def url(self, shown: Selection, visit: str = "") -> str:
        items = [str(seen) for seen in shown.values()]
        query = {"action": self.action.name, "item": items, "visit": visit or selection.new_visit()}
        return reverse("bulk", query=query | self.filters.parameters)

    def submit(self, chosen: Selection, offered: Selection) -> HttpResponse:
        form = self.request.POST
        as_left = {id: chosen.get(id) or replace(seen, mark=selection.LEFT_OUT) for id, seen in offered.items()}
        if "reject" in form:
            return self._reject_one(Seen.parse(form.get("reject", "")), as_left)
        if not chosen:
            return self.show(as_left, NONE_TICKED, status=422)
        if self.action.choices and not (form.get("resolution") and self.comment.strip()):
            return self.show(as_left, NOTE_NEEDED, status=422)
        refused = self._carry_out(self.action, list(chosen.values()), self.comment)
        if refused:
            error = f"{count(len(refused), 'operation')} did not change."
            return self.show({id: chosen[id] for id in chosen if id in refused}, error, refused, status=409)
        return redirect(self.back)

    def _reject_one(self, seen: Seen, as_left: Selection) -> HttpResponse:
        """The others stay as they were, with their ticks and the comment."""
        refused = self._carry_out(REJECT, [seen], requests.text(self.request, f"reason:{seen.id}"))
        if refused:
            return self.show(as_left, "It was not rejected. Nothing changed.", refused, status=409)
        self.request.session[_CARRIED_COMMENT] = {self._draft_key(as_left): self.comment}
        return redirect(f"{self.url(as_left)}#item-{seen.id}")

    def _carry_out(self, action: Action, chosen: list[Seen], comment: str) -> dict[UUID, str]:
        bodies = [_body(self.request, action, seen, comment) for seen in chosen]
        return deciding.carry_out(self.request, bodies, action.done, settling=bool(action.choices))

    def _draft_key(self, shown: Selection) -> str:
        """A comment is kept for this action on these very operations."""
        return f"{self.action.name} {exact.sha256(' '.join(sorted(map(str, shown))))[:32]}"

    def show(
        self, shown: Selection, error: str = "", refused: dict[UUID, str] | None = None, status: int = 200
    ) -> HttpResponse:
        request = self.request
        items = self._items(shown, refused or {})
        draft_key = self._draft_key(shown)
        carried = request.session.pop(_CARRIED_COMMENT, {}).get(draft_key, "")
        context: dict[str, Any] = {
            "action": self.action.name,
            "items": items,
            "error": error,
            "typed": request.POST or {"comment": carried},
            "shown_again": selection.is_shown_again(request),
            "draft_key": draft_key,
            "here": self.url(shown, request.GET.get("visit", "")),  # also where signing in again leads back to
            "tab": self.action.tab,
            "back": self.back,
            "choices": [choice.worded_for(*(item.operation for item in items)) for choice in self.action.choices],
        }
        if self.action is APPROVE:
            context |= deciding.about_approving([item.operation for item in items if not item.obstacle])
        return render(request, self.action.template, context, status=status)

    def _items(self, shown: Selection, refused: dict[UUID, str]) -> list[Item]:
        found = Operation.objects.select_related("agent").in_bulk(shown)
        in_order = (found[id] for id in shown if id in found)
        operations = with_versions(operation for operation in in_order if permissions.may_see(self.caller, operation))
        marks = review_marks(operations)  # first, so that they stand for nothing that the page lacks
        held = explanations.reasons_to_hold(operations)
        approved = evidence.approval_times(operations) if self.action.choices else {}
        items = []
        for operation in operations:
            item = Item(
                operation,
                Seen.of(operation),
                ReviewPermissions(person_of(self.request), operation),
                hold=held.get(operation.id, ""),
                approved_at=approved.get(operation),
                typed_reason=self.request.POST.get(f"reason:{operation.id}", ""),
            )
            item.obstacle = _obstacle(self.action, item)
            items.append(item)
        offered = [item for item in items if not item.obstacle]
        if self.action is APPROVE:
            inspect(self.caller, [item.shown for item in offered])
            viewings.note_shown(person_of(self.request), [item.operation for item in offered])
        for item in offered:
            item.review_mark = marks[item.operation]
            self._offer(item, shown[item.operation.id], refused.get(item.operation.id, ""))
        return items

    def _offer(self, item: Item, selected: Seen, refusal: str) -> None:
        caution = item.hold
        if not selected.is_current(item.operation):
            caution = f"It has changed since you selected it. {item.hold}".strip()
        elif self.action is APPROVE and any(flag.level == "danger" for flag in item.shown.flags):
            caution = "It starts unticked, because of the warning below."
        item.note = " ".join(dict.fromkeys(filter(None, [refusal, caution])))
        item.box = Seen.of(item.operation, item.hold or caution or refusal)
        item.ticked = selected == item.box and not refusal  # a tick given beside this very caution stands


def _body(request: HttpRequest, action: Action, seen: Seen, comment: str) -> dict[str, Any]:
    if action.choices:
        resolution = request.POST.get("resolution")
        return deciding.body_for(request, seen, resolution=resolution, note=comment, attempts=seen.attempts)
    return deciding.body_for(request, seen, decision=action.name, comment=comment)


def _obstacle(action: Action, item: Item) -> str:
    if item.operation.state != action.state:
        return f"Its state is now: {state_label(item.operation).lower()}."
    if action is REJECT and not item.review.can_turn_down:
        return "You may not decide this one."
    if action is APPROVE and item.review.is_question:
        return "It is a question. Open it to answer it."
    if action is APPROVE and item.review.voted:
        return "You have approved it already."
    if action is APPROVE and not item.review.can_approve:
        return item.review.vote_used or "You may not approve this one."
    if action is APPROVE and len(item.operation.current.payload) > MAX_SHOWN:
        return "It is too large to show here. Open it to approve it."
    return ""
