"""Steps and summaries of runs. A run's name may hold any text, so it never travels in the path."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from adapters import exact
from approvals import runs
from approvals.actions import runs as actions
from approvals.config import operation_url
from approvals.explanations import message_for
from approvals.previews import title_of
from content import masking
from ledger.models import Operation, Step
from ledger.states import State
from sendoff.api.endpoints import body_of, caller_of, described, fields_of, is_masked, reply

router = Router(tags=["Runs"])

_STORABLE = r"^[^\x00]*$"


class StepLine(BaseModel):
    name: str
    outcome: Step.Outcome
    warning: str
    cost: float = Field(description="Of all its tries")
    recorded_at: datetime


class StepView(StepLine):
    output: Any


class StartAnswer(BaseModel):
    step: StepView | None = Field(description="The finished step, or null if it is to run now")


class OperationLine(BaseModel):
    id: UUID
    key: str | None
    channel: str
    title: str
    state: State
    url: str
    message: str


class RunSummary(BaseModel):
    run: str
    degraded: bool = Field(description="A step is missing or has a warning, or an operation went wrong")
    sentence: str = Field(description="All of this in words, for a model's context")
    warnings: list[str]
    steps: list[StepLine]
    step_counts: dict[str, int]
    operations: list[OperationLine]
    operation_counts: dict[str, int]
    truncated: bool = Field(description=f"A list holds only {runs.LISTED}, those in trouble by preference")
    calls: int
    cost: float


@router.post("/runs/steps/start", **described(StartAnswer, actions.StepStart))
def start_step(request: HttpRequest) -> HttpResponse:
    """Ask before running a step. 409 `cap_reached` if it has not finished and the run has spent its cap."""
    step = actions.start_step(caller_of(request), body_of(request))
    return reply({"step": step and _step_view(step)})


@router.post("/runs/steps", **described(StepView, actions.StepRecord))
def record_step(request: HttpRequest) -> HttpResponse:
    """Record how a step ended. The first `done` or `empty` record wins, so go on with the answer's `output`."""
    return reply(_step_view(actions.record_step(caller_of(request), body_of(request))))


@router.get("/runs/summary", **described(RunSummary))
def run_summary(
    request: HttpRequest,
    run: str = Query(..., pattern=_STORABLE),
    agent: str = Query("", pattern=_STORABLE, description="With an admin's token: whose run"),
) -> HttpResponse:
    """Each step's and operation's outcome, and whether anything is missing."""
    caller = caller_of(request)
    found = runs.summary(actions.find_run(caller, run, agent), channels=caller.channels)
    steps = [_step_line(step) for step in found.steps]
    operations = [_operation_line(operation) for operation in found.operations]
    view = fields_of(found, RunSummary, run=found.run.name, calls=found.run.calls, steps=steps, operations=operations)
    return reply(masking.mask_value(view) if is_masked(request) else view)


def _step_line(step: Step) -> dict[str, Any]:
    return fields_of(step, StepLine, cost=runs.plain(step.cost))


def _step_view(step: Step) -> dict[str, Any]:
    return _step_line(step) | {"output": exact.loads(step.output or "null")}


def _operation_line(operation: Operation) -> dict[str, Any]:
    return fields_of(
        operation,
        OperationLine,
        title=title_of(operation),
        url=operation_url(operation),
        message=message_for(operation),
    )
