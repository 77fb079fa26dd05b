"""Sendoff's own tools, with which a model proposes an action and follows it. None of them can approve.

A function under `@tool` gets the agent's JSON as it came, and its docstring is what the model reads. A plain one runs
on a thread and may use the database. It returns a JSON object, or raises `Refusal` or `intake.Invalid`.
"""

import copy
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeVar
from uuid import UUID

from django.db import Error
from pydantic import BaseModel, BeforeValidator, Field

from adapters import exact
from adapters.mcp.tools import plain
from adapters.question.adapter import Question
from approvals import actions
from approvals.actions import Refusal, bodies
from approvals.permissions import Caller
from content import intake
from ledger.models import Operation
from sendoff.api import endpoints, reviews, threads, waiting
from sendoff.api.channels import channels_for
from sendoff.api.endpoints import present
from sendoff.api.workflows import findings
from sendoff.config import config
from workflows.language import format, parsing

ECHO_LIMIT = 20_000
F = TypeVar("F", bound=Callable[[Caller, Any], Any])
MAX_WAIT = 45  # most clients give up on a call after 60 seconds

_trimmed = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)


def view_of(operation: Operation, *, full: bool = False) -> dict[str, Any]:
    return _for_a_model(present([operation], masked=False)[0], operation, full=full)


def _for_a_model(view: dict[str, Any], operation: Operation, *, full: bool = False) -> dict[str, Any]:
    """The message comes first, and a model's own large payload does not fill its context again."""
    view = {"message": view["message"]} | view
    if not full and not operation.edited and len(operation.current.payload) > ECHO_LIMIT:
        del view["payload"]
        view["payload_omitted"] = "It is large, and as you gave it. `get_operation` with `full` returns it."
    return view


def answered(content: dict[str, Any], *, is_error: bool = False) -> dict[str, Any]:
    text = exact.dumps(content).decode()
    result: dict[str, Any] = {"content": [{"type": "text", "text": text}], "isError": is_error}
    with suppress(ArithmeticError):
        result["structuredContent"] = as_floats(text)
    return result


def refused(refusal: Refusal) -> dict[str, Any]:
    problem = endpoints.describe_problem(refusal, masked=False)
    content = {"message": problem.pop("detail")} | {k: v for k, v in problem.items() if k not in ("type", "title")}
    if refusal.operation:
        content["operation"] = _for_a_model(content["operation"], refusal.operation)
    if refusal.retry_after is not None:
        content["retry_after"] = round(refusal.retry_after, 1)
    # On an error, frameworks tell the model to change its call and try again. A twin must not teach it that.
    return answered(content, is_error=refusal.code != "twin")


def as_floats(text: str) -> Any:
    """JSON as the SDK can carry it. Raises `ArithmeticError` if that would change a number."""

    def unchanged(literal: str) -> float:
        if Decimal(repr(number := float(literal))) != Decimal(literal):
            raise ArithmeticError(literal)
        return number

    return json.loads(text, parse_float=unchanged)


@dataclass(frozen=True)
class Tool:
    function: Callable[[Caller, Any], Any]
    listing: dict[str, Any]

    async def call(self, caller: Caller, arguments: Any) -> dict[str, Any]:
        if inspect.iscoroutinefunction(self.function):
            return await self.function(caller, arguments)
        return await threads.api.run(self.function, caller, arguments)


TOOLS: dict[str, Tool] = {}


