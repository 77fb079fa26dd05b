"""The httpx transport that carries every outbound HTTP request, directly or through a proxy.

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
from typing import Annotated
from urllib.parse import unquote_to_bytes, urlsplit

import h11
import httpx
from pydantic import AfterValidator, SecretStr

from adapters.fields import Credential
from adapters.network import sockets
from content import domains

NOT_A_PROXY = (
    "must be an http:// URL with no path, such as http://proxy.example.com:3128; "
    "percent-encode any punctuation in a user name or password"
)
CONNECTING = "connecting"
DEFAULT_PORTS = {"http": 80, "https": 443}
MAX_HEAD = 100 * 1024
_FAILURES = (OSError, h11.ProtocolError)


class UnusableProxy(ValueError):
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


def parse_proxy(url: str) -> Proxy:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise UnusableProxy(NOT_A_PROXY) from None
    has_more = parts.path not in ("", "/") or re.search(r"[\s\\?#]", url)
    if parts.scheme != "http" or not parts.hostname or port == 0 or has_more:
        raise UnusableProxy(NOT_A_PROXY)
    headers = {}
    if parts.username or parts.password:
        credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return Proxy(parts.hostname, port or 80, headers)


def _usable_proxy(url: SecretStr) -> SecretStr:
    parse_proxy(url.get_secret_value())
    return url


ProxyUrl = Annotated[Credential, AfterValidator(_usable_proxy)]


def proxy_from_environment(scheme: str, host: str, port: int) -> Proxy | None:
    """The proxy for an `http` or `https` address. Raises `UnusableProxy`."""
    url = _proxy_url(scheme)
    if not url or _is_loopback(host):
        return None
    if any(_no_proxy_covers(entry, host, port) for entry in re.findall(r"[^,\s]+", _variable("no_proxy"))):
        return None
    try:
        return parse_proxy(url)
    except UnusableProxy as error:
        raise UnusableProxy(f"{scheme.upper()}_PROXY {error}") from None


def proxy_secrets_in_environment() -> list[str]:
    return [url for url in (_proxy_url("http"), _proxy_url("https")) if "@" in url]


def _variable(name: str) -> str:
    """As in curl, the lower-case variable wins."""
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _proxy_url(scheme: str) -> str:
    url = _variable(f"{scheme}_proxy")
    if url and "://" not in url:
        return f"http://{url}"
    return url


def _ip_address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # short forms, such as 127.1
    return None


def _is_loopback(host: str) -> bool:
    address = _ip_address(host)
    if address is None:
        return domains.is_within(host, "localhost")
    return address.is_loopback or address.is_unspecified


def _no_proxy_covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY does: `*`, a domain, an address or a network, perhaps with a port."""
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", entry)
    if with_port:
        return with_port[2] == str(port) and _no_proxy_covers(with_port[1], host, port)
    if entry == "*":
        return True
    address = _ip_address(host)
    if address is None:
        return domains.is_within(host, entry.removeprefix("*").lstrip("."))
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


class _Connection(httpx.SyncByteStream):
    """HTTP/1.1 on one socket, and the body of its latest reply. httpcore over h11 costs a fifth of a send's time."""

    def __init__(self, sock: sockets.TimedSocket, proxy: Proxy | None = None, is_forwarded: bool = False) -> None:
        self.sock = sock
        self.proxy = proxy
        self.is_forwarded = is_forwarded  # the proxy reads the requests and makes them again, as for plain HTTP
        self.stage = CONNECTING
        self.idle_since = 0.0
        self.pool: deque[_Connection] = deque()  # where it waits between requests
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

    def __iter__(self) -> Iterator[bytes]:
        try:
            while isinstance(event := self.next_event(), h11.Data):
                yield bytes(event.data)
        except _FAILURES as error:
            raise BrokeOff(error, self.stage) from error

    def close(self) -> None:
        """Called once for each reply. If all of it was read, the connection is kept."""
        is_done = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        # Surplus bytes would pass for the next reply. Some proxies hang up after each reply without saying so.
        if is_done and not self.http.trailing_data[0] and not self.is_forwarded:
            self.http.start_next_cycle()
            self.idle_since = time.monotonic()
            self.pool.append(self)
        else:
            self.sock.close()

    def is_fresh(self, max_idle: float) -> bool:
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)  # an idle connection is readable once the server has closed it
        return time.monotonic() - self.idle_since < max_idle and not poll.poll(0)


class Transport(httpx.BaseTransport):
    """Any number of threads may use it; each exchange has a connection to itself."""

    def __init__(self, ca_file: Path | None = None, proxy: Proxy | None = None) -> None:
        """Without a `proxy`, the environment says which to use."""
        self._ca_file = ca_file
        self._proxy = proxy
        self._idle: defaultdict[object, deque[_Connection]] = defaultdict(deque)  # for each scheme and authority

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        pool = self._idle[request.url.scheme, request.url.netloc]
        options = request.extensions
        target = options.get("target") or request.url.raw_path
        headers = request.headers.raw
        connection = _reusable(pool, options.get("max_idle", 0)) or self._connect(request.url, options["deadline"])
        connection.pool = pool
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
        reason = {"reason_phrase": head.reason}
        return httpx.Response(head.status_code, headers=head.headers.raw_items(), stream=connection, extensions=reason)

    def probe(self, url: httpx.URL, deadline: float) -> Proxy | None:
        """Connect as a request would, and hang up. Returns the proxy, if there is one. Raises `NotSent`."""
        connection = self._connect(url, deadline)
        connection.sock.close()
        return connection.proxy

    def close(self) -> None:
        for pool in list(self._idle.values()):
            _reusable(pool, max_idle=0)

    def _connect(self, url: httpx.URL, deadline: float) -> _Connection:
        server = url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme]
        proxy = self._proxy
        try:
            proxy = proxy or proxy_from_environment(url.scheme, *server)
            host, port = (proxy.host, proxy.port) if proxy else server
            sock = sockets.connect(host, port, deadline)
            if url.scheme == "https":
                with sock:  # TLS takes the descriptor over, so this closes it only on failure
                    if proxy:
                        _open_tunnel(sock, authority(*server), proxy)
                    sock = sockets.start_tls(sock, server[0], "http", self._ca_file)
            return _Connection(sock, proxy, is_forwarded=proxy is not None and url.scheme == "http")
        except (*_FAILURES, UnusableProxy) as error:
            raise NotSent(error, proxy) from error


def _reusable(pool: deque[_Connection], max_idle: float) -> _Connection | None:
    """Closes each one that it passes over."""
    with suppress(IndexError):
        while True:
            connection = pool.pop()
            if connection.is_fresh(max_idle):
                return connection
            connection.sock.close()
    return None


def _open_tunnel(sock: sockets.TimedSocket, target: str, proxy: Proxy) -> None:
    headers = httpx.Headers({"Host": target, "User-Agent": "Sendoff", **proxy.headers})
    head = _Connection(sock).request("CONNECT", target.encode(), headers.raw, b"")
    if not httpx.codes.is_success(head.status_code):
        raise TunnelRefused(head.status_code, head.reason.decode("latin-1"))
