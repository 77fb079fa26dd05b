"""The httpx transport that carries every outbound HTTP request.

httpx's own transport limits each read but not the whole exchange, cannot interrupt a slow resolver, and does not
always know whether a request left. This one raises `NotSent` only when no byte of it did, and otherwise
`BrokeOff`. It never repeats a request.

A request's extensions:
- `deadline`, on `time.monotonic()`, by which everything must have ended;
- `max_idle`, optional: the seconds for which a connection may have been idle and still be used;
- `target`, optional: as in httpx, the exact path and query, which a URL would normalise.
"""

import base64
import os
import re
import select
import socket
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import h11
import httpx
from pydantic import AfterValidator, SecretStr

from adapters.fields import Credential
from adapters.network import sockets

NOT_A_PROXY = (
    "must be an http:// URL with no path, such as http://proxy.example.com:3128; "
    "percent-encode any punctuation in a user name or password"
)
CONNECTING = "connecting"
DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_HEAD = 100 * 1024
_FAILURES = (OSError, h11.ProtocolError)


class Unusable(ValueError):
    """It never quotes the URL, which may hold a password."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    headers: dict[str, str] = field(repr=False)  # its credentials

    def __str__(self) -> str:
        return authority(self.host, self.port)


def authority(host: str, port: int) -> str:
    if ":" in host:
        return f"[{host}]:{port}"
    return f"{host}:{port}"


def parse(url: str) -> Proxy:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise Unusable(NOT_A_PROXY) from None
    has_more = parts.path not in ("", "/") or re.search(r"[\s\\?#]", url)
    if parts.scheme != "http" or not parts.hostname or port == 0 or has_more:
        raise Unusable(NOT_A_PROXY)
    headers = {}
    if parts.username or parts.password:
        credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return Proxy(parts.hostname, port or 80, headers)


def _usable(url: SecretStr) -> SecretStr:
    parse(url.get_secret_value())
    return url


ProxyUrl = Annotated[Credential, AfterValidator(_usable)]


def from_environment(scheme: str, host: str, port: int) -> Proxy | None:
    """The proxy for an `http` or `https` address. Raises `Unusable`."""
    url = _url_for(scheme)
    if not url or _is_loopback(host):
        return None
    if any(_covers(entry, host, port) for entry in re.findall(r"[^,\s]+", _variable("no_proxy"))):
        return None
    try:
        return parse(url)
    except Unusable as error:
        raise Unusable(f"{scheme.upper()}_PROXY {error}") from None


def secrets_in_environment() -> list[str]:
    return [url for url in (_url_for("http"), _url_for("https")) if "@" in url]


def _variable(name: str) -> str:
    """As in curl, the lower-case variable wins."""
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _url_for(scheme: str) -> str:
    url = _variable(f"{scheme}_proxy")
    if url and "://" not in url:
        return f"http://{url}"
    return url


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # short forms, such as 127.1
    return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    if address is None:
        return _is_within(host, "localhost")
    return address.is_loopback or address.is_unspecified


def _is_within(host: str, domain: str) -> bool:
    return f".{host.lower().rstrip('.')}".endswith(f".{domain.lower().strip('.')}")


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY does: `*`, a domain, an address or a network, perhaps with a port."""
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", entry)
    if with_port:
        return with_port[2] == str(port) and _covers(with_port[1], host, port)
    if entry == "*":
        return True
    address = _address(host)
    if address is None:
        return _is_within(host, entry.removeprefix("*"))
    with suppress(ValueError):
        return address in ip_network(entry.strip("[]"), strict=False)
    return False


class NotSent(httpx.ConnectError):
    """`cause` is the underlying error. `proxy` is set if the way led through one."""

    def __init__(self, cause: Exception, proxy: Proxy | None = None) -> None:
        super().__init__(sockets.reason(cause))
        self.cause = cause
        self.proxy = proxy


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
        return cls(url.scheme, url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme])


class _Connection:
    """HTTP/1.1 on one socket. It uses httpx's parser directly: httpcore in between costs a fifth of a send's time."""

    def __init__(self, sock: sockets.TimedSocket, proxy: Proxy | None = None, is_forwarded: bool = False) -> None:
        self.sock = sock
        self.proxy = proxy
        self.is_forwarded = is_forwarded  # the proxy reads the requests and makes them again, as for plain HTTP
        self.stage = CONNECTING
        self.idle_since = 0.0
        self.http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD)

    def request(self, method: str, target: bytes, headers: list[tuple[bytes, bytes]], body: bytes) -> h11.Response:
        """Send it in one piece, and read the head of the reply."""
        self.stage = CONNECTING
        head = h11.Request(method=method, target=target, headers=headers)
        request = self.http.send(head) + self.http.send(h11.Data(body)) + self.http.send(h11.EndOfMessage())
        sockets.time_left(self.sock.deadline)
        self.stage = "sending the request"
        with suppress(ConnectionError):  # a server may refuse a large request early, and still say why
            self.sock.sendall(request)
            self.stage = "waiting for the reply"
        event = self.next_event()
        while not isinstance(event, h11.Response):  # such as 100 Continue
            if event is h11.PAUSED:
                raise ConnectionError("the server switched to another protocol")
            event = self.next_event()
        self.stage = "reading the reply"
        return event

    def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            try:
                received = self.sock.recv(65536)
            except TimeoutError:
                self.sock.discard_on_close()
                raise
            if not received and self.http.their_state is h11.SEND_RESPONSE:
                raise ConnectionError("Server disconnected without sending a response")
            self.http.receive_data(received)
        return event

    def can_be_kept(self) -> bool:
        # Surplus bytes would pass for the next reply. Some proxies hang up after each reply without saying so.
        is_done = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        return is_done and not self.http.trailing_data[0] and not self.is_forwarded

    def is_fresh(self, max_idle: float) -> bool:
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)  # an idle connection is readable once the server has closed it
        return time.monotonic() - self.idle_since < max_idle and not poll.poll(0)


