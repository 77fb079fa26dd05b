"""Up to a hundred items in one request and one transaction. Each item gets its own answer."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from approvals import actions
from approvals.actions import Answer, Done, bodies
from approvals.callers import Caller
from content import intake
from sendoff.api import endpoints
from sendoff.api.endpoints import OperationView, body_of, caller_of, described, is_masked, reply, views_of

router = Router(tags=["Batches"])

Item = TypeVar("Item")
MAX_ITEMS = 100


class Batch(intake.Loose, Generic[Item]):
    items: list[Item] = Field(max_length=MAX_ITEMS)


class ItemAnswer(BaseModel):
    status: int
    operation: OperationView | None = None
    error: endpoints.Problem | None = None


class BatchAnswer(BaseModel):
    items: list[ItemAnswer]


def _answer(request: HttpRequest, action: Callable[[Caller, Sequence[Any]], list[Answer]]) -> HttpResponse:
    body = intake.Reading(body_of(request)).raw
    if isinstance(items := body.get("items"), list):  # a fault in one item is that item's alone
        intake.parse(Batch[Any], intake.replaced(body, "items", [None] * len(items)))
    else:
        items = intake.parse(Batch[Any], body).items
    answers = action(caller_of(request), items)
    views = iter(views_of(request, [answer.operation for answer in answers if isinstance(answer, Done)]))
    return reply(
        {
            "items": [
                {"status": 201 if answer.created else 200, "operation": next(views)}
                if isinstance(answer, Done)
                else {"status": answer.status, "error": endpoints.describe_problem(answer, masked=is_masked(request))}
                for answer in answers
            ]
        }
    )


@router.post("/batch/operations", **described(BatchAnswer, Batch[bodies.Submission]))
def submit_batch(request: HttpRequest) -> HttpResponse:
    return _answer(request, actions.submit_many)


@router.post("/batch/decisions", **described(BatchAnswer, Batch[bodies.DecisionItem]))
def decide_batch(request: HttpRequest) -> HttpResponse:
    return _answer(request, actions.decide_many)


@router.post("/batch/resolutions", **described(BatchAnswer, Batch[bodies.ResolutionItem]))
def resolve_batch(request: HttpRequest) -> HttpResponse:
    return _answer(request, actions.resolve_many)
