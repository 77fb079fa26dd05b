"""One HTTP exchange under a total deadline, and what its result means for a write or a read.

Requests go straight to our httpx transport. An `httpx.Client` around it would keep cookies between sends, log each
URL, and raise on a `Location` that it cannot parse. Redirects are never followed.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Protocol
from urllib.parse import quote, urlsplit

import httpx
import idna
from pydantic import AfterValidator, Field, SecretStr

from adapters.base import Settings, Site
from adapters.http_reply import MAX_REPLY, Reply, read_reply
from adapters.network import replies, sockets, transport
from adapters.outcome import Outcome, OutcomeError, Verdict
from content import intake
from content.masking import excerpt, mask_tokens

MAX_READ = 5 * 1024 * 1024
MAX_IDLE = 1.0  # a server closing an idle connection looks like one that crashed after acting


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
    return idna.encode(host, uts46=True).decode()


BaseUrl = Annotated[str, AfterValidator(_base_url)]


class NoReply(OutcomeError):
    """`outcome` is what this means for a write: `UNKNOWN` if any of the request left."""

    @property
    def for_a_read(self) -> Outcome:
        if self.outcome.verdict is Verdict.UNKNOWN:
            return replace(self.outcome, verdict=Verdict.UNREACHABLE)
        return self.outcome


class Bearer(Protocol):
    """Gives access tokens, as `adapters.oauth.Tokens` does."""

    def get(self, deadline: float) -> str: ...

    def refused(self, token: str) -> None: ...


class Remote:
    """The server of one URL. Any number of threads may call it; each exchange has a connection to itself."""

    def __init__(
        self, url: str, ca_file: Path | None = None, proxy: SecretStr | None = None, tokens: Bearer | None = None
    ) -> None:
        """Without a `proxy`, the environment says which to use. With `tokens`, each request carries one."""
        self.tokens = tokens
        parts = urlsplit(url)
        self.host = _ascii_host(parts.hostname or "")
        self.secure = parts.scheme == "https"
        self.port = parts.port or transport.DEFAULT_PORTS.get(parts.scheme, 80)
        self.path = escaped(parts.path)
        self._scheme = parts.scheme
        authority = transport.authority(self.host, self.port)
        if not parts.port:
            authority = authority.rpartition(":")[0]
        self._headers = {"Host": authority, "User-Agent": "Sendoff", "Accept": "*/*", "Accept-Encoding": "identity"}
        own_proxy = transport.parse_proxy(proxy.get_secret_value()) if proxy else None
        self._transport = transport.Transport(ca_file, own_proxy)

    @contextmanager
    def stream(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, deadline: float
    ) -> Iterator[httpx.Response]:
        """Like `exchange`, but the caller reads the body with `iter_raw`, as far as it needs. Raises `NoReply`."""
        status = ""
        try:
            with closing(self._respond(method, target, headers, body, deadline)) as response:
                status = f"HTTP {response.status_code}"
                yield response
        except transport.NotSent as error:
            raise NoReply(self._not_sent(error)) from None
        except transport.BrokeOff as error:
            detail = f"The exchange with {self.host} broke off while {error.stage}: {error}."
            raise NoReply(Outcome(Verdict.UNKNOWN, excerpt(detail), error.stage, status)) from None

    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, deadline: float, limit: int = MAX_REPLY
    ) -> Reply:
        """Make one request. `target` is an escaped path and query, appended to the URL's path. Raises `NoReply`."""
        with self.stream(method, target, headers, body, deadline) as response:
            return self.read_reply(response, limit)

    def read_reply(self, response: httpx.Response, limit: int) -> Reply:
        reply = read_reply(response, limit)
        if self.tokens:
            return replace(reply, body=mask_tokens(reply.body))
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
        succeeded: Callable[[Reply], bool] | None = None,
        id_field: str = "id",
    ) -> Outcome:
        """A request with an effect. `value` is the JSON reply of a success.

        A 2xx is a success unless it plainly reports failure; `succeeded` replaces that test. `refusal` may name the
        kind of a refusal, or of a failed 2xx, from a provider's error code. Naming one promises that it had no effect.
        """
        try:
            reply = self.exchange(method, target, headers, body, deadline, MAX_READ)  # errors may come last
        except NoReply as failure:
            return failure.outcome
        verdict = write_verdict(reply.status, not_applied)
        if verdict is Verdict.DONE:
            if succeeded:
                is_success = succeeded(reply)
            else:
                is_success = not replies.reports_failure(reply.text, body, created=reply.status == 201)
            if is_success:
                return reply.outcome(verdict, self.describe(reply, verdict), id_field=id_field, value=reply.result)
            verdict = refusal(reply) or Verdict.UNKNOWN
        elif verdict is not Verdict.UNKNOWN:
            verdict = refusal(reply) or verdict
        return reply.outcome(verdict, self.describe(reply, verdict))

    def read(self, target: str, headers: Mapping[str, str], deadline: float) -> Outcome:
        """A GET, which can always be repeated, so is never `UNKNOWN`. `value` is decoded JSON, or text."""
        try:
            reply = self.exchange("GET", target, headers, b"", deadline, MAX_READ)
        except NoReply as failure:
            return failure.for_a_read
        verdict = read_verdict(reply.status)
        if verdict is not Verdict.DONE:
            return reply.outcome(verdict, self.describe(reply, verdict))
        if reply.cut:
            return reply.outcome(Verdict.INVALID, f"The reply is larger than {MAX_READ >> 20} MB; ask for less.")
        try:
            return reply.outcome(verdict, self.describe(reply, verdict), value=_decoded(reply))
        except intake.Invalid as error:
            return reply.outcome(Verdict.INVALID, f"{self.host} sent a reply that cannot be used: {error}")

    def probe(self, deadline: float) -> Outcome:
        """Connect, and check the certificate, without making a request."""
        try:
            if self.tokens:
                self.tokens.get(deadline)
            proxy = self._transport.probe(self._origin, deadline)
        except OutcomeError as failure:
            return failure.outcome
        except transport.NotSent as error:
            return self._not_sent(error)
        server = f"{self.host}:{self.port}"
        if self.tokens:
            return Outcome(Verdict.DONE, f"Got an OAuth token; it was not tried at {server}.")
        if proxy and not self.secure:
            return Outcome(Verdict.DONE, f"Connected to the proxy {proxy}; {server} and credentials were not tried.")
        if proxy:
            server += f" through the proxy {proxy}"
        return Outcome(Verdict.DONE, f"Connected to {server}; credentials were not tried.")

    def close(self) -> None:
        self._transport.close()

    def describe(self, reply: Reply, verdict: Verdict) -> str:
        if verdict is Verdict.DONE:
            return f"{self.host} answered {reply.status_line}."
        said = reply.status_and_complaint
        if 200 <= reply.status < 300:
            said += " without reporting success"
        return f"{self.host} answered {said}{_MEANINGS.get(verdict, '')}."

    def _respond(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, deadline: float
    ) -> httpx.Response:
        if not self.tokens:
            return self._transport.handle_request(self._request(method, target, headers, body, deadline))
        # A token can be revoked before it expires. A 401 had no effect, so a new token gets one try.
        for is_last in (False, True):
            try:
                token = self.tokens.get(deadline)
            except OutcomeError as failure:
                raise NoReply(failure.outcome) from None
            signed = {**headers, "Authorization": f"Bearer {token}"}
            response = self._transport.handle_request(self._request(method, target, signed, body, deadline))
            if response.status_code != 401 or is_last:
                break
            response.close()
            self.tokens.refused(token)
        return response

    def _not_sent(self, error: transport.NotSent) -> Outcome:
        server = self.host
        if error.proxy:
            server += f" through the proxy {error.proxy}"
        cause = error.cause
        outcome = sockets.not_reached(server, cause)
        is_forbidden = isinstance(cause, transport.TunnelRefused) and not read_verdict(cause.status).retryable
        if is_forbidden or isinstance(cause, transport.UnusableProxy | httpx.InvalidURL):
            outcome = replace(outcome, verdict=Verdict.DENIED)
        return replace(outcome, detail=excerpt(outcome.detail))

    @cached_property
    def _origin(self) -> httpx.URL:
        try:
            return httpx.URL(scheme=self._scheme, host=self.host, port=self.port)
        except httpx.InvalidURL as error:
            raise transport.NotSent(error) from None

    def _request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, deadline: float
    ) -> httpx.Request:
        given = {**self._headers, **headers}
        lines = {name.lower(): (name.encode(), value.encode()) for name, value in given.items()}
        if body or method in ("POST", "PUT", "PATCH"):
            lines["content-length"] = b"Content-Length", b"%d" % len(body)
        path = self.path.rstrip("/") + target if target.startswith("/") else (self.path or "/") + target
        return httpx.Request(
            method,
            self._origin,
            headers=list(lines.values()),
            stream=httpx.ByteStream(body),  # with `content`, httpx would add headers of its own
            extensions={"target": path.encode(), "deadline": deadline, "max_idle": MAX_IDLE},
        )


