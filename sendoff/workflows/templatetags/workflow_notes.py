"""What the review pages say about an operation that a workflow proposed. For any other they render nothing."""

from typing import Any

from django import template

from ledger.models import Operation
from ledger.states import State
from sendoff.workflows import rewrites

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
