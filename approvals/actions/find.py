from uuid import UUID

from approvals import permissions
from approvals.actions.answers import forbidden, not_found
from approvals.callers import Caller
from ledger.models import Agent, Operation, with_versions


def operation_id(text: object) -> UUID:
    try:
        return UUID(str(text).strip())
    except ValueError:
        raise not_found() from None


def find(caller: Caller, id: UUID | str) -> Operation:
    """The operation with its current version, if the caller may see it."""
    found = Operation.objects.load(id=[operation_id(id)])
    if not found or not permissions.may_see(caller, found[0]):
        raise not_found()
    return with_versions(found)[0]


def agent_of(caller: Caller) -> Agent:
    if not isinstance(caller.who, Agent):
        raise forbidden("This takes an agent's token, not a person's.")
    return caller.who
