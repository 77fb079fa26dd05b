"""One HTTP exchange under a total deadline, and what its result means for a write or a read.

This drives httpcore, the transport under httpx, because only there can a caller supply the socket. That gives
the deadline, and tells for certain whether any byte of a request left. Redirects are never followed.
"""

import re
import select
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

import httpcore
from pydantic import AfterValidator, SecretStr

from adapters import intake, sockets
from adapters.base import TEN_YEARS, Settings, Site
from adapters.masking import excerpt
from adapters.outcome import Outcome, Verdict
from adapters.proxies import ProxyUrl

MAX_REPLY = 64 * 1024
MAX_READ = 5 * 1024 * 1024
MAX_IDLE = 1.0  # a server closing an idle connection looks like one that crashed after acting

_FAILURES = (OSError, httpcore.ProtocolError)


def escaped(path: str) -> str:
    """A path as it goes on the wire. Escapes that are already there stay."""
    return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", path), safe="/%:@!$&'()*+,;=")


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s\\]", url):
        raise ValueError("must be an http:// or https:// URL")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or password; put credentials in headers")
    if "?" in url or "#" in url:
        raise ValueError("must not hold a query or a fragment")
    _ascii_host(parts.hostname)
    return url


def _ascii_host(host: str) -> str:
    if host.isascii():
        return host
    import idna

    return idna.encode(host, uts46=True).decode()


BaseUrl = Annotated[str, AfterValidator(_base_url)]


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Mapping[str, str]  # with lower-case names
    body: bytes
    cut: bool  # the body went past the limit

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The body as a JSON object, or nothing."""
        with suppress(intake.Invalid):
            if self.body.lstrip().startswith(b"{") and isinstance(value := intake.read_json(self.body), dict):
                return value
        return {}

    @property
    def text(self) -> str:
        charset = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", ""), re.IGNORECASE)
        with suppress(LookupError, UnicodeError):
            return self.body.decode(charset[1] if charset else "utf-8", "replace")
        return self.body.decode(errors="replace")

    @property
    def status_line(self) -> str:
        return excerpt(f"{self.status} {self.reason}", 100)

    @property
    def complaint(self) -> str:
        """The message of an error, where most APIs put it."""
        error = self.fields.get("error")
        fields = error if isinstance(error, dict) else self.fields
        said = fields.get("message") or fields.get("detail") or error
        return " ".join(excerpt(said, 300).split()).rstrip(".") if isinstance(said, str) else ""

    @property
    def status_and_complaint(self) -> str:
        return f"{self.status_line} ({why})" if (why := self.complaint) else self.status_line

    @property
    def retry_after(self) -> float | None:
        wait = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wait):
            return min(float(wait), TEN_YEARS)
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(wait)
            return min(max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()), TEN_YEARS)
        return None

    def id(self, field: str = "id") -> str:
        value = self.fields.get(field)
        return excerpt(str(value), 200) if isinstance(value, str | int) else ""

    def outcome(self, verdict: Verdict, detail: str, *, id_field: str = "id", value: Any = None) -> Outcome:
        said = excerpt(f"HTTP {self.status} {self.reason}\n{self.text}")
        remote_id = self.id(id_field) if verdict is Verdict.DONE else ""
        return Outcome(verdict, detail, "reply received", said, remote_id, self.retry_after, value)


class NoReply(Exception):
    """`outcome` is what this means for a write: `UNKNOWN` if any of the request left."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.detail)
        self.outcome = outcome

    @property
    def for_a_read(self) -> Outcome:
        lost = self.outcome
        return replace(lost, verdict=Verdict.UNREACHABLE) if lost.verdict is Verdict.UNKNOWN else lost