class _Body(httpx.SyncByteStream):
    """Closing it gives the connection back, if the whole reply was read."""

    def __init__(self, connection: _Connection, idle: deque[_Connection]) -> None:
        self._connection = connection
        self._idle = idle

    def __iter__(self) -> Iterator[bytes]:
        try:
            while isinstance(event := self._connection.next_event(), h11.Data):
                yield bytes(event.data)
        except _FAILURES as error:
            raise BrokeOff(error, self._connection.stage) from error

    def close(self) -> None:
        if self._connection.can_be_kept():
            self._connection.http.start_next_cycle()
            self._connection.idle_since = time.monotonic()
            self._idle.append(self._connection)
        else:
            self._connection.sock.close()


class Transport(httpx.BaseTransport):
    """Any number of threads may use it; each exchange has a connection to itself."""

    def __init__(self, ca_file: Path | None = None, proxy: Proxy | None = None) -> None:
        """Without a `proxy`, the environment says which to use."""
        self._ca_file = ca_file
        self._proxy = proxy
        self._idle: defaultdict[_Origin, deque[_Connection]] = defaultdict(deque)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        origin = _Origin.of(request.url)
        options = request.extensions
        target = options.get("target") or request.url.raw_path
        headers = request.headers.raw
        connection = self._reusable(origin, options.get("max_idle", 0)) or self._connect(origin, options["deadline"])
        connection.sock.deadline = options["deadline"]
        if connection.proxy and connection.is_forwarded:
            target = b"http://" + request.url.netloc + target
            headers += httpx.Headers(connection.proxy.headers).raw
        try:
            head = connection.request(request.method, target, headers, request.read())
        except _FAILURES as error:
            connection.sock.close()
            if connection.stage == CONNECTING:
                raise NotSent(error, connection.proxy) from error
            raise BrokeOff(error, connection.stage) from error
        body = _Body(connection, self._idle[origin])
        extensions = {"reason_phrase": head.reason}
        return httpx.Response(head.status_code, headers=head.headers.raw_items(), stream=body, extensions=extensions)

    def probe(self, url: httpx.URL, deadline: float) -> Proxy | None:
        """Connect as a request would, and hang up. Returns the proxy, if there is one. Raises `NotSent`."""
        connection = self._connect(_Origin.of(url), deadline)
        connection.sock.close()
        return connection.proxy

    def close(self) -> None:
        for origin in list(self._idle):
            self._reusable(origin, max_idle=0)

    def _reusable(self, origin: _Origin, max_idle: float) -> _Connection | None:
        """Closes each one that it passes over."""
        with suppress(IndexError):
            while True:
                connection = self._idle[origin].pop()
                if connection.is_fresh(max_idle):
                    return connection
                connection.sock.close()
        return None

    def _connect(self, origin: _Origin, deadline: float) -> _Connection:
        try:
            proxy = self._proxy or from_environment(*origin)
        except Unusable as error:
            raise NotSent(error) from None
        try:
            first_hop = proxy or origin
            sock = sockets.connect(first_hop.host, first_hop.port, deadline)
            if origin.scheme == "https":
                with sock:
                    if proxy:
                        _open_tunnel(sock, origin, proxy)
                    sock = sockets.start_tls(sock, origin.host, "http", self._ca_file)
            return _Connection(sock, proxy, is_forwarded=proxy is not None and origin.scheme == "http")
        except _FAILURES as error:
            raise NotSent(error, proxy) from error


def _open_tunnel(sock: sockets.TimedSocket, origin: _Origin, proxy: Proxy) -> None:
    target = authority(origin.host, origin.port)
    headers = httpx.Headers({"Host": target, "User-Agent": "Sendoff", **proxy.headers})
    head = _Connection(sock).request("CONNECT", target.encode(), headers.raw, b"")
    if not httpx.codes.is_success(head.status_code):
        raise TunnelRefused(head.status_code, head.reason.decode("latin-1"))
