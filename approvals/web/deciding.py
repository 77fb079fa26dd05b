"""One decision on many operations, as the bulk page and a group's page both carry it out."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.http import HttpRequest

from adapters.fields import count
from approvals import actions, timing
from approvals.actions import Refusal
from approvals.pages.requests import caller_of
from approvals.web import undo
from approvals.web.selection import Seen
from ledger.models import Operation
from ledger.states import State

NONE_TICKED = "Nothing changed, because nothing was ticked."
AT_ONCE = 100  # in one transaction, so that agents and the worker are not kept waiting


def body_for(request: HttpRequest, seen: Seen, **fields: Any) -> dict[str, Any]:
    return {"id": str(seen.id), "version": seen.version, "seen": request.POST.get(f"seen:{seen.id}")} | fields


def carry_out(
    request: HttpRequest, bodies: Sequence[dict[str, Any]], verb: str, *, settling: bool = False
) -> dict[UUID, str]:
    """Says what was done, and returns why the rest were refused."""
    perform = actions.resolve_many if settling else actions.decide_many
    done = []
    refused = {}
    for start in range(0, len(bodies), AT_ONCE):
        some = bodies[start : start + AT_ONCE]
        for body, answer in zip(some, perform(caller_of(request), some), strict=True):
            if isinstance(answer, Refusal):
                refused[UUID(body["id"])] = answer.message
            else:
                done.append(answer.operation)
    if done:
        said = f"{verb} {count(len(done), 'operation')}."
        short = sum(operation.state == State.PENDING or operation.resend_asked for operation in done)
        if short and bodies[0].get("decision") != "edit":
            said += f" More approvals are needed for {short} of them."
        undo.say_decided(request, said, done)
    return refused


def about_approving(offered: Sequence[Operation]) -> dict[str, Any]:
    """The context of web/approve_several.html."""
    scheduled = sum(operation.is_scheduled for operation in offered)
    return {"offered": len(offered), "scheduled": scheduled, "forecasts": timing.if_approved(offered)}
