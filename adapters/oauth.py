"""Signs in with OAuth 2: the `oauth` table of a channel, and the access tokens that it yields.

oauthlib writes the requests. They travel like any other, so the proxy, the certificates and a total deadline apply.
"""

import base64
import json
import logging
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, urlencode

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from adapters import exact
from adapters.base import Section, Site
from adapters.fields import Key, Line, present, refuse
from adapters.http_client import BaseUrl, NoReply, Remote, RemoteSettings, Reply, read_verdict
from adapters.network.transport import ProxyUrl
from adapters.outcome import Outcome, OutcomeError, Verdict
from content import masking

logger = logging.getLogger(__name__)

STAGE = "signing in"
RENEWAL_SECONDS = 30.0
USUAL_LIFETIME = 3600.0  # where the provider names none
ASK_AGAIN_AFTER = 10.0  # after an early renewal failed, while the old token still serves
GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
_PASSING_ERRORS = {
    "temporarily_unavailable": Verdict.UNREACHABLE,
    "server_error": Verdict.UNREACHABLE,
    "internal_failure": Verdict.UNREACHABLE,
    "slow_down": Verdict.RATE_LIMITED,
    "rate_limit_exceeded": Verdict.RATE_LIMITED,
}
_OWN_PARAMS = {"grant_type", "client_id", "client_secret", "refresh_token", "assertion", "scope"}


def _joined(scope: Any) -> Any:
    if isinstance(scope, list) and all(isinstance(item, str) for item in scope):
        return " ".join(scope)
    return scope


class OAuth(Section):
    """The keys that are given choose the grant: a service account, a refresh token, or else client credentials."""

    token_url: BaseUrl | None = Field(None, description="Where the provider issues tokens.")
    client_id: Line = ""
    client_secret: Key | None = None
    client_auth: Literal["body", "basic"] | None = Field(
        None, description="How the client's secret travels. By default, as it is taken."
    )
    refresh_token: Key | None = Field(None, description="To act as the user who granted it.")
    service_account_file: str = Field("", description="The file with Google's JSON key.")
    service_account_key: SecretStr | None = Field(
        None, description="The whole text of Google's JSON key.", json_schema_extra={"multiline": True}
    )
    subject: Line = Field("", description="The user whom a service account acts as.")
    scope: Annotated[Line, BeforeValidator(_joined)] = Field("", description="Separated by spaces.")
    params: dict[str, Line] = Field({}, description="More fields for the request, such as audience or resource.")
    proxy: ProxyUrl | None = Field(None, description="By default, the channel's.")
    ca_file: str | None = Field(None, description="By default, the channel's. Empty for the system's authorities.")

    @property
    def is_service_account(self) -> bool:
        return bool(self.service_account_file or self.service_account_key)

    @model_validator(mode="after")
    def _one_whole_grant(self) -> Self:
        refuse((("params", name), "is set by Sendoff") for name in self.params if name in _OWN_PARAMS)
        if self.service_account_file and self.service_account_key:
            refuse([(("service_account_key",), "does not go with service_account_file")])
        if self.is_service_account:
            foreign = ("client_id", "client_secret", "client_auth", "refresh_token")
            refuse(((key,), "does not go with a service account") for key in foreign if getattr(self, key))
            return self
        needed = ["token_url", "client_id"]
        if not self.refresh_token:  # a public client has a refresh token and no secret
            needed.append("client_secret")
        refuse(((key,), "is required") for key in needed if not getattr(self, key))
        if self.subject:
            refuse([(("subject",), "applies only to a service account")])
        return self

    def with_defaults(self, **defaults: Any) -> Self:
        """With an adapter's values for the keys that were left out."""
        missing = {key: value for key, value in defaults.items() if not getattr(self, key)}
        if self.ca_file == "":
            missing.pop("ca_file", None)
        return self.model_copy(update=missing)


@dataclass(frozen=True)
class _Grant:
    """What a provider issued. The times are the wall clock's, since machines share them."""

    access_token: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    purpose: str = ""  # the scope and parameters that were asked for
    issued_at: float = 0.0
    lifetime: float = 0.0

    @property
    def is_due(self) -> bool:
        return time.time() >= self.issued_at + self.lifetime - min(300, self.lifetime / 2)

    @property
    def is_usable(self) -> bool:
        """It will still be valid when it arrives."""
        return time.time() < self.issued_at + self.lifetime - min(60, self.lifetime / 3)


