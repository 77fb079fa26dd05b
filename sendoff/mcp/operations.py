"""The tools with which a model proposes an action and follows it. None of them can approve."""

import copy
from typing import Annotated, Any
from uuid import UUID

from pydantic import BeforeValidator, Field

from approvals import actions
from approvals.actions import bodies
from approvals.callers import Caller
from content import intake
from sendoff.api.channels import channels_for
from sendoff.mcp.registry import tool
from sendoff.mcp.results import view_of
from sendoff.server import threads, waiting

MAX_WAIT = 45  # most clients give up on a call after 60 seconds

_trimmed = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)


class Nothing(intake.Loose):
    pass


class Naming(intake.Loose):
    id: Annotated[UUID, _trimmed] = Field(description="The operation's id")


class Inquiry(Naming):
    wait: intake.Blankable[Annotated[float, Field(ge=0, allow_inf_nan=False)]] = Field(
        None, description=f"Seconds to wait for a decision and its delivery, at most {MAX_WAIT}"
    )
    full: bool = Field(False, description="Return the payload even if it is large")


class NamedRevision(bodies.Revision, Naming):
    pass


@tool(Nothing, read_only=True)
def list_channels(caller: Caller, arguments: Any) -> dict[str, Any]:
    """List the channels through which you may propose actions, each with the JSON Schema of its payload and whether
    it is degraded. Call this before your first submit_operation."""
    intake.parse(Nothing, arguments)
    return {"items": channels_for(caller)}


@tool(bodies.Submission)
def submit_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Propose an action, such as a mail, for a person to approve. Returns at once with an id: nothing is sent yet.
    Once it is approved Sendoff delivers it, with no further call from you. Submit each action once, then follow it
    with get_operation. If a call to this tool gets no answer, repeat it with the same `key`."""
    return view_of(actions.submit(caller, arguments).operation)


@tool(Inquiry, read_only=True)
async def get_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """See where an operation stands, and do what its `message` says. `pending` is not a failure: a review can take
    hours. `rejected` is final. `unknown` may have been delivered. Never submit any of these again."""
    inquiry = await threads.api.run(intake.parse, Inquiry, arguments)
    if inquiry.wait and await threads.api.run(lambda: waiting.is_held(actions.find(caller, inquiry.id))):
        await waiting.room.wait(inquiry.id, min(inquiry.wait, MAX_WAIT))
    return await threads.api.run(lambda: view_of(actions.find(caller, inquiry.id), full=inquiry.full))


@tool(NamedRevision)
def revise_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Replace the whole payload of an operation that has not been sent, as when a reviewer asks for changes. This
    voids any approval, and a person reviews the new version."""
    body = intake.Reading(arguments)
    named = body.raise_if_invalid(body.envelope(NamedRevision))
    revision = copy.copy(body.raw)
    del revision["id"]
    return view_of(actions.revise(caller, named.id, revision))


@tool(Naming)
def cancel_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Withdraw an operation that has not been sent. The answer says so if that is too late."""
    return view_of(actions.cancel(caller, intake.parse(Naming, arguments).id))
