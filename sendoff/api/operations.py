"""Proposing, reading, deciding and settling single operations."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from approvals import actions, listing
from approvals.actions import bodies, perform
from approvals.models import Person
from ledger.models import Operation, with_versions
from ledger.states import State
from sendoff.api.endpoints import body_of, caller_of, described, reply, reply_with, views_of
from sendoff.api.presenting import OperationView, review_of
from sendoff.config import config
from sendoff.server.waiting import is_held

router = Router(tags=["Operations"])

MAX_WAIT = 300
PAGE_BYTES = 10 * 2**20


class OperationPage(BaseModel):
    items: list[OperationView]
    next: str | None = Field(description="The `cursor` of the next page")


@router.post("/operations", **described(OperationView, bodies.Submission, statuses=(200, 201)))
def submit(request: HttpRequest) -> HttpResponse:
    """Propose an action. 201 if it is new; 200 if this key has been submitted with this content before."""
    done = actions.submit(caller_of(request), body_of(request))
    return reply_with(request, done.operation, 201 if done.created else 200)


@router.get("/operations", **described(OperationPage))
def list_operations(
    request: HttpRequest,
    state: str = Query(
        "", pattern=f"^(({'|'.join(State.values)})(,|$))*$", description="One or more, joined by commas"
    ),
    run: str = Query("", pattern=r"^[^\x00]*$"),
    cursor: bodies.Blankable[UUID] = None,
    limit: int = Query(50, ge=1, le=100),
) -> HttpResponse:
    """Newest first. A page of large payloads is shorter than `limit`, so follow `next` until it is null."""
    states = set(filter(None, state.split(",")))
    page = listing.page(caller_of(request), states=states, run=run or None, before=cursor, size=limit)
    shown, size = list[Operation](), 0
    while len(shown) < len(page.operations) and size < PAGE_BYTES:
        more = with_versions(page.operations[len(shown) : 2 * len(shown) + 2])
        shown, size = [*shown, *more], size + sum(len(operation.current.payload) for operation in more)
    return reply({"items": views_of(request, shown), "next": page.next if shown == page.operations else shown[-1].id})


@router.get("/operations/{id}", **described(OperationView))
def get_operation(request: HttpRequest, id: str, wait: float = Query(0, ge=0, allow_inf_nan=False)) -> HttpResponse:
    """With `wait`, the answer is held for up to so many seconds (at most 300) while there is nothing for you to do."""
    caller = caller_of(request)
    operation = actions.find(caller, id)
    if not wait or not is_held(operation):
        [view] = views_of(request, [operation])
        if isinstance(caller.who, Person) and not operation.final:
            view["review"] = review_of(operation, caller)
        return reply(view)
    parked: Any = HttpResponse()
    parked.hold = operation.id, min(wait, MAX_WAIT)  # the server's front waits, then asks again without `wait`
    return parked


@router.post("/operations/{id}/revise", **described(OperationView, bodies.Revision))
def revise(request: HttpRequest, id: str) -> HttpResponse:
    """Replace the payload. This voids any approval."""
    return reply_with(request, actions.revise(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/cancel", **described(OperationView))
def cancel(request: HttpRequest, id: str) -> HttpResponse:
    """Withdraw it. If that is too late the answer is 409, and it is not tried again automatically."""
    return reply_with(request, actions.cancel(caller_of(request), id))


@router.post("/operations/{id}/decision", **described(OperationView, bodies.DecisionInput))
def decide(request: HttpRequest, id: str) -> HttpResponse:
    """Decide on one version. Takes a person's token."""
    return reply_with(request, actions.decide(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/resolution", **described(OperationView, bodies.Resolution))
def resolve(request: HttpRequest, id: str) -> HttpResponse:
    """Settle an unknown or possibly sent operation, or resend a failed one. Takes an admin's token."""
    return reply_with(request, actions.resolve(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/claim", **described(OperationView, perform.ClaimRequest))
def claim(request: HttpRequest, id: str) -> HttpResponse:
    """On an `agent` channel: win the right to perform it. Send heartbeats within `Sendoff-Lease` seconds."""
    return _reply_with_lease(request, perform.claim(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/heartbeat", **described(OperationView, perform.Heartbeat))
def heartbeat(request: HttpRequest, id: str) -> HttpResponse:
    """Keep a claim. Without it the operation becomes unknown when the lease ends."""
    return _reply_with_lease(request, perform.keep_claim(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/outcome", **described(OperationView, perform.OutcomeReport))
def outcome(request: HttpRequest, id: str) -> HttpResponse:
    """Say how a claimed attempt ended."""
    return reply_with(request, perform.report_outcome(caller_of(request), id, body_of(request)))


def _reply_with_lease(request: HttpRequest, operation: Operation) -> HttpResponse:
    response = reply_with(request, operation)
    response["Sendoff-Request-Id"] = operation.request_id
    response["Sendoff-Lease"] = f"{config().lease:g}"
    return response
