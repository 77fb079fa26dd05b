"""Proposing, reading, deciding and settling operations, singly or up to a hundred at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, ConfigDict, Field

from approvals import actions, listing
from approvals.actions import bodies, perform
from approvals.actions.answers import Answer, Done, Refusal, answer_of, in_order
from approvals.config import config
from approvals.models import Person
from approvals.permissions import Caller
from content import intake
from ledger.models import Operation
from ledger.states import State
from sendoff.api import endpoints, threads
from sendoff.api.endpoints import (
    OperationView,
    body_of,
    caller_of,
    described,
    is_masked,
    masked_view,
    on_a_thread,
    present,
    present_each,
    problem_for,
    reply,
    reply_with,
    review_of,
    sign_in,
    views_of,
)
from sendoff.api.threads import GroupCommit
from sendoff.api.waiting import is_held, room

router = Router(tags=["Operations"])

MAX_WAIT = 300
MAX_QUICK_BYTES = 64 * 1024
batch_router = Router(tags=["Batches"])

Item = TypeVar("Item")
MAX_ITEMS = 100
Reply = HttpResponse | Callable[[], HttpResponse]  # or what builds it, away from the thread that a group shares


class OperationPage(BaseModel):
    items: list[OperationView]
    next: str | None = Field(description="The `cursor` of the next page")


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    id: str | None = None  # of the operation to decide on

    @cached_property
    def body(self) -> Any:
        return answer_of(body_of, self.request)

    def is_quick(self) -> bool:
        """Whether it can join a group without keeping the others waiting."""
        if len(self.request.body) > MAX_QUICK_BYTES or not isinstance(self.body, dict):
            return False
        if self.id:
            return "payload" not in self.body
        channel = config().routes.get(str(self.body.get("channel")))
        return channel is not None and not channel.adapter.checks_outside


def _answer_all(action: Callable[[Any], list[Answer]], calls: list[Call]) -> list[Reply]:
    requests: list[Any] = []
    for call, caller in zip(calls, sign_in([call.request for call in calls]), strict=True):
        if isinstance(caller, Refusal):
            requests.append(caller)
        elif isinstance(call.body, Refusal):
            requests.append(call.body)
        else:
            requests.append((caller, call.body, call.id) if call.id else (caller, call.body))
    answers = in_order(requests, action)
    small = [answer.operation for answer in answers if isinstance(answer, Done) and not _is_large(answer)]
    views = iter(present(small, masked=False))
    responses: list[Reply] = []
    for call, answer in zip(calls, answers, strict=True):
        if _is_large(answer):
            responses.append(partial(_large_reply, call.request, answer))
        elif isinstance(answer, Refusal):
            responses.append(problem_for(call.request, answer))
        else:
            view = masked_view(next(views)) if is_masked(call.request) else next(views)
            responses.append(reply(view, 201 if answer.created else 200))
    return responses


def _is_large(answer: Answer) -> bool:
    operation = answer.operation
    if operation is None:
        return False
    return bool(operation.weight) or len((operation.receipt or {}).get("result") or "") > MAX_QUICK_BYTES


def _large_reply(request: HttpRequest, answer: Answer) -> HttpResponse:
    if isinstance(answer, Refusal):
        return problem_for(request, answer)
    return reply_with(request, answer.operation, 201 if answer.created else 200)


submissions = GroupCommit("submissions", partial(_answer_all, actions.submit_each))
decisions = GroupCommit("decisions", partial(_answer_all, actions.decide_each))


async def _answer(group: GroupCommit[Call, Reply], call: Call) -> HttpResponse:
    if call.is_quick():
        response = await group.run(call)
    else:
        [response] = await threads.api.run(group.work, [call])
    if isinstance(response, HttpResponse):
        return response
    return await threads.api.run(response)


@router.post("/operations", **described(OperationView, bodies.Submission, statuses=(200, 201), signs_in=True))
async def submit(request: HttpRequest) -> HttpResponse:
    """Propose an action. 201 if it is new; 200 if this key has been submitted with this content before."""
    return await _answer(submissions, Call(request))


@router.get("/operations", **described(OperationPage, signs_in=True))
async def list_operations(
    request: HttpRequest,
    state: str = Query(
        "", pattern=f"^(({'|'.join(State.values)})(,|$))*$", description="One or more, joined by commas"
    ),
    run: str = Query("", pattern=r"^[^\x00]*$"),
    cursor: intake.Blankable[UUID] = None,
    limit: int = Query(50, ge=1, le=100),
) -> HttpResponse:
    """Newest first. A page of large payloads is shorter than `limit`, so follow `next` until it is null."""
    return await on_a_thread(_list, request, set(filter(None, state.split(","))), run or None, cursor, limit)


def _list(request: HttpRequest, states: set[str], run: str | None, cursor: UUID | None, limit: int) -> HttpResponse:
    page = listing.page(caller_of(request), states=states, run=run, before=cursor, size=limit)
    views = []
    for view, is_full in present_each(page.operations, masked=is_masked(request)):
        views.append(view)
        if is_full:
            break
    following = page.next if len(views) == len(page.operations) else views[-1]["id"]
    return reply({"items": views, "next": following})


@router.get("/operations/{id}", **described(OperationView, signs_in=True))
async def get_operation(
    request: HttpRequest, id: str, wait: float = Query(0, ge=0, allow_inf_nan=False)
) -> HttpResponse:
    """With `wait`, the answer is held for up to so many seconds (at most 300) while there is nothing for you to do."""
    answer = await on_a_thread(_get, request, id, bool(wait))
    if isinstance(answer, HttpResponse):
        return answer
    await room.wait(answer, min(wait, MAX_WAIT))
    return await on_a_thread(_get, request, id, False)


def _get(request: HttpRequest, id: str, may_wait: bool) -> HttpResponse | UUID:
    """The answer, or the id to wait for."""
    caller = caller_of(request)
    operation = actions.find(caller, id)
    if may_wait and is_held(operation):
        return operation.id
    [view] = views_of(request, [operation])
    if isinstance(caller.who, Person) and not operation.final:
        view["review"] = review_of(operation, caller)
    return reply(view)


@router.post("/operations/{id}/revise", **described(OperationView, bodies.Revision))
def revise(request: HttpRequest, id: str) -> HttpResponse:
    """Replace the payload. This voids any approval."""
    return reply_with(request, actions.revise(caller_of(request), id, body_of(request)))


@router.post("/operations/{id}/cancel", **described(OperationView))
def cancel(request: HttpRequest, id: str) -> HttpResponse:
    """Withdraw it. If that is too late the answer is 409, and it is not tried again automatically."""
    return reply_with(request, actions.cancel(caller_of(request), id))


@router.post("/operations/{id}/decision", **described(OperationView, bodies.DecisionInput, signs_in=True))
async def decide(request: HttpRequest, id: str) -> HttpResponse:
    """Decide on one version. Takes a person's token."""
    return await _answer(decisions, Call(request, id))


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


