"""The httpx transport that carries every outbound HTTP request.

httpx's own transport limits each read but not the whole exchange, cannot interrupt a slow resolver, and does not
always know whether a request left. This one raises `NotSent` only when no byte of it did, and otherwise
`BrokeOff`. It never repeats a request.

A request's extensions:
- `deadline`, on `time.monotonic()`, by which everything must have ended;
- `max_idle`, optional: the seconds for which a connection may have been idle and still be used;
- `target`, optional: as in httpx, the exact path and query, which a URL would normalise.
"""

import select
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, cast

import httpcore
import httpx

from adapters.network import proxies, sockets
from adapters.network.proxies import Proxy

CONNECTING = "connecting"
_FAILURES = (OSError, httpcore.ProtocolError)


class NotSent(httpx.ConnectError):
    """`cause` is the underlying error. `proxy` is set if the way led through one."""

    def __init__(self, cause: Exception, proxy: Proxy | None = None) -> None:
        super().__init__(sockets.reason(cause))
        self.cause, self.proxy = cause, proxy


class BrokeOff(httpx.NetworkError):
    """Some or all of the request left."""

    def __init__(self, cause: Exception, stage: str) -> None:
        super().__init__(sockets.reason(cause))
        self.stage = stage


class TunnelRefused(ConnectionError):
    """A proxy's answer to CONNECT."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"it answered {status} {reason}".strip())
        self.status = status


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: httpx.URL) -> "_Origin":
        return cls(url.scheme, url.raw_host.decode(), url.port or {"http": 80, "https": 443}[url.scheme])


class _Connection(httpcore.NetworkStream):
    """HTTP/1.1 on one socket. It holds a request back until the reply is wanted, so that all of it leaves together."""

    def __init__(self, sock: sockets.TimedSocket, origin: _Origin, proxy: Proxy | None) -> None:
        self.sock, self.origin, self.proxy = sock, origin, proxy
        self.stage, self.idle_since = CONNECTING, 0.0
        self._unsent: list[bytes] = []
        self._unread = b""
        self._http = httpcore.HTTP11Connection(self._url(b"/").origin, self)

    @property
    def is_forwarded(self) -> bool:
        """Whether a proxy reads the requests and makes them again, as it does for plain HTTP."""
        return self.proxy is not None and self.origin.scheme == "http"

    def request(self, method: str, target: bytes, headers: list[tuple[bytes, bytes]], body: bytes) -> httpcore.Response:
        self.stage = CONNECTING
        response = self._http.handle_request(httpcore.Request(method, self._url(target), headers=headers, content=body))
        self.stage = "reading the reply"
        return response

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent.append(buffer)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        # The last byte waits until the parser asks for it. If it never does, the server sent more than its reply.
        if self._unread:
            last, self._unread = self._unread, b""
            return last
        try:
            if self._unsent:
                self._flush()
            received = self.sock.recv(max_bytes)
        except TimeoutError:
            self.sock.discard_on_close()
            raise
        if len(received) > 1:
            received, self._unread = received[:-1], received[-1:]
        return received

    def close(self) -> None:
        self.sock.close()

    def can_be_kept(self) -> bool:
        # Surplus bytes would pass for the next reply. Some proxies hang up after each reply without saying so.
        return self._http.is_idle() and not self._unread and not self.is_forwarded

    def is_fresh(self, max_idle: float) -> bool:
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)  # an idle connection is readable once the server has closed it
        return time.monotonic() - self.idle_since < max_idle and not poll.poll(0)

    def _url(self, target: bytes) -> httpcore.URL:
        scheme, host, port = self.origin
        return httpcore.URL(scheme=scheme.encode(), host=host.encode(), port=port, target=target)

    def _flush(self) -> None:
        request, self._unsent = b"".join(self._unsent), []
        sockets.time_left(self.sock.deadline)
        self.stage = "sending the request"
        with suppress(ConnectionError):  # a server may refuse a large request early, and still say why
            self.sock.sendall(request)
            self.stage = "waiting for the reply"


class _Body(httpx.SyncByteStream):
    """Closing it gives the connection back, if the whole reply was read."""

    def __init__(self, response: httpcore.Response, connection: _Connection, idle: deque[_Connection]) -> None:
        self._response, self._connection, self._idle = response, connection, idle

    def __iter__(self) -> Iterator[bytes]:
        if self._response.status == httpx.codes.SWITCHING_PROTOCOLS:
            return
        try:
            yield from self._response.iter_stream()
        except _FAILURES as error:
            raise BrokeOff(error, self._connection.stage) from error

    def close(self) -> None:
        self._response.close()
        if self._connection.can_be_kept():
            self._connection.idle_since = time.monotonic()
            self._idle.append(self._connection)
        else:
            self._connection.close()


class Transport(httpx.BaseTransport):
    """Any number of threads may use it; each exchange has a connection to itself."""

    def __init__(self, ca_file: Path | None = None, proxy: Proxy | None = None) -> None:
        """Without a `proxy`, the environment says which to use."""
        self._ca_file, self._proxy = ca_file, proxy
        self._idle: defaultdict[_Origin, deque[_Connection]] = defaultdict(deque)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        origin, deadline = _Origin.of(request.url), request.extensions["deadline"]
        target, headers = request.extensions.get("target") or request.url.raw_path, request.headers.raw
        max_idle = request.extensions.get("max_idle", 0)
        connection = self._reusable(origin, max_idle) or self._connect(origin, deadline)
        connection.sock.deadline = deadline
        if connection.proxy and connection.is_forwarded:
            target = b"http://" + request.url.netloc + target
            headers += httpx.Headers(connection.proxy.headers).raw
        try:
            response = connection.request(request.method, target, headers, request.read())
        except _FAILURES as error:
            connection.close()
            if connection.stage == CONNECTING:
                raise NotSent(error, connection.proxy) from error
            raise BrokeOff(error, connection.stage) from error
        return httpx.Response(
            response.status,
            headers=response.headers,
            stream=_Body(response, connection, self._idle[origin]),
            extensions={"reason_phrase": response.extensions["reason_phrase"]},
        )

    def probe(self, url: httpx.URL, deadline: float) -> Proxy | None:
        """Connect as a request would, and hang up. Returns the proxy, if there is one. Raises `NotSent`."""
        with closing(self._connect(_Origin.of(url), deadline)) as connection:
            return connection.proxy

    def close(self) -> None:
        for idle in list(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop().close()

    def _reusable(self, origin: _Origin, max_idle: float) -> _Connection | None:
        while True:
            try:
                connection = self._idle[origin].pop()
            except IndexError:
                return None
            if connection.is_fresh(max_idle):
                return connection
            connection.close()

    def _connect(self, origin: _Origin, deadline: float) -> _Connection:
        try:
            proxy = self._proxy or proxies.from_environment(*origin)
        except proxies.Unusable as error:
            raise NotSent(error) from None
        try:
            first_hop = proxy or origin
            sock = sockets.connect(first_hop.host, first_hop.port, deadline)
            if origin.scheme == "https":
                with sock:  # wrapping takes the descriptor over, so this closes it only on failure
                    if proxy:
                        _open_tunnel(sock, origin, proxy)
                    context = sockets.tls_context("http", self._ca_file)
                    sock = cast(sockets.TimedSocket, context.wrap_socket(sock, server_hostname=origin.host))
            return _Connection(sock, origin, proxy)
        except _FAILURES as error:
            raise NotSent(error, proxy) from error


def _open_tunnel(sock: sockets.TimedSocket, origin: _Origin, proxy: Proxy) -> None:
    target = proxies.authority(origin.host, origin.port)
    headers = httpx.Headers({"Host": target, "User-Agent": "Sendoff", **proxy.headers})
    response = _Connection(sock, origin, proxy).request("CONNECT", target.encode(), headers.raw, b"")
    if not httpx.codes.is_success(response.status):
        raise TunnelRefused(response.status, response.extensions["reason_phrase"].decode("latin-1"))
