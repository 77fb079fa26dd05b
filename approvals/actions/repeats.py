"""A double click or a reload posts a form twice. The second post is answered as the success that the first was.

Programs are not answered this way: the API tells them that their second request changed nothing.
"""

from approvals import permissions
from approvals.actions.answers import Answer, Refusal
from approvals.callers import Caller
from approvals.models import Decision, Person
from ledger.models import Operation

FORMS = ("browser", "admin")


def refused_form(caller: Caller, answer: Answer) -> Operation | None:
    """The operation as it stands, if a form was refused because that had moved on."""
    if caller.via not in FORMS or not isinstance(answer, Refusal) or answer.code not in ("stale", "too_late"):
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
