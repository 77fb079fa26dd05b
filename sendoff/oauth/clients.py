"""The apps that ask to connect. Anyone may say that they are one, so nothing is stored until a person agrees.

An app that registers (RFC 7591) gets its name and addresses back, signed, as its id. Another gives the URL of a
document that holds them (a Client ID Metadata Document).
"""

import secrets
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.core import signing
from oauthlib.oauth2 import FatalClientError
from oauthlib.uri_validate import is_absolute_uri
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from adapters.http_client import BaseUrl, NoReply, Remote
from adapters.network import sockets
from content import intake
from ledger.seals import keyed_hash
from sendoff.config import config

AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]
LOOPBACK = ("127.0.0.1", "::1", "localhost")
MAX_NAME = 80
MAX_ID = 2000
MAX_BYTES = 16 * 1024  # of a request or a document
FETCH_SECONDS = 5


class BadClient(FatalClientError):
    error = "invalid_client_metadata"


class BadRedirect(FatalClientError):
    error = "invalid_redirect_uri"


class _Metadata(BaseModel):
    """Whatever else an app says of itself is ignored."""

    client_id: str | None = None
    client_name: str | None = None
    redirect_uris: list[str] = Field(min_length=1, max_length=20)
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] = []

    @property
    def name(self) -> str:
        return " ".join(intake.printable(self.client_name or "").split())[:MAX_NAME] or "An app without a name"

    @property
    def safe_redirect_uris(self) -> list[str]:
        found = [uri for uri in self.redirect_uris if _is_safe(uri)]
        if not found:
            raise BadRedirect("A redirect URI must use https, or http on localhost, and have no user or fragment.")
        return found


@dataclass(frozen=True)
class Client:
    client_id: str
    name: str = ""
    redirect_uris: tuple[str, ...] = ()
    has_secret: bool = False

    @property
    def secret(self) -> str:
        return keyed_hash("oauth client", self.client_id)

    @property
    def publisher(self) -> str | None:
        """The host that serves its document, which is all that is proven about an app."""
        if _names_a_document(self.client_id):
            return urlsplit(self.client_id).hostname
        return None

    def may_return_to(self, uri: str) -> bool:
        return _is_safe(uri) and _comparable(uri) in map(_comparable, self.redirect_uris)


def _is_safe(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
        if len(uri) > MAX_ID or not parts.hostname or parts.port == 0 or "@" in parts.netloc:
            return False
    except ValueError:
        return False
    is_protected = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)
    return is_protected and uri.isprintable() and bool(is_absolute_uri(uri))


def _comparable(uri: str) -> object:
    """A program on the person's own computer listens on whichever port is free (RFC 8252)."""
    parts = urlsplit(uri)
    if parts.scheme == "http":
        return parts.hostname, parts.path, parts.query
    return uri


def _signer() -> signing.Signer:
    return signing.Signer(salt="oauth client id", sep=".")  # a colon would end the id in Basic authentication


def _read(body: bytes) -> _Metadata:
    if len(body) > MAX_BYTES:
        raise BadClient(f"An app's description may hold at most {MAX_BYTES // 1024} KB.")
    try:
        return _Metadata.model_validate_json(body)
    except ValidationError as error:
        raise BadClient(f"The app's description cannot be used: {intake.faults_of(error)[0]}") from None


def register(body: bytes) -> dict[str, Any]:
    """The answer to a registration. Raises `FatalClientError`."""
    metadata = _read(body)
    method = metadata.token_endpoint_auth_method or AUTH_METHODS[0]
    if method not in AUTH_METHODS:
        raise BadClient(f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}.")
    has_secret = method != "none"
    uris = metadata.safe_redirect_uris
    client_id = _signer().sign_object([metadata.name, uris, has_secret, secrets.token_urlsafe(9)])
    if len(client_id) > MAX_ID:
        raise BadRedirect("The redirect URIs are too long. Together they may have about 1,000 characters.")
    answer = {
        "client_id": client_id,
        "client_id_issued_at": int(time.time()),
        "client_name": metadata.name,
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    }
    if has_secret:
        answer |= {"client_secret": Client(client_id).secret, "client_secret_expires_at": 0}
    return answer


def _names_a_document(client_id: str) -> bool:
    return client_id.startswith("https://")


def identify(client_id: str) -> Client | None:
    """Enough to authenticate an app. It fetches nothing, since anyone can ask."""
    if _names_a_document(client_id):
        return Client(client_id)
    try:
        name, uris, has_secret, _ = _signer().unsign_object(client_id)
    except signing.BadSignature:
        return None
    return Client(client_id, name, tuple(uris), has_secret)


def describe(client_id: str) -> Client:
    """For a person who is asked to connect it. Raises `FatalClientError`."""
    if _names_a_document(client_id) and config().mcp.client_documents:
        return _from_document(client_id)
    client = identify(client_id)
    if client is None or not client.redirect_uris:
        raise BadClient("This app is not registered here. Remove Sendoff from it, and add it again.")
    return client


def _from_document(url: str) -> Client:
    metadata = _read(_fetch(url))
    if metadata.client_id != url:
        raise BadClient("The app's document gives another client_id than its own address.")
    if "none" not in (metadata.token_endpoint_auth_method or "none", *metadata.token_endpoint_auth_methods_supported):
        raise BadClient("The app's document must allow the token_endpoint_auth_method none.")
    return Client(url, metadata.name, tuple(metadata.safe_redirect_uris))


def _fetch(url: str) -> bytes:
    try:
        TypeAdapter(BaseUrl).validate_python(url)
    except ValidationError as error:
        raise BadClient(f"The app's client_id cannot be used: {intake.faults_of(error)[0]}") from None
    path = urlsplit(url).path
    if len(url) > MAX_ID or path in ("", "/") or {".", ".."}.intersection(path.split("/")):
        raise BadClient(f"The app's client_id must have a path without . or .., and at most {MAX_ID:,} characters.")
    deadline = time.monotonic() + FETCH_SECONDS
    with closing(Remote(url)) as remote:
        # A name that changes its address after this check gains nothing: it would need that server's certificate.
        is_local_trial = remote.host in LOOPBACK and config().address.hostname in LOOPBACK
        if not is_local_trial and sockets.is_private(remote.host, deadline):
            raise BadClient(f"The app's document is at {remote.host}, which is not on the public internet.")
        try:
            reply = remote.exchange("GET", "", {"Accept": "application/json"}, b"", deadline, MAX_BYTES + 1)
        except NoReply as failure:
            advice = "If this server may not reach it, set client_documents = false under [mcp]."
            raise BadClient(f"The app's document was not fetched. {failure.outcome.detail} {advice}") from None
    if reply.status != 200:
        raise BadClient(f"The app's document was not fetched: {remote.host} answered {reply.status}.")
    return reply.body