class Tokens:
    """The access tokens of one `oauth` table, for any number of threads. Creating it touches no network.

    A renewal runs on a thread of its own. All callers share its result, and none of their deadlines can cut it off
    between the provider's rotating a refresh token and our storing the new one.
    """

    def __init__(self, settings: OAuth, site: Site) -> None:
        self.settings = settings
        self._site = site
        self._purpose = exact.canonical([settings.scope, settings.params])
        self._client_auth = settings.client_auth
        self._lock = threading.Lock()
        self._grant = _Grant()
        self._refused = ""
        self._renewal: Future[_Grant] | None = None
        self._failed_at = -math.inf

    def get(self, deadline: float) -> str:
        """A valid token. Raises `OutcomeError`, whose verdict is `DENIED` or a reason to wait, and never `UNKNOWN`."""
        with self._lock:
            if self._grant.is_usable:
                if self._grant.is_due and time.monotonic() - self._failed_at >= ASK_AGAIN_AFTER:
                    self._start_renewal()
                return self._grant.access_token
            renewal = self._start_renewal()
        try:
            # Half of the time is kept for the call itself: one that is cut off ends in doubt.
            return renewal.result((deadline - time.monotonic()) / 2).access_token
        except TimeoutError:
            raise _failure(Verdict.UNREACHABLE, "The OAuth provider gave no token in time.") from None

    def refused(self, token: str) -> None:
        """A server did not take this token, so `get` must fetch another."""
        with self._lock:
            if token == self._grant.access_token:
                self._grant, self._refused = _Grant(), token

    def identity(self) -> list[Any]:
        """Who signs in. It stays the same when tokens are renewed, or a secret is replaced. Not fit to show."""
        settings = self.settings
        client = settings.client_id
        if settings.is_service_account:
            with suppress(OutcomeError):
                client = self._service_account["client_email"]
        return [settings.token_url, client, settings.subject, _revealed(settings.refresh_token), self._purpose]

    def _start_renewal(self) -> Future[_Grant]:
        if self._renewal is None:
            renewal: Future[_Grant] = Future()
            # A process that is stopping waits for a refresh token to be stored.
            is_dispensable = not self.settings.refresh_token
            threading.Thread(target=self._renew, args=(renewal,), name="oauth", daemon=is_dispensable).start()
            self._renewal = renewal
        return self._renewal

    def _renew(self, renewal: Future[_Grant]) -> None:
        try:
            grant = self._refreshed() if self.settings.refresh_token else self._request()
        except Exception as error:
            if not isinstance(error, OutcomeError):
                logger.exception("%s: the OAuth token could not be renewed", self._site.channel)
                error = _failure(Verdict.UNREACHABLE, "The OAuth token could not be renewed; see Sendoff's log.")
            with self._lock:
                self._renewal, self._failed_at = None, time.monotonic()
            renewal.set_exception(error)
        else:
            with self._lock:
                self._renewal, self._grant = None, grant
            renewal.set_result(grant)

    def _refreshed(self) -> _Grant:
        """One process at a time spends the refresh token. The others take the access token that it got."""
        settings = self.settings
        first = _revealed(settings.refresh_token)

        def renew(stored: str) -> str:
            grant = _Grant(refresh_token=first)
            if stored:
                grant = self._masked(_Grant(**json.loads(stored)))
            if grant.purpose == self._purpose and not grant.is_due and grant.access_token != self._refused:
                return stored
            return json.dumps(asdict(self._request(grant.refresh_token)))

        # Channels that were given the same refresh token share its successors, and a new one starts afresh.
        key = exact.canonical(["oauth", settings.client_id, first])
        return _Grant(**json.loads(self._site.store.update(key, renew, RENEWAL_SECONDS)))

    def _masked(self, grant: _Grant) -> _Grant:
        tokens = (grant.access_token, grant.refresh_token)
        if grant.refresh_token == _revealed(self.settings.refresh_token):  # that one is masked for good
            tokens = (grant.access_token, "")
        masking.remember_tokens(f"{self._site.channel} {id(self)}", tokens, grant.issued_at + grant.lifetime)
        return grant

    def _request(self, refresh_token: str = "") -> _Grant:
        settings, issued_at = self.settings, time.time()
        deadline = time.monotonic() + RENEWAL_SECONDS
        form = self._form(refresh_token)
        with closing(Remote(self._url, self._site.file(settings.ca_file or ""), settings.proxy)) as remote:
            try:
                reply = self._post(remote, form, deadline)
            except NoReply as failure:
                outcome = failure.for_a_read
                raise _failure(outcome.verdict, f"Could not sign in with OAuth. {outcome.detail}") from None
        token = _token_in(reply, "access_token")
        if not token:
            raise OutcomeError(_refusal(remote.host, reply))
        successor = refresh_token and (_token_in(reply, "refresh_token") or refresh_token)
        return self._masked(_Grant(token, successor, self._purpose, issued_at, _lifetime(reply)))

    def _post(self, remote: Remote, form: dict[str, str], deadline: float) -> Reply:
        """Providers differ in where they want the client's secret. The way that worked is kept."""
        client, secret = self.settings.client_id, _revealed(self.settings.client_secret)

        def post(way: str) -> Reply:
            headers, fields = dict(_HEADERS), dict(form)
            if way == "basic":
                login = f"{quote(client, safe='')}:{quote(secret, safe='')}"
                headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
            else:
                fields |= present(client_id=client, client_secret=secret)
            return remote.exchange("POST", "", headers, urlencode(fields).encode(), deadline)

        if self._client_auth or not secret:
            return post(self._client_auth or "body")
        reply = post("body")
        if _token_in(reply, "access_token"):
            self._client_auth = "body"
        elif _refuses_client(reply):
            second = post("basic")
            if _token_in(second, "access_token"):
                self._client_auth = "basic"
            if not _refuses_client(second):
                return second
        return reply

    def _form(self, refresh_token: str) -> dict[str, str]:
        from oauthlib import oauth2  # slow to load

        settings = self.settings
        scope = settings.scope or None
        if settings.is_service_account:
            body = self._assertion()
        elif refresh_token:
            body = oauth2.Client(settings.client_id).prepare_refresh_body(refresh_token=refresh_token, scope=scope)
        else:
            body = oauth2.BackendApplicationClient(settings.client_id).prepare_request_body(scope=scope)
        return dict(parse_qsl(body)) | settings.params

    def _assertion(self) -> str:
        from jwt import PyJWTError
        from oauthlib import oauth2

        account = self._service_account
        email = account["client_email"]
        client = oauth2.ServiceApplicationClient(
            email, account["private_key"], subject=self.settings.subject or email, issuer=email, audience=self._url
        )
        try:
            return client.prepare_request_body(extra_claims=present(scope=self.settings.scope))
        except (PyJWTError, ValueError, TypeError):
            raise _failure(Verdict.DENIED, "The service account's private_key is not an RSA key.") from None

    @property
    def _url(self) -> str:
        return self.settings.token_url or self._service_account.get("token_uri") or GOOGLE_TOKEN_URL

    @cached_property
    def _service_account(self) -> dict[str, str]:
        path = self._site.file(self.settings.service_account_file)
        try:
            account = json.loads(path.read_bytes() if path else _revealed(self.settings.service_account_key))
        except OSError as error:
            raise _failure(
                Verdict.DENIED, f"The service account's key {path} cannot be read: {error.strerror}."
            ) from None
        except ValueError:
            account = None
        if not isinstance(account, dict) or not (account.get("client_email") and account.get("private_key")):
            detail = "The service account's key is not Google's JSON, with client_email and private_key."
            raise _failure(Verdict.DENIED, detail)
        return account