class _Line(httpcore.NetworkStream):
    """One connection. It holds a request back until the reply is wanted, so that all of it leaves together."""

    def __init__(self, sock: sockets.TimedSocket, origin: httpcore.Origin) -> None:
        self.sock, self.stage, self.idle_since = sock, "connecting", 0.0
        self.unsent: list[bytes] = []
        self.http = httpcore.HTTP11Connection(origin, self)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self.unsent.append(buffer)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            if self.unsent:
                self._flush()
            return self.sock.recv(max_bytes)
        except TimeoutError:
            self.sock.discard_on_close()
            raise

    def _flush(self) -> None:
        request, self.unsent = b"".join(self.unsent), []
        sockets.time_left(self.sock.deadline)
        self.stage = "sending the request"
        with suppress(ConnectionError):  # a server may refuse a large request early, and still say why
            self.sock.sendall(request)
            self.stage = "waiting for the reply"

    def close(self) -> None:
        self.sock.close()

    def is_fresh(self) -> bool:
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)  # an idle connection is readable once the server has closed it
        surplus, _ = self.http._h11_state.trailing_data  # it would pass for the next reply, with no request sent
        return time.monotonic() - self.idle_since < MAX_IDLE and not surplus and not poll.poll(0)


class Remote:
    """The server of one URL. Any number of threads may call it; each exchange has a connection to itself."""

    def __init__(self, url: str, ca_file: Path | None = None, proxy: SecretStr | None = None) -> None:
        self.proxy = proxy
        parts = urlsplit(url)
        self.host, self.ca_file = _ascii_host(parts.hostname or ""), ca_file
        self.secure = parts.scheme == "https"
        self.port = parts.port or (443 if self.secure else 80)
        self.path = escaped(parts.path)
        self._origin = httpcore.Origin(parts.scheme.encode(), self.host.encode(), self.port)
        authority = (f"[{self.host}]" if ":" in self.host else self.host) + (f":{parts.port}" if parts.port else "")
        self._headers = {"Host": authority, "User-Agent": "Sendoff", "Accept": "*/*", "Accept-Encoding": "identity"}
        self._idle: deque[_Line] = deque()

    def exchange(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        deadline: float,
        limit: int = MAX_REPLY,
    ) -> Reply:
        """Make one request. `target` is an escaped path and query, appended to the URL's path. Raises `NoReply`."""
        request = self._request(method, target, headers, body)
        try:
            line = self._reusable() or self._connect(deadline)
        except OSError as error:
            raise NoReply(sockets.not_reached(self.host, error)) from None
        line.sock.deadline, line.stage, status = deadline, "connecting", ""
        try:
            response = line.http.handle_request(request)
            line.stage, status = "reading the reply", f"HTTP {response.status}"
            reply = _read(response, limit)
        except _FAILURES as error:
            line.close()
            if line.stage == "connecting":
                raise NoReply(sockets.not_reached(self.host, error)) from None
            detail = f"The exchange with {self.host} broke off while {line.stage}: {sockets.reason(error)}."
            raise NoReply(Outcome(Verdict.UNKNOWN, excerpt(detail), line.stage, status)) from None
        if line.http.is_idle():
            line.idle_since = time.monotonic()
            self._idle.append(line)
        return reply

    def write(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        deadline: float,
        not_applied: Collection[int] = (429,),
        *,
        refusal: Callable[[Reply], Verdict | None] = lambda reply: None,
        id_field: str = "id",
    ) -> Outcome:
        """A request with an effect. `refusal` may name the kind of a final 4xx, from a provider's error code."""
        try:
            reply = self.exchange(method, target, headers, body, deadline)
        except NoReply as failure:
            return failure.outcome
        if (verdict := write_verdict(reply.status, not_applied)) is Verdict.INVALID:
            verdict = refusal(reply) or verdict
        return reply.outcome(verdict, self._answered(reply, verdict), id_field=id_field)

    def read(self, target: str, headers: Mapping[str, str], deadline: float) -> Outcome:
        """A GET, which can always be repeated, so is never `UNKNOWN`. `value` is decoded JSON, or text."""
        try:
            reply = self.exchange("GET", target, headers, b"", deadline, MAX_READ)
        except NoReply as failure:
            return failure.for_a_read
        if (verdict := read_verdict(reply.status)) is not Verdict.DONE:
            return reply.outcome(verdict, self._answered(reply, verdict))
        if reply.cut:
            return reply.outcome(Verdict.INVALID, f"The reply is larger than {MAX_READ >> 20} MB; ask for less.")
        try:
            return reply.outcome(verdict, self._answered(reply, verdict), value=_decoded(reply))
        except intake.Invalid as error:
            return reply.outcome(Verdict.INVALID, f"{self.host} sent a reply that cannot be used: {error}")

    def probe(self, deadline: float) -> Outcome:
        """Connect, and check the certificate, without making a request."""
        try:
            self._connect(deadline).close()
        except OSError as error:
            return sockets.not_reached(self.host, error)
        return Outcome(Verdict.DONE, f"Connected to {self.host}:{self.port}; credentials were not tried.")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _answered(self, reply: Reply, verdict: Verdict) -> str:
        said = reply.status_line if verdict is Verdict.DONE else reply.status_and_complaint
        return f"{self.host} answered {said}{_MEANINGS.get(verdict, '')}."

    def _request(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> httpcore.Request:
        lines = {
            name.lower(): (name.encode(), value.encode()) for name, value in (self._headers | dict(headers)).items()
        }
        if body or method in ("POST", "PUT", "PATCH"):
            lines["content-length"] = b"Content-Length", b"%d" % len(body)
        path = self.path.rstrip("/") + target if target.startswith("/") else (self.path or "/") + target
        url = httpcore.URL(scheme=self._origin.scheme, host=self._origin.host, port=self.port, target=path.encode())
        return httpcore.Request(method, url, headers=list(lines.values()), content=body)

    def _reusable(self) -> _Line | None:
        with suppress(IndexError):
            while not (line := self._idle.pop()).is_fresh():
                line.close()
            return line
        return None

    def _connect(self, deadline: float) -> _Line:
        sock: Any = sockets.connect(self.host, self.port, deadline)
        if self.secure:
            with sock:  # wrapping takes the descriptor over, so this closes it only on failure
                sock = sockets.tls_context("http", self.ca_file).wrap_socket(sock, server_hostname=self.host)
        return _Line(sock, self._origin)


class RemoteSettings(Settings):
    """The settings of a channel that talks HTTP. They say how to get there, so are no part of the destination."""

    proxy: ProxyUrl | None = None  # used whatever the host, in place of the environment's
    ca_file: str = ""  # the only authorities to trust

    def remote(self, url: str, site: Site) -> Remote:
        ca_file = None
        if self.ca_file:
            ca_file = site.home / self.ca_file
        return Remote(url, ca_file, self.proxy)


def _read(response: httpcore.Response, limit: int) -> Reply:
    chunks, size = [], 0
    try:
        for chunk in response.iter_stream() if response.status != 101 else ():
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                break
    finally:
        response.close()
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}
    reason = response.extensions["reason_phrase"].decode("latin-1")
    return Reply(response.status, reason, headers, b"".join(chunks)[:limit], size > limit)


