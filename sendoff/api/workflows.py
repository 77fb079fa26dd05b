"""Validating and starting workflows over REST. What a run read or wrote never leaves this way."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from approvals.actions import Refusal
from approvals.config import absolute
from approvals.permissions import Caller
from content import intake
from ledger.models import Agent
from sendoff.api.endpoints import body_of, caller_of, described, reply
from workflows.engine import runs
from workflows.language import format, parsing, validation
from workflows.language.graph import Graph
from workflows.models import Workflow, WorkflowRun

router = Router(tags=["Workflows"])


class Finding(BaseModel):
    code: str
    path: str
    message: str


class Validation(BaseModel):
    errors: list[Finding]
    warnings: list[Finding] = Field(description="What is allowed but unlikely to be meant; only without errors")


class RunView(BaseModel):
    id: int
    workflow: str
    version: int
    state: WorkflowRun.State
    finished: bool
    url: str


def findings(caller: Caller, graph: Graph) -> dict[str, Any]:
    errors = validation.errors_in(graph, caller.may_use)
    warnings = [] if errors else validation.warnings_in(graph)
    return {"errors": [vars(found) for found in errors], "warnings": [vars(found) for found in warnings]}


@router.post("/workflows/validate", **described(Validation, format.Document))
def validate_workflow(request: HttpRequest) -> HttpResponse:
    """Every error of a workflow, at once. Nothing is stored or run."""
    return reply(findings(caller_of(request), parsing.read_text(request.body)))


@router.post("/workflows/{name}/runs", **described(RunView, runs.Start, statuses=(200, 201)))
def start_workflow(request: HttpRequest, name: str) -> HttpResponse:
    """Start the active version. Takes an admin's token, or that of an agent which an admin has allowed to."""
    caller = caller_of(request)
    workflow = _workflow(caller, name, sees_all=caller.is_admin)
    fields = intake.parse(runs.Start, body_of(request) if request.body else {})
    if workflow.active and not all(map(caller.may_use, workflow.active.graph.channels)):
        raise Refusal(403, "forbidden", "This token is limited to fewer channels than the workflow uses.")
    run, created = runs.start(caller.actor, workflow, fields.input, key=fields.key)
    return reply(_view(run), 201 if created else 200)


@router.get("/workflows/{name}/runs/{int:id}", **described(RunView))
def get_workflow_run(request: HttpRequest, name: str, id: int) -> HttpResponse:
    """How a run that you started stands."""
    caller = caller_of(request)
    run = _workflow(caller, name, sees_all=caller.reads_all).runs.filter(id=id).first()
    if run is None or not (caller.reads_all or run.started_by == caller.actor):
        raise Refusal(404, "not_found", "There is no such run, or it is not yours to see.")
    return reply(_view(run))


def _workflow(caller: Caller, name: str, *, sees_all: bool) -> Workflow:
    named = Workflow.undeleted.filter(name=intake.printable(name))
    if isinstance(caller.who, Agent):
        named = named.filter(allowed_agents=caller.who)
    elif not sees_all:
        named = named.none()
    workflow = named.first()
    if workflow:
        return workflow
    raise Refusal(404, "not_found", "There is no such workflow, or no admin has allowed you to start it.")


def _view(run: WorkflowRun) -> dict[str, Any]:
    return {
        "id": run.id,
        "workflow": run.workflow.name,
        "version": run.version.number,
        "state": str(run.state),
        "finished": run.finished_at is not None,
        "url": absolute(run.path),
    }
