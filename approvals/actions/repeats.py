"""A double click or a reload posts a form twice. The second post is answered as the success that the first was.

Programs are not answered this way: the API tells them that their second request changed nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

from approvals import permissions
from approvals.actions.answers import Answer, Done, RevokedTooLate
from approvals.callers import Caller
from approvals.models import Decision, Person
from ledger.models import Operation

FORMS = ("browser", "admin")


def answer_as_before(
    requests: Sequence[Any], answers: list[Answer], is_repeat: Callable[[Any, Operation], bool]
) -> list[Answer]:
    """Each request has a `caller`."""
    for n, (request, answer) in enumerate(zip(requests, answers, strict=True)):
        operation = refused_form(request.caller, answer)
        if operation and is_repeat(request, operation):
            answers[n] = Done(operation)
    return answers


def refused_form(caller: Caller, answer: Answer) -> Operation | None:
    """The operation as it stands, if a form was refused because that had moved on."""
    if caller.via not in FORMS or isinstance(answer, Done | RevokedTooLate) or answer.code not in ("stale", "too_late"):
        return None
    if answer.operation and permissions.may_see(caller, answer.operation):
        return answer.operation
    return None


def said_last(caller: Caller, operation: Operation, kind: str, comment: str) -> Decision | None:
    """The caller's latest decision on it, if that says just this."""
    if not isinstance(caller.who, Person):
        return None
    latest = Decision.objects.filter(operation=operation, person=caller.who).order_by("id").last()
    if latest and (latest.kind, latest.comment) == (kind, comment):
        return latest
    return None
