"""A yes-or-no question, in place of a console prompt."""

from contextlib import suppress
from functools import partial
from typing import Any, Unpack
from uuid import uuid4

from sendoff_client import exact, operations
from sendoff_client.drivers import Flow, Link
from sendoff_client.errors import Conflict
from sendoff_client.exchanges import Deadline
from sendoff_client.models import Confirmation, Operation
from sendoff_client.operations import Options
from sendoff_client.performing import Claim, claim, report

_UNKEYED = "confirm:once:"
EDITED = "The reviewer edited it, so yours is not approved. Theirs is in `details`."


def confirm(
    link: Link,
    question: str,
    details: Any = None,
    *,
    channel: str = "tools",
    timeout: float | None = None,
    accept_edits: bool = False,
    **options: Unpack[Options],
) -> Flow[Confirmation]:
    """Ask a person, and wait: `approve`, `reject`, `revise` with notes, or `pending` if `timeout` runs out.

    Without a `key`, one approval answers one call. With it, a rerun gets the same answer, and other
    details revise the question. An edit counts as `revise`, unless you promise with `accept_edits` to
    use the answer's `details`.
    """
    arguments = {"question": question}
    if details is not None:
        arguments["details"] = details
    payload = exact.loads(exact.dumps({"tool": "confirm", "arguments": arguments}))
    deadline = Deadline(timeout)
    options.setdefault("title", " ".join(question.split())[:500])
    remembered = bool(options.get("key"))
    while True:
        if not remembered:
            options["key"] = f"{_UNKEYED}{uuid4()}"
        operation = yield from _ask(link, channel, payload, options)
        if operation.underway:
            operation = yield from operations.wait(link, operation, deadline.left)
        if operation.claimable and _covers(operation, payload, accept_edits):
            held = yield from claim(link, operation, deadline)
            if isinstance(held, Claim):
                taken = yield from report(link, operation.id, held.nonce, "done")
                return _answer(taken or held.operation, payload, accept_edits)
            operation = held
        if remembered or operation.state != "sent":  # otherwise another caller has used this approval
            break
    answer = _answer(operation, payload, accept_edits, approved=operation.sent)
    if answer.decision == "revise" and not remembered:
        with suppress(Conflict):  # nothing is going to revise it, and it would answer for the next such question
            yield from operations.cancel(link, operation)
    return answer


def _ask(link: Link, channel: str, payload: dict[str, Any], options: Options) -> Flow[Operation]:
    try:
        operation = yield from operations.submit(link, channel, payload, **options)
        while operation.twin and not _may_join(operation, options):
            repeat: Options = {**options, "repeat_of": operation}
            operation = yield from operations.submit(link, channel, payload, **repeat)
        return operation
    except Conflict as conflict:
        known = conflict.operation
        if known.channel != channel or (known.payload or {}).get("tool") != "confirm":
            raise
    if known.payload == payload:  # the caller took over the reviewer's edit
        return known
    return (yield from operations.revise(link, known, payload))


def _may_join(twin: Operation, options: Options) -> bool:
    """A restarted job joins the question that it left open. But a keyed question's approval is its key's alone."""
    unkeyed = all(str(key).startswith(_UNKEYED) for key in (twin.key, options["key"]))
    return twin.state == "rejected" or (unkeyed and twin.state != "sent")


def _covers(operation: Operation, payload: dict[str, Any], accept_edits: bool) -> bool:
    """Whether approving this version approves what the caller is going to do."""
    if accept_edits and operation.edited:
        return (operation.payload or {}).get("tool") == "confirm"
    return operation.payload == payload


def _answer(operation: Operation, payload: dict[str, Any], accept_edits: bool, approved: bool = True) -> Confirmation:
    details = (operation.payload or {}).get("arguments", {}).get("details")
    answer = partial(Confirmation, details=details, operation=operation)
    if (approved or operation.claimable) and not _covers(operation, payload, accept_edits):
        return answer(decision="revise", notes=f"{operation.comment} {EDITED}".strip())
    if approved:
        return answer(decision="approve", notes=operation.comment)
    if operation.state == "changes_requested":
        return answer(decision="revise", notes=operation.comment)
    if operation.underway:
        return answer(decision="pending", notes="")
    if operation.state == "rejected" and operation.comment:
        return answer(decision="reject", notes=operation.comment)
    return answer(decision="reject", notes=operation.message)
