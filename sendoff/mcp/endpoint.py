"""/mcp: the SDK speaks the protocol, while the caller and a tool's arguments go around it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from adapters import exact
from approvals.actions import Refusal
from approvals.actions.answers import agent_of
from approvals.permissions import Caller
from content import intake
from sendoff.api import threads
from sendoff.api.endpoints import admitted, bearer_token, refusal_for, replaying
from sendoff.config import config
from sendoff.mcp import gated, tools
from sendoff.oauth import connections

INSTRUCTIONS = (
    "Sendoff puts a person's approval between you and actions that have an effect. You propose an action once; a "
    "person approves, edits or rejects it; Sendoff delivers the approved version. Follow each answer's `message`. "
    "Never repeat an action that is pending, edited, rejected or unknown, and never perform it by another route."
)


@dataclass(frozen=True)
class _Visit:
    caller: Caller
    run: str  # for the calls of gated tools, if the host names one
    arguments: Any  # of a tool call, with exact numbers and any repeated key
    envelope: bytes  # the request without them


async def handle(scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
    """Raises `Refusal` if the caller may not use MCP."""
    try:
        visit = await threads.api.run(_admit, Headers(scope=scope), body)
    except Exception as error:
        raise refusal_for(error) from None
    manager = await asyncio.shield(_running()[0])
    await manager.handle_request({**scope, "visit": visit}, replaying(visit.envelope, receive), send)


def _admit(headers: Headers, body: bytes) -> _Visit:
    caller = admitted(connections.caller_at_mcp(bearer_token(headers.get("authorization", ""))))
    agent_of(caller)
    address = config().address
    if headers.get("origin", own := f"{address.scheme}://{address.netloc}").lower() != own:
        raise Refusal(403, "wrong_origin", "A page on another site may not call /mcp.")
    return _Visit(caller, unquote(headers.get("sendoff-run", "")), *_set_arguments_aside(body))


def _set_arguments_aside(body: bytes) -> tuple[Any, bytes]:
    """The SDK would round their numbers, keep the last of two equal keys, and refuse arguments given as a string."""
    try:
        message = intake.read_request(body)
    except intake.Invalid as error:
        return error, body
    if not isinstance(message, dict) or not isinstance(params := message.get("params"), dict):
        return {}, body
    arguments = params.pop("arguments", None)
    if getattr(params, "repeated", None) == "arguments":
        arguments = intake.Invalid([intake.fault(("arguments",), "appears twice; give it once")])
    with suppress(UnicodeError, RecursionError):  # then the SDK refuses the original, too
        body = exact.dumps(message)
    return {} if arguments in (None, "") else arguments, body


def _visit_of(context: ServerRequestContext[Any]) -> _Visit:
    assert context.request
    return context.request.scope["visit"]


async def _list_tools(context: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
    own = [types.Tool.model_validate(tool.listing) for tool in tools.TOOLS.values()]
    return types.ListToolsResult(tools=own + await gated.listings(_visit_of(context).caller))


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    visit = _visit_of(context)
    try:
        if isinstance(visit.arguments, intake.Invalid):
            raise visit.arguments
        if tool := tools.TOOLS.get(params.name):
            result = await threads.api.run(tools.answered, await tool.call(visit.caller, visit.arguments))
        else:
            result = await gated.call(visit.caller, params.name, visit.arguments, visit.run)
    except Exception as error:
        result = await threads.api.run(tools.refused, refusal_for(error))
    return types.CallToolResult.model_validate(result)


@cache
def _running() -> tuple[asyncio.Future[StreamableHTTPSessionManager], asyncio.Task[None]]:
    """The SDK is loaded late, so its manager lives in a task of its own from the first request on."""
    server = Server(
        "sendoff",
        version=version("sendoff"),
        instructions=INSTRUCTIONS,
        get_tool_input_schema=lambda name: None,  # no tool takes an argument in a header
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=2 * intake.MAX_BYTES,
        # The application has checked the host, and `_admit` the origin.
        security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    started: asyncio.Future[StreamableHTTPSessionManager] = asyncio.Future()

    async def live() -> None:
        async with manager.run():
            started.set_result(manager)
            await asyncio.Future()

    return started, asyncio.create_task(live())