class OAuthSettings(RemoteSettings):
    """The settings of a channel that talks HTTP and may sign in with OAuth."""

    oauth: OAuth | None = Field(None, description="Sign in with OAuth 2.")

    @property
    def subject(self) -> str:
        """For a destination: the user whom a service account acts as."""
        return self.oauth.subject if self.oauth else ""

    def refuse_authorization_in(self, headers: Iterable[str]) -> None:
        """In a validator."""
        if self.oauth:
            clashing = [name for name in headers if name.lower() == "authorization"]
            refuse((("headers", name), "does not go with oauth") for name in clashing)

    def tokens(self, site: Site, **defaults: Any) -> Tokens | None:
        """To hand to `remote`. `defaults` are for keys of `oauth`, such as the provider's usual scope."""
        if not self.oauth:
            return None
        return Tokens(self.oauth.with_defaults(proxy=self.proxy, ca_file=self.ca_file, **defaults), site)


def xoauth2(username: str, token: str) -> str:
    """What SMTP and IMAP servers take as a sign-in, before base64."""
    return f"user={username}\x01auth=Bearer {token}\x01\x01"


def _revealed(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _failure(verdict: Verdict, detail: str) -> OutcomeError:
    return OutcomeError(Outcome(verdict, detail, STAGE))


def _token_in(reply: Reply, name: str) -> str:
    """Nothing unless it is fit for a header."""
    token = reply.fields.get(name)
    if 200 <= reply.status < 300 and isinstance(token, str) and token.isascii() and token.isprintable():
        return token.strip()
    return ""


def _lifetime(reply: Reply) -> float:
    with suppress(ValueError):
        seconds = float(str(reply.fields.get("expires_in")))
        if 0 < seconds < math.inf:
            return seconds
    return USUAL_LIFETIME


def _refuses_client(reply: Reply) -> bool:
    return reply.status == 401 or reply.fields.get("error") == "invalid_client"


def _refusal(host: str, reply: Reply) -> Outcome:
    code = reply.fields.get("error")
    verdict = _PASSING_ERRORS.get(str(code)) or read_verdict(reply.status)
    if 200 <= reply.status < 300 and not code:
        # The reply is not quoted, since it may hold a token under another name.
        return Outcome(Verdict.DENIED, f"{host} answered without a usable access_token; check token_url.", STAGE)
    said = reply.status_and_complaint
    if isinstance(code, str) and code not in said:
        said += f", {masking.one_line(code, 100)}"
    if verdict.retryable:
        detail = f"{host} gives no OAuth token just now: {said}."
    else:
        verdict, detail = Verdict.DENIED, f"{host} refused the OAuth sign-in: {said}."
    return replace(reply.outcome(verdict, detail), stage=STAGE)