class RemoteSettings(Settings):
    """The settings of a channel that talks HTTP. They say how to get there, so are no part of the destination."""

    proxy: transport.ProxyUrl | None = Field(
        None, description="Such as http://proxy.example.com:3128. It is used whatever the host."
    )
    ca_file: str = Field("", description="A file with the only certificate authorities to trust.")

    def remote(self, url: str, site: Site, tokens: Bearer | None = None) -> Remote:
        return Remote(url, site.file(self.ca_file), self.proxy, tokens)


def fetch(method: str, url: str, headers: Mapping[str, str], body: bytes, deadline: float) -> Reply:
    """One request to a whole, escaped URL, for a library that makes its own. Raises `NoReply`."""
    parts = urlsplit(url)
    target = parts.path
    if parts.query:
        target += f"?{parts.query}"
    uncompressed = {name.lower(): value for name, value in headers.items()} | {"accept-encoding": "identity"}
    with closing(Remote(f"{parts.scheme}://{parts.netloc}")) as remote:
        return remote.exchange(method, target, uncompressed, body, deadline, MAX_READ)


def _decoded(reply: Reply) -> Any:
    if reply.headers.get("content-encoding", "identity").lower() != "identity":
        raise intake.Invalid([intake.fault(("reply",), "is compressed, though that was not asked for")])
    is_json = reply.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json"))
    value = intake.read_json(reply.body, ("reply",)) if is_json and reply.body else reply.text
    intake.check_storable(value, ("reply",))
    return value


_MEANINGS = {
    Verdict.OVER_QUOTA: ", so the account's quota is used up",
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
