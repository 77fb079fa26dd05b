"""The ASGI application. It undoes what a proxy did, bounds the request, and hands it to the API, MCP or the pages.

The API needs no session, CSRF token or content policy, and Django's middleware would cost more than a submission
itself. So its views are called from here. Pages go through Django's whole stack, on threads of their own.
"""

import asyncio
import io
import re
import socket
from contextlib import ExitStack
from importlib import import_module
from inspect import iscoroutinefunction
from types import FrameType
from typing import Any
from urllib.parse import unquote

import uvicorn
from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.wsgi import WSGIHandler
from django.http import Http404, HttpResponse
from django.urls import resolve
from starlette.types import Receive, Scope, Send

from approvals.actions import Refusal
from approvals.config import config
from approvals.slack import receiving as slack
from ledger import processes
from ledger.models import Process
from sendoff import addressing, applying, database
from sendoff.api import endpoints, threads
from sendoff.api.waiting import room
from sendoff.oauth.endpoints import challenge
from sendoff.server import bodies

# Names that only a proxy or this machine would use: an address, or a name without a dot.
_INTERNAL_HOST = re.compile(rb"(\[[0-9a-f:.]+\]|[0-9.]+|[^.:]*)(:\d+)?")
_FORWARDED = {b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"}
_FROM_SLACK = ("/slack/interactions", "/slack/events")
_OPEN_PATHS = ("/healthz", "/readyz", "/metrics")
_API_PAGES = ("/api/v1/docs", "/api/v1/openapi.json")


class Application:
    def __init__(self, *, prepared: bool = False) -> None:
        """`prepared` says that the command line has migrated the database, and applied sendoff.toml."""
        self._django, self._address = WSGIHandler(), settings.PUBLIC_URL
        django: Any = self._call_django
        # Apart, so that agents under load cannot keep people, Slack or a health check waiting.
        self._pages: Any = WSGIMiddleware(django, workers=8)
        self._slack: Any = WSGIMiddleware(django, workers=32)  # each waits up to 1.5 s for a busy database
        self._bodies = bodies.Bodies()
        self._prepared = prepared
        self._started: asyncio.Future[None] | None = None
        self._running = ExitStack()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._started is None:  # not every server sends lifespan events
            self._started = asyncio.ensure_future(threads.api.run(self._start))
        if scope["type"] == "lifespan":
            await self._live(self._started, receive, send)
        elif scope["type"] == "http":
            await asyncio.shield(self._started)
            try:
                scope = _as_public(scope)
                await self._route(scope, receive, send)
            except Refusal as refusal:
                await _respond(_problem_for(scope, refusal), send)

    def _call_django(self, environ: Any, start_response: Any) -> Any:
        address = config().public_url
        if address != self._address:
            addressing.move_to(address)
            self._django, self._address = WSGIHandler(), address
        return self._django(environ, start_response)

    def _start(self) -> None:
        if not self._prepared:
            database.prepare()
            applying.start()
        self._running.callback(lambda: config().close_adapters())
        self._running.enter_context(processes.Heartbeat(Process.Role.WEB))
        self._running.enter_context(slack.listening())

    async def _live(self, started: asyncio.Future[None], receive: Receive, send: Send) -> None:
        await receive()
        try:
            await started
        except Exception as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
            return
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await threads.api.run(self._running.close)
        await send({"type": "lifespan.shutdown.complete"})

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        door = _door(scope["path"])
        async with self._bodies.read(scope, receive, door) as body:
            if body is None:
                return
            if door == "api":
                await _respond(await _call_api(scope, body), send)
            elif door == "mcp":
                await _call_mcp(scope, body, receive, send)
            else:
                # WSGI reads only as far as Content-Length says, which a chunked request lacks.
                headers = [header for header in scope["headers"] if header[0] != b"content-length"]
                scope["headers"] = [*headers, (b"content-length", b"%d" % len(body))]
                site = self._slack if scope["path"] in _FROM_SLACK else self._pages
                await site(scope, endpoints.replaying(body, receive), send)


def _door(path: str) -> bodies.Door:
    if path.rstrip("/") == "/mcp":
        return "mcp"
    if path.startswith("/api/") and path not in _API_PAGES:
        return "api"
    return "pages"


def _problem_for(scope: Scope, refusal: Refusal) -> HttpResponse:
    problem = endpoints.problem_response(refusal)
    if refusal.status == 401 and _door(scope["path"]) == "mcp":
        problem["WWW-Authenticate"] = challenge(had_token=b"authorization" in dict(scope["headers"]))
    if refusal.status == 408:
        problem["Connection"] = "close"
    return problem


def _as_public(scope: Scope) -> Scope:
    """The request as the client made it to `public_url`, whether or not a proxy kept the host and the prefix."""
    address = config().address
    path, prefix = scope["path"], unquote(address.path)
    if prefix and (path == prefix or path.startswith(prefix + "/")):
        path = path.removeprefix(prefix) or "/"
    headers = dict(scope["headers"])
    host, public_host = headers.get(b"host", b"").lower(), address.netloc.encode()
    is_own = host.partition(b":")[0] == public_host.partition(b":")[0] or _INTERNAL_HOST.fullmatch(host)
    if not is_own and _FORWARDED.isdisjoint(headers) and path not in _OPEN_PATHS:
        raise Refusal(400, "wrong_host", "Sendoff does not answer to this host name. Set public_url in sendoff.toml.")
    public = [header for header in scope["headers"] if header[0] != b"host"] + [(b"host", public_host)]
    return {**scope, "path": path, "root_path": "", "scheme": address.scheme, "headers": public}


async def _call_api(scope: Scope, body: bytes) -> HttpResponse:
    request = ASGIRequest(scope, io.BytesIO(body))
    try:
        view, _, arguments = resolve(scope["path"])
        if iscoroutinefunction(view):
            response = await view(request, **arguments)
        else:
            response = await threads.api.run(lambda: view(request, **arguments))
    except Http404:
        raise Refusal(404, "no_such_call", "There is no such call. They are listed at /api/v1/docs.") from None
    if response.status_code != 405:
        return response
    problem = endpoints.problem_response(Refusal(405, "wrong_method", "This call takes another method."))
    problem["Allow"] = response["Allow"]
    return problem


async def _call_mcp(scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
    mcp = await threads.api.run(import_module, "sendoff.mcp.endpoint")  # its SDK is large, and often unused
    await mcp.handle({**scope, "path": "/mcp"}, body, receive, send)


async def _respond(response: HttpResponse, send: Send) -> None:
    body = response.content
    headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in response.items()]
    headers += [(b"content-length", b"%d" % len(body)), (b"x-content-type-options", b"nosniff")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True  # and nothing else: uvicorn would raise the signal again, skipping our clean-up

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        room.close()
        await super().shutdown(sockets)


def serve(listener: socket.socket) -> None:
    options = uvicorn.Config(
        Application(prepared=True),
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        backlog=4096,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    _Server(options).run(sockets=[listener])
