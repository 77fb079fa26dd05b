"""An outcome as a tool's result, for a model whose only move is to call that tool again."""

from typing import Any

from sendoff_client import exact
from sendoff_client.errors import SendoffError, Unreachable
from sendoff_client.models import Operation

LONGEST_QUOTE = 4000


def outcome(operation: Operation, *, by_agent: bool, result: Any = None) -> str:
    """`by_agent`: nothing happens after the approval until the tool is called again."""
    parts = [f"Operation {operation.id}:"]
    if operation.twin:
        parts += ["This repeats an earlier call, so nothing new was proposed."]
    comment = reviewers_comment(operation)
    if operation.state == "changes_requested":
        parts += ["Not done: a reviewer asked for changes. Call the tool again only with corrected arguments.", comment]
    elif operation.state in ("pending", "approved") and by_agent:
        waiting = "it waits for a person's approval" if operation.state == "pending" else "it may not start yet"
        parts += [f"Pending, not run yet: {waiting}. This is not an error. Do not try another route."]
        parts += ["A later call with exactly the same arguments goes on waiting, and runs it once approved."]
    elif operation.sent and by_agent:
        parts += ["Done, with a person's approval. Do not repeat it.", comment]
    else:
        parts += [operation.message]
    if operation.edited and operation.state not in ("rejected", "cancelled", "expired"):
        parts += [edit(operation)]
    if result is not None:
        parts += [f"Result: {_text(result)}"]
    return " ".join(filter(None, parts))


def reviewers_comment(operation: Operation) -> str:
    return f"The reviewer's comment: {operation.comment}" if operation.comment else ""


def edit(operation: Operation) -> str:
    quote = exact.dumps(operation.payload)
    if len(quote) > LONGEST_QUOTE:
        quote = f"{quote[:LONGEST_QUOTE]}… (shortened)"
    return f"The reviewer's edit replaces your version on purpose; do not undo it. It is: {quote}"


def trouble(error: SendoffError) -> str:
    if isinstance(error, Unreachable):
        return (
            "Sendoff, which approves this tool's calls, gave no answer. It may have stored this call, so do not try "
            "another route. A later call with exactly the same arguments cannot do it twice."
        )
    return f"Not done: {error}"


def _text(result: Any) -> str:
    try:
        return result if isinstance(result, str) else exact.dumps(result)
    except (ValueError, RecursionError):
        return str(result)
