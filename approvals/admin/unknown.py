"""The unknown queue. Resolving goes through the same action as everywhere else."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from approvals import actions, explanations
from approvals.admin.records import OperationAdmin, masked, state, title
from approvals.admin.site import site
from approvals.callers import Caller
from approvals.evidence import evidence_for
from approvals.models import UnknownSend
from approvals.pages.access import person_of
from content import masking
from ledger.models import Operation
from ledger.states import State


@admin.display(description="before resending")
def hold(operation: Operation) -> str:
    return masking.mask(explanations.reasons_to_hold([operation]).get(operation.id, ""))


@admin.register(UnknownSend, site=site)
class UnknownSendAdmin(OperationAdmin):
    list_display = [title, "summary", "channel", masked("recipients"), hold, "attempts", "needs_attention_since"]
    list_filter = []

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(state=State.UNKNOWN)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        caller = Caller(person_of(request), "admin")
        queue = "admin:approvals_unknownsend_changelist"
        try:
            operation = actions.find(caller, object_id)
        except actions.Refusal:
            raise Http404 from None
        if request.method == "POST":
            body = {name: request.POST.get(name) for name in ("resolution", "note", "attempts", "seen")}
            try:
                settled = actions.resolve(caller, operation.id, body)
            except actions.Refusal as refusal:
                messages.error(request, refusal.message)
            else:
                outcome = "Its resend waits for the quorum" if settled.resend_asked else state(settled)
                messages.success(request, f"“{title(settled)}”: {outcome}.")
                return redirect(queue)
        if operation.state != State.UNKNOWN:
            messages.info(request, f"“{title(operation)}” is no longer unknown: {state(operation)}.")
            return redirect(queue)
        context = {
            "seen": actions.review_mark(operation),  # first, so that the page lacks nothing of it
            "title": title(operation),
            "hold": hold(operation),
            "opts": self.opts,
            "operation": operation,
            "evidence": evidence_for(operation),
        }
        return render(request, "admin/unknown_send.html", site.each_context(request) | context)
