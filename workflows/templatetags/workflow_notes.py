"""What other apps' pages say about a workflow's operations and runs. For any other, these render nothing."""

from typing import Any

from django import template

from ledger.models import Operation, Run
from ledger.states import State
from workflows.engine import rewrites, runs
from workflows.models import WorkflowRun

register = template.Library()


@register.inclusion_tag("workflows/_request_changes_note.html")
def request_changes_note(operation: Operation) -> dict[str, Any]:
    if operation.state != State.PENDING:
        return {}
    return {"outlook": rewrites.outlook(operation)}


@register.inclusion_tag("workflows/_rewrite_status.html", takes_context=True)
def rewrite_status(context: template.Context, operation: Operation) -> dict[str, Any]:
    if operation.state != State.CHANGES_REQUESTED:
        return {}
    return {"outlook": rewrites.outlook(operation), "user": context.get("user")}


@register.simple_tag
def workflow_run_path(run: Run) -> str:
    number = runs.number_in(run.name)
    if number and (found := WorkflowRun.objects.filter(id=number, workflow__agent=run.agent_id).only("id").first()):
        return found.path
    return ""