class Batch(intake.Loose, Generic[Item]):
    items: list[Item] = Field(max_length=MAX_ITEMS)


class BriefOperation(BaseModel):
    """A large operation in an answer that holds 10 MB already. It has every field of an operation but those omitted."""

    model_config = ConfigDict(extra="allow")

    id: UUID
    state: State
    version: int
    omitted: list[str] = Field(description="`payload`, `receipt` and `warnings`. Get the operation to read them")


class ItemProblem(endpoints.Problem):
    operation: OperationView | BriefOperation | None = None  # type: ignore[assignment]


class ItemAnswer(BaseModel):
    status: int
    operation: OperationView | BriefOperation | None = None
    error: ItemProblem | None = None


class BatchAnswer(BaseModel):
    items: list[ItemAnswer]


def _answer_batch(request: HttpRequest, action: Callable[[Caller, Sequence[Any]], list[Answer]]) -> HttpResponse:
    body = intake.Reading(body_of(request)).raw
    if isinstance(items := body.get("items"), list):  # a fault in one item is that item's alone
        intake.parse(Batch[Any], intake.replaced(body, "items", [None] * len(items)))
    else:
        items = intake.parse(Batch[Any], body).items
    answers = action(caller_of(request), items)
    views = iter(views_of(request, [answer.operation for answer in answers if answer.operation]))
    results = []
    for answer in answers:
        view = next(views) if answer.operation else None
        if isinstance(answer, Done):
            results.append({"status": 201 if answer.created else 200, "operation": view})
        else:
            results.append({"status": answer.status, "error": endpoints.describe_problem(answer, view=view)})
    return reply({"items": results})


@batch_router.post("/batch/operations", **described(BatchAnswer, Batch[bodies.Submission]))
def submit_batch(request: HttpRequest) -> HttpResponse:
    return _answer_batch(request, actions.submit_many)


@batch_router.post("/batch/decisions", **described(BatchAnswer, Batch[bodies.DecisionItem]))
def decide_batch(request: HttpRequest) -> HttpResponse:
    return _answer_batch(request, actions.decide_many)


@batch_router.post("/batch/resolutions", **described(BatchAnswer, Batch[bodies.ResolutionItem]))
def resolve_batch(request: HttpRequest) -> HttpResponse:
    return _answer_batch(request, actions.resolve_many)
