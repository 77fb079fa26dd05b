"""The tools of `mcp` channels, offered as CHANNEL__TOOL. A call becomes an operation, unless it is a listed read."""

import asyncio
import copy
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, cast

from mcp import types
from pydantic import BaseModel, ValidationError, create_model

from adapters import exact
from adapters.base import Unavailable
from adapters.mcp.adapter import McpAdapter
from adapters.mcp.tools import Tool, plain
from adapters.outcome import Outcome, Verdict
from adapters.tool_call import ToolCall
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done, invalid
from approvals.actions.bodies import Submission
from approvals.permissions import Caller
from content import intake
from content.intake import Reading
from ledger.calls import reads
from ledger.config import Channel
from sendoff.api import threads
from sendoff.api.threads import Threads
from sendoff.config import config
from sendoff.mcp.tools import Patience, after_submitting, answered, as_floats, hints, view_of

OPTIONS = "sendoff"  # the one argument that is Sendoff's, not the tool's
MAX_NAME = 64
_NEEDS_APPROVAL = (
    "[A person must approve this call. It returns an operation's id, and waits for the decision and the tool's result "
    "for up to `sendoff.wait` seconds. Call it once; if it is still pending, get_operation gives both later.]"
)


def _options(*names: str, **own: Any) -> type[BaseModel]:
    fields: Any = {name: (Submission.model_fields[name].annotation, Submission.model_fields[name]) for name in names}
    return create_model("Options", __base__=intake.Loose, **fields, **own)


_WAIT = Patience.model_fields["wait"]
_READ_OPTIONS = _options("run")
_CALL_OPTIONS = _options("key", "run", "reason", "repeat_of", "after", "send_at", wait=(_WAIT.annotation, _WAIT))


@cache
def _threads(channel: str, size: int) -> Threads:
    """A server that hangs uses up only its own."""
    return Threads(f"mcp-{channel}", size)


_listers = Threads("mcp-lists", 16)


@dataclass(frozen=True)
class _Offer:
    channel: Channel
    adapter: McpAdapter
    tool: Tool

    @property
    def name(self) -> str:
        """Model providers take only these characters, and this many."""
        whole = f"{self.channel.name}__{self.tool.name}"
        if re.fullmatch(rf"[\w-]{{1,{MAX_NAME}}}", whole, re.ASCII) and "__" not in f"{self.channel.name}_":
            return whole
        return f"{_spelled(whole)[: MAX_NAME - 9]}_{exact.sha256(self.channel.name, self.tool.name)[:8]}"

    @property
    def is_read(self) -> bool:
        return self.tool.name in self.adapter.settings.reads

    @property
    def options(self) -> type[BaseModel] | None:
        taken = OPTIONS in self.tool.plain_schema.get("properties", {})
        return None if taken else _READ_OPTIONS if self.is_read else _CALL_OPTIONS

    def listing(self) -> dict[str, Any]:
        """Without the tool's output schema, which "pending" would not fit."""
        schema = json.loads(exact.dumps(self.tool.plain_schema)) | {"type": "object"}
        if self.options:
            schema["properties"] = schema.get("properties", {}) | {OPTIONS: _options_schema(self.options)}
        description = self.tool.description if self.is_read else f"{self.tool.description}\n\n{_NEEDS_APPROVAL}"
        return {
            "name": self.name,
            "description": description.strip(),
            "inputSchema": schema,
            "annotations": hints(read_only=self.is_read),
        }


@dataclass(frozen=True)
class _Submitted:
    view: dict[str, Any]
    wait: float | None


@cache
def _options_schema(options: type[BaseModel]) -> dict[str, Any]:
    return plain(options.model_json_schema()) | {"description": "Optional. For Sendoff, not for the tool."}


def _spelled(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)


def _channels(caller: Caller) -> list[Channel]:
    return [c for c in config().routes.values() if isinstance(c.adapter, McpAdapter) and caller.may_use(c.name)]


def _offers(channel: Channel, *, fresh: bool = False) -> list[_Offer]:
    adapter = cast(McpAdapter, channel.adapter)
    return [_Offer(channel, adapter, tool) for tool in adapter.offered(adapter.catalog.tools(fresh=fresh)).values()]


async def listings(caller: Caller) -> list[types.Tool]:
    """A server that has never answered is left out, and `list_channels` says why."""

    def listed(channel: Channel) -> list[types.Tool]:
        found = []
        with suppress(Unavailable):
            for offer in _offers(channel):
                with suppress(ValidationError):
                    found.append(types.Tool.model_validate(offer.listing()))
        return found

    each = await asyncio.gather(*(_listers.run(listed, channel) for channel in _channels(caller)))
    return [tool for tools in each for tool in tools]


