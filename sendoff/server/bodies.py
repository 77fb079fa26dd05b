"""Reads a request's body. A large one is read only once its sender is known, and there is room for it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from importlib import import_module
from typing import Literal

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.http import parse_cookie
from starlette.datastructures import Headers
from starlette.types import Receive, Scope

from approvals.actions import Refusal
from approvals.permissions import authenticate
from content import intake
from sendoff.api import endpoints
from sendoff.api.threads import Threads
from sendoff.oauth import connections

Door = Literal["api", "mcp", "pages"]

MB = 2**20
SMALL = 256 * 1024  # read without asking who sends it
MAX_FORM_BYTES = 3 * intake.MAX_BYTES + 65536  # a form spells each byte of a payload with up to three
# Slack and providers sign the body itself, so nothing tells them from anyone else until it has been read.
STRANGERS, MAX_OF_A_STRANGER = "strangers", 4 * MB
ROOM, ROOM_OF_A_SENDER = 96 * MB, 20 * MB
WAIT_FOR_ROOM = 30.0
PATIENCE = 20.0  # seconds, for the next bytes
SLOWEST = 16 * 1024  # bytes a second, after that; or a trickle could keep its room for ever

_checking = Threads("senders", 1)  # apart, so that busy agents cannot keep a form waiting


class Bodies:
    """The large bodies that one process holds, each from before it is read until it has been answered."""

    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def read(self, scope: Scope, receive: Receive, door: Door) -> AsyncIterator[bytes | None]:
        """Gives None if the client went away."""
        limit = MAX_FORM_BYTES if door == "pages" else intake.MAX_BYTES
        declared = next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)
        if declared > limit:
            raise _too_large(limit)
        upload = _Upload(receive)
        if declared <= SMALL and await upload.ends_within(SMALL):
            yield upload.take()
            return
        sender = await _sender(Headers(scope=scope), door)
        if sender == STRANGERS:
            limit = MAX_OF_A_STRANGER
        with ExitStack() as held:
            if declared <= limit:
                await self._take_room(sender, declared or limit, held)
            if declared > limit or not await upload.ends_within(limit):
                raise _too_large(limit, signed_in=sender != STRANGERS)
            yield upload.take()

    async def _take_room(self, sender: str, size: int, held: ExitStack) -> None:
        try:
            async with asyncio.timeout(WAIT_FOR_ROOM):
                while not self._has_room(sender, size):
                    await self._freed.wait()
        except TimeoutError:
            message = "Too many large requests are under way. Nothing was stored; send it again."
            raise Refusal(503, "busy", message, retry_after=2) from None
        self._held[sender] += size
        held.callback(self._free, sender, size)

    def _has_room(self, sender: str, size: int) -> bool:
        own = self._held[sender]
        return self._held.total() + size <= ROOM and (not own or own + size <= ROOM_OF_A_SENDER)

    def _free(self, sender: str, size: int) -> None:
        self._held -= Counter({sender: size})
        self._freed.set()
        self._freed = asyncio.Event()


class _Upload:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._parts: list[bytes] = []
        self._size = 0
        self._has_ended = self._is_abandoned = False

    async def ends_within(self, limit: int) -> bool:
        """Read to its end, or until it has passed the limit."""
        clock = asyncio.get_running_loop().time
        began = clock()
        while not self._has_ended and self._size <= limit:
            try:
                async with asyncio.timeout_at(min(clock(), began + self._size / SLOWEST) + PATIENCE):
                    message = await self._receive()
            except TimeoutError:
                raise Refusal(408, "too_slow", "The request's body stalled. Nothing was stored.") from None
            self._is_abandoned = message["type"] != "http.request"
            self._has_ended = not message.get("more_body")
            self._parts.append(message.get("body", b""))
            self._size += len(self._parts[-1])
        return self._size <= limit

    def take(self) -> bytes | None:
        parts, self._parts = self._parts, []
        return None if self._is_abandoned else b"".join(parts)


def _too_large(limit: int, *, signed_in: bool = True) -> Refusal:
    message = f"A request may hold at most {limit // MB} MB. Nothing was stored."
    if not signed_in:
        message += " For a larger form, sign in again in another tab, and then send it again."
    return Refusal(413, "too_large", message)


async def _sender(headers: Headers, door: Door) -> str:
    """Whose room it takes. This grants nothing: whatever handles the request checks the caller again."""
    try:
        if door == "pages":
            return await _checking.run(_by_session, headers)
        return await _checking.run(_by_token, headers, door)
    except Exception as error:
        raise endpoints.refusal_for(error) from None


def _by_token(headers: Headers, door: Door) -> str:
    secret = endpoints.bearer_token(headers.get("authorization", ""))
    caller = connections.caller_at_mcp(secret) if door == "mcp" else authenticate(secret, "api")
    if caller is None:
        raise endpoints.unauthenticated()
    return caller.actor


def _by_session(headers: Headers) -> str:
    key = parse_cookie("; ".join(headers.getlist("cookie"))).get(settings.SESSION_COOKIE_NAME)
    person = import_module(settings.SESSION_ENGINE).SessionStore(key).get(SESSION_KEY)
    return f"browser:{person}" if person else STRANGERS
