"""Editing a payload in a form."""

from dataclasses import dataclass
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from approvals import actions, editing, permissions
from approvals.actions import Refusal, answers
from approvals.editing import Field
from approvals.pages import requests
from approvals.pages.requests import caller_of, person_of, signed_in
from approvals.web.queues import Filters
from approvals.web.review_permissions import ReviewPermissions
from approvals.web.time_field import TimeField
from approvals.web.views import operation as operation_page
from content import intake
from ledger.models import Operation
from ledger.states import State


@dataclass
class Row:
    field: Field
    value: str
    errors: list[str]
    parts: list["Row"]  # the values inside an object
    hint: str = ""

    @property
    def changed(self) -> bool:
        return self.value != self.field.value

    @property
    def spare(self) -> bool:
        return self.field.spare and not (self.changed or self.errors)

    @property
    def lines(self) -> int:
        least = 8 if self.field.kind == "text" and not self.field.parent else 2
        return max(least, min(24, self.value.count("\n") + len(self.value) // 100 + 2))


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, id: UUID) -> HttpResponse:
    if request.method == "POST" and _was_handed_on(request, id):
        messages.info(request, "Your edit was saved. It is now for other reviewers to decide.")
        return redirect("inbox")
    operation = requests.visible(request, id)
    if request.method != "POST":
        seen = requests.number(request.GET, "seen")
        if seen and seen != operation.version:
            messages.warning(request, f"Version {seen} has been replaced. Look at this one before you edit it.")
            return redirect(reverse("operation", args=[id], query={"since": seen}))
        if ReviewPermissions(person_of(request), operation).can_edit and editing.fields_of(operation):
            return _show(request, operation)
        messages.info(request, "You cannot edit this one now.")
        return redirect("operation", id)
    try:
        return _save(request, operation)
    except intake.Invalid as error:
        refusal = answers.invalid(error.faults)
    except Refusal as error:
        refusal = error
    return _show(request, requests.visible(request, id), refusal)


def _was_handed_on(request: HttpRequest, id: UUID) -> bool:
    """The form is posted again, and its first post moved the operation out of this person's sight."""
    caller = caller_of(request)
    made = requests.number(request.POST, "version") + 1
    operation = Operation.objects.filter(id=id, versions__number=made, versions__author=caller.actor).first()
    return operation is not None and not permissions.may_see(caller, operation)


def _save(request: HttpRequest, operation: Operation) -> HttpResponse:
    person = person_of(request)
    seen = requests.number(request.POST, "version")
    if not 1 <= seen <= operation.version:
        raise answers.stale(operation, seen)
    comment = requests.text(request, "comment")
    body = {"version": seen, "decision": "edit", "comment": comment, "seen": requests.seen(request)}
    approving = request.POST.get("action") == "approve"
    if approving:
        body |= {"decision": "approve", "sends": ReviewPermissions(person, operation).edit_sends}  # as the button read
    try:
        body["payload"] = editing.edited_payload(operation, request.POST, requests.version_of(operation, seen))
        time_field = TimeField.posted(request.POST)
        if time_field.changed:
            body["send_at"] = time_field.as_send_at()
    except intake.Invalid:
        if seen != operation.version:  # the newer version is the greater news
            raise answers.stale(operation, seen) from None
        raise
    done = actions.decide(caller_of(request), operation.id, body)
    if person.email in done.approvals and (approving or done.version != seen):
        return operation_page.conclude(request, done, "approve")
    if done.state == State.REJECTED:
        messages.error(request, f"Your edit was saved, and then rejected. {done.comment}")
    elif done.version == seen:
        messages.info(request, "You changed nothing, so there is no new version.")
    elif approving:
        messages.warning(request, f"Saved as version {done.version}, but not approved. Check it below first.")
    else:
        messages.success(request, f"Saved as version {done.version}. It is not approved yet.")
    if not permissions.may_see(caller_of(request), done):
        return redirect("inbox")
    return redirect(f"{reverse('operation', args=[done.id])}{Filters.read(request.GET)}")


def _show(request: HttpRequest, operation: Operation, refusal: Refusal | None = None) -> HttpResponse:
    """The current version, with whatever was typed over the one that the person saw."""
    context = operation_page.context_for(request, operation, operation.current, refusal)
    seen = requests.version_of(operation, requests.number(request.POST, "version") or operation.version)
    fields = editing.fields_of(operation)
    offered = editing.fields_of(operation, seen)
    typed = editing.touched(offered, request.POST)
    if seen is not operation.current:  # the attachment in that place may be another one now
        typed = {f.name: typed[f.name] for f in offered if f.name in typed and (f.kind != "attachment" or f in fields)}
    faults = refusal.faults if refusal else ()
    errors = editing.faults_by_field(fields, [fault for fault in faults if fault.path != "send_at"])
    time_field = TimeField.posted(request.POST)
    if not time_field.changed:
        time_field = TimeField.showing(operation.send_at, person_of(request))
    rows = {each.name: Row(each, typed.get(each.name, each.value), errors.get(each.name, []), []) for each in fields}
    preview = context["shown"].preview
    amounts = {field.path: field.text for field in preview.fields if field.money} if preview else {}
    for row in rows.values():
        money = amounts.get(".".join(map(str, row.field.path)))
        if money:  # or 50 would be typed for $50.00
            row.hint = f"{row.field.value} means {money}"
        if row.field.parent:
            rows[row.field.parent].parts.append(row)
    top = [row for row in rows.values() if not row.field.parent]
    context |= {
        "rows": [row for row in top if not row.spare],
        "spare": [row for row in top if row.spare],
        "orphaned": [(each.label, typed[each.name]) for each in offered if each.name in typed.keys() - rows.keys()],
        "changes": context["shown"].changes_since(seen.number),
        "time_field": time_field,
        "time_errors": [fault.message for fault in faults if fault.path == "send_at"],
        "other_faults": errors.get("", []),
    }
    return render(request, "web/edit.html", context, status=refusal.status if refusal else 200)