def tool(arguments: type[BaseModel], *, read_only: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        listing = {
            "name": function.__name__,
            "description": " ".join((function.__doc__ or "").split()),
            "inputSchema": plain(arguments.model_json_schema()),
            "annotations": hints(read_only=read_only),
        }
        TOOLS[function.__name__] = Tool(function, listing)
        return function

    return register


def hints(*, read_only: bool) -> dict[str, bool]:
    """Proposing destroys nothing, so a host has no reason to ask its user before the reviewer is asked."""
    return {"readOnlyHint": read_only, "destructiveHint": False}


class Nothing(intake.Loose):
    pass


class Naming(intake.Loose):
    id: Annotated[UUID, _trimmed] = Field(description="The operation's id")


Wait = intake.Blankable[Annotated[float, Field(ge=0, allow_inf_nan=False)]]


class Patience(intake.Loose):
    wait: Wait = Field(None, description=f"Seconds to wait for a decision and its delivery, at most {MAX_WAIT}")


class Proposal(Patience, bodies.Submission):
    pass


class Inquiry(Patience, Naming):
    full: bool = Field(False, description="Return the payload even if it is large")


class Asking(Question):
    channel: str = Field("", max_length=255, description="Needed only if several channels take questions")
    key: intake.Blankable[bodies.Label] = Field(None, description="Your own id for it. Repeating it is safe")
    run: intake.Blankable[bodies.Label] = Field(None, description="Groups the operations of one piece of work")
    reason: str = Field("", max_length=10_000, description="Why you ask")
    expires_in: intake.Blankable[intake.Whole] = Field(None, description="Seconds after which an answer is of no use")
    repeat_of: intake.Blankable[UUID] = Field(None, description="The identical question that this deliberately repeats")
    wait: Wait = Field(None, description=f"Seconds to wait for the answer, at most {MAX_WAIT}")


class NamedRevision(bodies.Revision, Naming):
    pass


class ReviewChoice(reviews.Choice):
    limit: intake.Whole = Field(5, ge=1, le=20)


@tool(Nothing, read_only=True)
def list_channels(caller: Caller, arguments: Any) -> dict[str, Any]:
    """List the channels through which you may propose actions, each with the JSON Schema of its payload and whether
    it is degraded. Call this before your first submit_operation."""
    intake.parse(Nothing, arguments)
    return {"items": channels_for(caller)}


@tool(Proposal)
async def submit_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Propose an action, such as a mail, for a person to approve. Returns an id, and with `wait` perhaps the decision.
    Once it is approved Sendoff delivers it, with no further call from you: at once, or at `send_at`.
    Submit each action once, then follow it
    with get_operation. If a call to this tool gets no answer, repeat it with the same `key`."""
    return await after_submitting(caller, *await threads.api.run(_submit, caller, arguments))


def _submit(caller: Caller, arguments: Any) -> tuple[dict[str, Any], float | None]:
    body = copy.copy(intake.Reading(arguments).raw)
    patience = intake.parse(Patience, {"wait": body.pop("wait", None)})
    return view_of(actions.submit(caller, body).operation), patience.wait


async def after_submitting(caller: Caller, view: dict[str, Any], seconds: float | None) -> dict[str, Any]:
    """The operation as it stands after the wait, however that ends."""
    if seconds is None:
        seconds = config().mcp.wait
    if not seconds:
        return view
    try:
        return await _after_waiting(caller, Inquiry(id=view["id"], wait=seconds))
    except Error:
        return view  # it is stored, so its id must not give way to an error


@tool(Inquiry, read_only=True)
async def get_operation(caller: Caller, arguments: Any) -> dict[str, Any]:
    """See where an operation stands, and do what its `message` says. `pending` is not a failure: a review can take
    hours. `rejected` is final. `unknown` may have been delivered. Never submit any of these again."""
    return await _after_waiting(caller, await threads.api.run(intake.parse, Inquiry, arguments))


@tool(Asking)
async def ask_question(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Ask a person something that you cannot find out: which of a few `choices`, or values that fit a flat `schema`.
    Returns an id. Follow it with get_operation, which has `answer` once the state is `answered`. Ask each question
    once. An answer approves no action: propose that separately."""
    asking = await threads.api.run(intake.parse, Asking, arguments)
    id = await threads.api.run(_ask, caller, asking)
    return await _after_waiting(caller, Inquiry(id=id, wait=asking.wait))


def _ask(caller: Caller, asking: Asking) -> UUID:
    usable = [name for name, channel in config().routes.items() if channel.adapter.effect == "question"]
    usable = [name for name in usable if caller.may_use(name)]
    if not usable:
        raise Refusal(
            409, "no_channel", 'Not asked: you have no channel with `adapter = "question"`. An admin adds it.'
        )
    channel = asking.channel or usable[0]
    if channel not in usable or (len(usable) > 1 and not asking.channel):
        intake.raise_faults([(("channel",), f"must be one of your channels for questions: {', '.join(usable)}")])
    asking.form()  # so that its faults are named without "payload."
    payload = asking.model_dump(include=set(Question.model_fields))
    fields = asking.model_dump(include={"key", "run", "reason", "expires_in", "repeat_of"})
    return actions.submit(caller, {"channel": channel, "payload": payload} | fields).operation.id


async def _after_waiting(caller: Caller, inquiry: Inquiry) -> dict[str, Any]:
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


@tool(ReviewChoice, read_only=True)
def list_reviews(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Learn from how people reviewed your earlier proposals, newest first: what you proposed, what they approved, and
    their comments. Call it before you write a new one; the outcomes edited, sent_back and rejected teach the most."""
    choice = intake.parse(ReviewChoice, arguments)
    found = reviews.reviews_for(caller, choice, choice.limit)
    for item in found["items"]:
        if len(exact.dumps([item["proposed"], item["approved"]])) > ECHO_LIMIT:
            del item["proposed"], item["approved"]
            item["payloads_omitted"] = "They are large. `get_operation` with `full` returns the latest."
    return found


@tool(format.Document, read_only=True)
def validate_workflow(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Check a workflow and get all its errors at once, each with its path. Nothing is stored or run; an admin adds it.
    The config of each type: trigger {} or {cron, timezone}; read {channel, path}; ai {prompt, outputSchema};
    condition {left, operator, right}, with edges whose `when` is true or false; loop {items}, with edges whose `when`
    is each or done; send {channel, payload}. A string may hold {{NODE.output}}, {{NODE.output.FIELD}},
    {{trigger.date}} or, in a loop, {{item}}."""
    wrapped = isinstance(arguments, dict) and arguments.keys() == {"workflow"}
    return findings(caller, parsing.read(arguments["workflow"] if wrapped else arguments))
