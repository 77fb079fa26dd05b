"""Calls Django's WSGI handler from the event loop, with one hop to a thread and back."""

import asyncio
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from a2wsgi.wsgi import build_environ
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from starlette.types import Message, Scope, Send

from sendoff.server.threads import Threads

_CHUNK = 64 * 1024


@dataclass
class Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes = b""
    hold: Any = None  # what the view asked the front to wait for

    @classmethod
    def of(cls, response: HttpResponse) -> "Reply":
        return cls(response.status_code, list(response.items()), response.content)

    def start(self) -> Message:
        headers = [(name.lower().encode("latin-1"), value.strip().encode("latin-1")) for name, value in self.headers]
        return {"type": "http.response.start", "status": self.status, "headers": headers}

    async def send_to(self, send: Send) -> None:
        if self.status not in (204, 304) and not any(name == "Content-Length" for name, _ in self.headers):
            self.headers = [*self.headers, ("Content-Length", str(len(self.body)))]
        await send(self.start())
        await send({"type": "http.response.body", "body": self.body})


async def call(handler: WSGIHandler, threads: Threads, scope: Scope, body: bytes, send: Send) -> Reply | None:
    """None if the response was a stream, which has then been sent."""
    environ: Any = build_environ(scope, io.BytesIO(body))  # type: ignore[arg-type]
    environ["CONTENT_LENGTH"] = str(len(body))
    return await threads.run(_respond, handler, environ, send, asyncio.get_running_loop())


def _respond(handler: WSGIHandler, environ: Any, send: Send, loop: asyncio.AbstractEventLoop) -> Reply | None:
    started: list[Any] = []
    response = handler(environ, lambda status, headers: started.extend([status, headers]))  # type: ignore[arg-type]
    try:
        reply = Reply(response.status_code, started[1], hold=getattr(response, "hold", None))
        if response.streaming:
            _stream(reply, response, lambda message: asyncio.run_coroutine_threadsafe(send(message), loop).result())  # type: ignore[arg-type]
            return None
        reply.body = response.content  # type: ignore[attr-defined]
        return reply
    finally:
        response.close()


def _stream(reply: Reply, parts: Iterable[bytes], send: Any) -> None:
    send(reply.start())
    buffered = bytearray()
    for part in parts:
        buffered += part
        if len(buffered) >= _CHUNK:
            send({"type": "http.response.body", "body": bytes(buffered), "more_body": True})
            buffered.clear()
    send({"type": "http.response.body", "body": bytes(buffered)})
