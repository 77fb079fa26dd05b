"""The configuration's history, and the changes that wait for a second admin."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from approvals import mailer
from approvals.actions import Refusal, configure
from approvals.configuration import planning, revisions
from approvals.configuration.models import Proposal, Revision
from approvals.console import pages
from approvals.console.pages import PAGE_SIZE, admin_page, back, button, page
from approvals.pages import requests
from approvals.pages.requests import caller_of, person_of
from sendoff.setup import merging, previews
from sendoff.setup.previews import Preview

TURNED_DOWN_SHOWN = 10
MOVED_ON = "The configuration changed after you opened this page, so nothing was done. This is what it would do now."


@admin_page
def changes(request: HttpRequest) -> HttpResponse:
    _, before = pages.list_query(request)
    latest = configure.current().number
    listed = list(Revision.objects.filter(number__lt=before or latest + 1).order_by("-number")[: PAGE_SIZE + 1])
    context = {
        "waiting": configure.open_proposals(),
        "closed": Proposal.objects.exclude(state=Proposal.State.OPEN)
        .select_related("proposer")
        .order_by("-id")[:TURNED_DOWN_SHOWN],
        "revisions": listed[:PAGE_SIZE],
        "latest": latest,
        "before": before,
        "older": listed[PAGE_SIZE - 1].number if len(listed) > PAGE_SIZE else None,
    }
    return page(request, "setup/changes.html", "changes", **context)


def _require_unmoved(request: HttpRequest, present: Revision) -> None:
    if requests.number(request.POST, "version") != present.number:
        raise Refusal(409, "stale", MOVED_ON)


@admin_page
def revision(request: HttpRequest, number: int) -> HttpResponse:
    found = get_object_or_404(Revision, number=number)
    latest = configure.current().number
    context = {"revision": found, "version": latest}
    if person_of(request).is_admin and (button(request) or "return" in request.GET):
        plan = configure.plan_return(caller_of(request), number)
        if button(request) == "return":
            _require_unmoved(request, plan.current)
            return previews.save(request, plan, reverse("console:changes"))
        context |= {"plan": plan, "preview": Preview(plan), "action": "return"}
    return page(request, "setup/revision.html", "changes", **context)


@admin_page
def proposal(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Proposal, pk=id)
    is_own = found.proposer == person_of(request)
    if button(request) == "approve":
        _require_unmoved(request, configure.current())
        configure.approve(caller_of(request), id)
        return back(request, "Approved. It is in force.")
    if button(request) == "refuse":
        configure.refuse(caller_of(request), id, requests.text(request, "comment").strip())
        return back(request, "Withdrawn." if is_own else "Refused. Nothing has changed.")
    redone = _redone(request, found) if is_own else None
    if button(request) == "again" and redone and redone.plan.differences:
        _require_unmoved(request, redone.plan.current)
        response = previews.save(request, redone.plan, reverse("console:changes"))
        configure.refuse(caller_of(request), id, "Made again, on the configuration as it is now.")
        return response
    context: dict[str, object] = {
        "redone": redone,
        "proposal": found,
        "is_own": is_own,
        "version": configure.current().number,
    }
    plan = configure.plan_of(found)
    if plan:
        context |= {"plan": plan, "preview": Preview(plan)}
    context |= {"obstacles": _obstacles(found, plan), "is_mailed": mailer.is_configured()}
    return page(request, "setup/proposal.html", "changes", **context)


def _redone(request: HttpRequest, proposal: Proposal) -> Preview | None:
    """An open proposal, joined with the change that overtook it, so that nobody retypes it. It may have faults."""
    if proposal.state != Proposal.State.OPEN or proposal.person or not person_of(request).is_admin:
        return None
    edits, now = configure.edits_of(proposal), configure.current()
    overtaken = planning.overtaken(edits, now)
    if not overtaken:
        return None
    parts, replaced = merging.merge_edits(edits, revisions.current(edits.base).layers, now.layers)
    remarks = [f"Since you proposed this, {', '.join(overtaken)} changed. Here is your change, joined with that one."]
    remarks += [f"Yours replaces their change of {path}." for path in replaced]
    return Preview(configure.plan(caller_of(request), parts, base=now.number), remarks)


def _obstacles(proposal: Proposal, plan: configure.Plan | None) -> list[str]:
    """Why an open proposal can only be refused."""
    if proposal.state != Proposal.State.OPEN:
        return []
    if not proposal.proposer.is_admin:
        return [f"{proposal.proposer} is no longer an admin."]
    if plan:
        return [str(fault) for fault in plan.faults]
    if proposal.person:
        return []
    return ["What it changes has been changed since. It has to be proposed again."]
