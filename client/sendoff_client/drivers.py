"""One core for blocking and async code.

All logic is written once, as flows: generators that yield what they need done and get back its result
or its exception. The two drivers here do those things.
"""

import asyncio
import inspect
import os
import ssl
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import httpx

from sendoff_client.errors import SendoffError

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_TIMEOUT = 10.0
IDLE_CLIENTS = 16


@dataclass(frozen=True)
class Send:
    method: str
    path: str
    content: bytes | None
    timeout: float
    query: Mapping[str, Any] | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Call:
    """Run the user's function with `variables` set, and the flow `meanwhile` beside it until it ends."""

    function: Callable[[], Any]
    variables: Mapping[ContextVar[Any], Any] = field(default_factory=dict)
    meanwhile: "Flow[None] | None" = None


Flow = Generator[Send | Sleep | Call, Any, T]


@dataclass(eq=False, repr=False)
class Link:
    """The way to one server as one agent. Threads and event loops may share it."""

    _url: str | None
    _token: str | None
    patience: float
    keeps_async_connections: bool = False
    _idle: list[tuple[asyncio.AbstractEventLoop, httpx.AsyncClient]] = field(default_factory=list)

    @cached_property
    def url(self) -> str:
        """Read on first use, like the token, so that a module with gated functions imports without either."""
        url = (self._url or os.environ.get("SENDOFF_URL") or DEFAULT_URL).strip().rstrip("/").removesuffix("/api/v1")
        with suppress(httpx.InvalidURL):
            if httpx.URL(url).scheme in ("http", "https") and httpx.URL(url).host:
                return url
        raise SendoffError(f"SENDOFF_URL must be an address such as {DEFAULT_URL}, not {url!r}.")

    @cached_property
    def _options(self) -> dict[str, Any]:
        token = (self._token or os.environ.get("SENDOFF_TOKEN", "")).strip()
        if not token or not (token.isascii() and token.isprintable()) or " " in token:
            raise SendoffError("Set SENDOFF_TOKEN to an agent's token: the last line of `sendoff agent add NAME`.")
        address = httpx.URL(self.url)
        # Loading the certificates takes longer than a request, and plain HTTP needs none.
        tls = httpx.create_ssl_context() if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return {
            "base_url": self.url,
            "headers": {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            "limits": httpx.Limits(max_connections=None),  # waits must not use up the pool
            # A proxy named in the environment has no business seeing a token meant for this machine.
            "trust_env": address.host not in ("127.0.0.1", "::1", "localhost"),
            "verify": tls,
        }

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(**self._options)

    def check(self) -> None:
        """Raise now if the address or the token is missing or malformed."""
        _ = self._options

    def close(self) -> None:
        if "_http" in vars(self):
            vars(self).pop("_http").close()

    async def aclose(self) -> None:
        self.close()
        while http := self._take_idle():
            await http.aclose()

    def drive(self, flow: Flow[T], stop: threading.Event | None = None) -> T:
        """Once `stop` is set, the flow's next sleep raises `CancelledError`, as it would in a cancelled task."""
        stop = stop or threading.Event()
        advance, answer = flow.send, None
        while True:
            try:
                effect = advance(answer)
            except StopIteration as end:
                return end.value
            try:
                advance, answer = flow.send, self._do(effect, stop)
            except BaseException as error:
                advance, answer = flow.throw, error

    def _do(self, effect: Send | Sleep | Call, stop: threading.Event) -> Any:
        if isinstance(effect, Send):
            return self._http.send(_request(self._http, effect))
        if isinstance(effect, Sleep):
            if stop.wait(effect.seconds):
                raise asyncio.CancelledError
            return None
        ended = threading.Event()
        if effect.meanwhile:
            threading.Thread(target=self._drive_until, args=(effect.meanwhile, ended), daemon=True).start()
        try:
            with _set(effect.variables):
                result = effect.function()
                return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result
        finally:
            ended.set()

    def _drive_until(self, flow: Flow[None], stop: threading.Event) -> None:
        with suppress(asyncio.CancelledError):
            self.drive(flow, stop)

    async def adrive(self, flow: Flow[T]) -> T:
        # A client to each flow: one pool of a thousand waits would scan them all on every request.
        http = self._take_idle() or httpx.AsyncClient(**self._options)
        advance: Callable[[Any], Any] = flow.send
        answer = None
        try:
            while True:
                try:
                    effect = advance(answer)
                except StopIteration as end:
                    return end.value
                try:
                    advance, answer = flow.send, await self._ado(effect, http)
                except BaseException as error:
                    advance, answer = flow.throw, error
        finally:
            if self.keeps_async_connections and len(self._idle) < IDLE_CLIENTS:
                self._idle.append((asyncio.get_running_loop(), http))
            else:
                await http.aclose()

    def _take_idle(self) -> httpx.AsyncClient | None:
        with suppress(IndexError):
            while True:
                loop, http = self._idle.pop()
                if loop is asyncio.get_running_loop():  # a connection is useless in any other loop
                    return http
        return None

    async def _ado(self, effect: Send | Sleep | Call, http: httpx.AsyncClient) -> Any:
        if isinstance(effect, Send):
            return await http.send(_request(http, effect))
        if isinstance(effect, Sleep):
            return await asyncio.sleep(effect.seconds)
        beside = asyncio.create_task(self.adrive(effect.meanwhile)) if effect.meanwhile else None
        try:
            with _set(effect.variables):
                function = effect.function
                result = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
                return await result if inspect.isawaitable(result) else result
        finally:
            if beside:
                beside.cancel()


def _request(http: httpx.Client | httpx.AsyncClient, send: Send) -> httpx.Request:
    timeout = httpx.Timeout(send.timeout, connect=min(send.timeout, CONNECT_TIMEOUT))
    return http.build_request(
        send.method, send.path, content=send.content, params=send.query, headers=send.headers, timeout=timeout
    )


async def _awaited(result: Awaitable[T]) -> T:
    return await result


@contextmanager
def _set(variables: Mapping[ContextVar[Any], Any]) -> Iterator[None]:
    tokens = [variable.set(value) for variable, value in variables.items()]
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