async def call(caller: Caller, name: str, arguments: Any, run: str) -> dict[str, Any]:
    for channel in _channels(caller):
        if name.startswith(_spelled(f"{channel.name}__")[: MAX_NAME - 9]):
            offer = done(await _listers.run(answer_of, _find, channel, name))
            if offer:
                own_threads = _threads(channel.name, channel.config.concurrency)
                answer = await own_threads.run(_perform, caller, offer, arguments, run)
                if isinstance(answer, _Submitted):
                    return await threads.api.run(_outcome, await after_submitting(caller, answer.view, answer.wait))
                return answer
    raise Refusal(404, "no_such_tool", f"There is no tool {name[:100]!r} for this token. Nothing was done.")


def _outcome(view: dict[str, Any]) -> dict[str, Any]:
    """A tool's own error reaches the model as an error, in the tool's words."""
    receipt = view["receipt"] or {}
    result = receipt.get("result")
    if not receipt.get("failed") or not isinstance(result, dict):
        return answered(view)
    answer = answered(view, is_error=True)
    answer["content"] += _passed_on(result)["content"]
    return answer


def _find(channel: Channel, name: str) -> _Offer | None:
    offers = (offer for fresh in (False, True) for offer in _offers(channel, fresh=fresh))
    return next((offer for offer in offers if offer.name == name), None)


def _perform(caller: Caller, offer: _Offer, raw: Any, run: str) -> dict[str, Any] | _Submitted:
    try:
        arguments = copy.copy(Reading(raw).raw)
        options = {}
        if offer.options:
            if getattr(arguments, "repeated", None) == OPTIONS:
                raise intake.Invalid([intake.fault((OPTIONS,), "appears twice; give it once")])
            given = intake.parse(offer.options, arguments.pop(OPTIONS, None) or {}, (OPTIONS,))
            options = given.model_dump(exclude_unset=True)
        if run:  # the host's word counts for more than the model's, or a model could step around a run's caps
            options |= intake.parse(_READ_OPTIONS, {"run": run}).model_dump()
        payload = {"tool": offer.tool.name, "arguments": arguments}
        if offer.is_read:
            return _read(caller, offer, done(answer_of(offer.adapter.accept, payload)), options.get("run"))
        seconds = options.pop("wait", None)
        operation = actions.submit(caller, {"channel": offer.channel.name, "payload": payload} | options).operation
    except Refusal as refusal:
        raise _in_the_tools_terms(refusal) from None
    return _Submitted(view_of(operation), seconds)


def _in_the_tools_terms(refusal: Refusal) -> Refusal:
    """The model wrote only the arguments, and knows nothing of a payload around them."""
    if refusal.faults:
        inside = partial(re.sub, r"^payload\.(arguments\.?)?", "")
        return invalid([intake.Fault(inside(fault.path), fault.message) for fault in refusal.faults])
    if refusal.code == "twin":
        refusal.message = refusal.message.replace("with repeat_of", f"with {OPTIONS}.repeat_of")
    return refusal


def _read(caller: Caller, offer: _Offer, call: ToolCall, run: str | None) -> dict[str, Any]:
    channel = offer.channel
    try:
        attempt, key = partial(offer.adapter.read, call), (caller.who.pk, run) if run else None
        outcome = reads.read(channel.name, channel.config, attempt, run=key, cost=channel.config.cost)
    except reads.Held as held:
        if held.retry_after is None:
            raise Refusal(429, "run_cap", f"No call was made. {held} Do not try again in this run.") from None
        outcome = Outcome(Verdict.UNREACHABLE, str(held), retry_after=held.retry_after)
    if outcome.value is not None:
        return _passed_on(outcome.value)
    if outcome.verdict is Verdict.INVALID:
        raise Refusal(422, "invalid", outcome.detail)
    message = f"The source is unavailable, which does not mean that it has nothing. {outcome.detail}"
    raise Refusal(503, "source_unavailable", message, retry_after=outcome.retry_after)


def _passed_on(result: dict[str, Any]) -> dict[str, Any]:
    passed = {"content": json.loads(exact.dumps(result.get("content", []))), "isError": bool(result.get("isError"))}
    if isinstance(structured := result.get("structuredContent"), dict):
        text = exact.dumps(structured).decode()
        try:
            passed["structuredContent"] = as_floats(text)
        except ArithmeticError:
            passed["content"].append({"type": "text", "text": text})
    return passed