def _decoded(reply: Reply) -> Any:
    if reply.headers.get("content-encoding", "identity").lower() != "identity":
        raise intake.Invalid([intake.fault(("reply",), "is compressed, though that was not asked for")])
    is_json = reply.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json"))
    value = intake.read_json(reply.body, ("reply",)) if is_json and reply.body else reply.text
    if found := next(intake.unfit(value, ("reply",)), None):
        raise intake.Invalid([found])
    return value


_MEANINGS = {
    Verdict.UNKNOWN: ", which does not say whether the request took effect",
    Verdict.DENIED: "; check the channel's address, credentials and permissions",
    Verdict.RATE_LIMITED: ", a rate limit",
}
_REFUSALS = {401: Verdict.DENIED, 403: Verdict.DENIED, 407: Verdict.DENIED, 451: Verdict.BLOCKED}


def write_verdict(status: int, not_applied: Collection[int] = (429,)) -> Verdict:
    if 200 <= status < 300:
        return Verdict.DONE
    if status in not_applied:
        return Verdict.RATE_LIMITED if status == 429 else Verdict.UNREACHABLE
    # A proxy can answer 502 to 504 after forwarding, a redirect can follow a write, 409 can mean "in progress",
    # and 499 is a call that was cancelled on its way.
    if not 400 <= status < 500 or status in (408, 409, 429, 499):
        return Verdict.UNKNOWN
    return _REFUSALS.get(status, Verdict.INVALID)


def read_verdict(status: int) -> Verdict:
    if 300 <= status < 400:
        return Verdict.INVALID
    verdict = write_verdict(status)
    return Verdict.UNREACHABLE if verdict is Verdict.UNKNOWN else verdict
