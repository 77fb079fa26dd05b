"""What both peers sit behind: a bare Starlette app with no authentication, policy or audit, and 64 send slots."""

import asyncio
import os
import ssl
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

DATABASE_URL = os.environ.get("DATABASE_URL")
SLOTS = 64

# One connection for each slot: a single httpx pool of 64 is several times slower.
_context = ssl.create_default_context()
_slots: asyncio.Queue[httpx.AsyncHTTPTransport] = asyncio.LifoQueue()
for _ in range(SLOTS):
    _slots.put_nowait(httpx.AsyncHTTPTransport(verify=_context))
_running: set[asyncio.Future[Any]] = set()
_recorded = 0


async def send(payload: dict[str, Any]) -> int:
    transport = await _slots.get()
    try:
        request = httpx.Request("POST", os.environ["RECEIVER"] + payload["path"], json=payload["json"])
        response = await transport.handle_async_request(request)
        await response.aread()
        return response.status_code
    finally:
        _slots.put_nowait(transport)


def count_when_done(finishing: asyncio.Future[Any]) -> None:
    def count(done: asyncio.Future[Any]) -> None:
        global _recorded
        _running.discard(done)
        done.result()
        _recorded += 1

    _running.add(finishing)
    finishing.add_done_callback(count)


def serve(
    submit: Callable[[str, Any], Awaitable[None]], approve: Callable[[str], Awaitable[None]], lifespan: Any
) -> None:
    async def submitted(request: Request) -> JSONResponse:
        await submit(id := uuid4().hex, (await request.json())["payload"])
        return JSONResponse({"id": id}, 201)

    async def approved(request: Request) -> JSONResponse:
        await approve(request.path_params["id"])
        return JSONResponse({})

    async def recorded(request: Request) -> JSONResponse:
        return JSONResponse(_recorded)

    routes = [
        Route("/api/v1/operations", submitted, methods=["POST"]),
        Route("/api/v1/operations/{id}/decision", approved, methods=["POST"]),
        Route("/healthz", recorded),
    ]
    app = Starlette(routes=routes, lifespan=lifespan)
    uvicorn.run(app, port=int(os.environ["PORT"]), log_level="warning", timeout_keep_alive=600)
