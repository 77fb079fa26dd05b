"""The ASGI application: it undoes what a proxy did, bounds requests, parks waits, and hands on the rest."""

import re
import socket
from importlib import import_module
from types import FrameType
from typing import Any
from urllib.parse import unquote

import uvicorn
from django.core.handlers.wsgi import WSGIHandler
from starlette.types import Receive, Scope, Send

from adapters import exact
from approvals.actions import Refusal
from content import intake
from sendoff.api import express, problems
from sendoff.config import config
from sendoff.server import bridge, threads
from sendoff.server.batching import Batcher
from sendoff.server.waiting import room

# A form spells each byte of a payload with up to three.
MAX_FORM_BYTES = 3 * intake.MAX_BYTES + 65536
# Names that only a proxy or this machine would use: an address, or a name without a dot.
_INTERNAL_HOST = re.compile(rb"(\[[0-9a-f:.]+\]|[0-9.]+|[^.:]*)(:\d+)?")
_FORWARDED = {b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"}
_FROM_SLACK = ("/slack/interactions", "/slack/events")
_OPEN_PATHS = ("/healthz", "/readyz", "/metrics")


class Front:
    def __init__(self) -> None:
        self.django, address = WSGIHandler(), config().address
        self.scheme, self.host, self.prefix = address.scheme, address.netloc.encode(), unquote(address.path)
        self.submissions, self.decisions = (Batcher(name, express.answer) for name in ("submissions", "decisions"))
        self.hostname = self.host.removesuffix(f":{address.port}".encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            scope = self._as_public(scope)
            path = scope["path"]
            for_agents = path.startswith("/api/") or path.rstrip("/") == "/mcp"
            body = await _read(scope, receive, intake.MAX_BYTES if for_agents else MAX_FORM_BYTES)
        except Refusal as refusal:
            content = exact.dumps(problems.describe(refusal))
            return await bridge.Reply(refusal.status, [("Content-Type", problems.MEDIA_TYPE)], content).send_to(send)
        if body is None:
            return None
        if path.rstrip("/") == "/mcp":
            return await (await _mcp()).handle(scope | {"path": "/mcp"}, body, receive, send)  # type: ignore[operator]
        call = express.call_in(scope, body)
        if call and (reply := await (self.decisions if call.id else self.submissions)(call)):
            return await reply.send_to(send)
        pool = threads.api if for_agents else threads.slack if path in _FROM_SLACK else threads.pages
        reply = await bridge.call(self.django, pool, scope, body, send)
        if reply and reply.hold:
            await room.wait(*reply.hold)
            reply = await bridge.call(self.django, pool, scope | {"query_string": b""}, body, send)  # type: ignore[operator]
        return await reply.send_to(send) if reply else None

    def _as_public(self, scope: Scope) -> Scope:
        """The request as the client made it to `public_url`, whether or not a proxy kept the host and the prefix."""
        path, headers = scope["path"], dict(scope["headers"])
        if self.prefix and (path == self.prefix or path.startswith(self.prefix + "/")):
            path = path.removeprefix(self.prefix) or "/"
        host = headers.get(b"host", b"").lower()
        known = (
            host.partition(b":")[0] == self.hostname or _INTERNAL_HOST.fullmatch(host) or _FORWARDED & headers.keys()
        )
        if not known and path not in _OPEN_PATHS:
            raise Refusal(
                400, "wrong_host", "Sendoff does not answer to this host name. Set public_url in sendoff.toml."
            )
        public = [(name, value) for name, value in scope["headers"] if name != b"host"] + [(b"host", self.host)]
        return {**scope, "path": path, "scheme": self.scheme, "headers": public}


async def _mcp() -> Any:
    """The MCP SDK is large, so it is loaded when a client first asks for it."""
    return await threads.pages.run(import_module, "sendoff.mcp.endpoint")


async def _read(scope: Scope, receive: Receive, limit: int) -> bytes | None:
    """None if the client went away."""
    size = next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)
    parts, received = [], 0
    while max(size, received) <= limit:
        message = await receive()
        if message["type"] != "http.request":
            return None
        parts.append(message.get("body", b""))
        received += len(parts[-1])
        if not message.get("more_body") and received <= limit:
            return b"".join(parts)
    raise Refusal(413, "too_large", f"A request may hold at most {limit // 2**20} MB. Nothing was stored.")


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True  # and nothing else: uvicorn would raise the signal again, skipping our clean-up

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        room.close()
        await super().shutdown(sockets)


def serve(listener: socket.socket) -> None:
    options = uvicorn.Config(
        Front(),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    _Server(options).run(sockets=[listener])
