"""Requests to one mailbox through Microsoft Graph, and what its errors mean."""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

from pydantic import AfterValidator, Field

from adapters.base import Site
from adapters.fields import FilledLine, Key, present
from adapters.http_client import MAX_READ, BaseUrl, RemoteSettings, Reply, write_verdict
from adapters.mail import providers
from adapters.oauth import OAuth, Tokens
from adapters.outcome import Outcome, OutcomeError, Verdict
from content.masking import one_line

AT_ONCE = 4  # for one app and mailbox

_QUOTAS = {"ErrorExceededMessageLimit", "ErrorQuotaExceeded", "ErrorSubmissionQuotaExceeded"}
_REMEDIES = {
    "ErrorAccessDenied": "The app needs Mail.ReadWrite and Mail.Send on this mailbox, with admin consent.",
    "ErrorInvalidUser": "If the sender is an alias or a group, set `mailbox` to the name that a user signs in with.",
    "ErrorSendAsDenied": "The mailbox needs Send As on the sender's address.",
    "MailboxNotEnabledForRESTAPI": "The mailbox must be in Exchange Online, and be shared or have a licence.",
}


def _tenant(text: str) -> str:
    if text.lower() in providers.SHARED_TENANTS or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", text):
        raise ValueError("must be the Directory (tenant) ID of the app, or a domain such as example.onmicrosoft.com")
    return text


class GraphSettings(RemoteSettings):
    tenant: Annotated[str, AfterValidator(_tenant)] = Field(
        description="The Directory (tenant) ID, or example.onmicrosoft.com."
    )
    client_id: FilledLine = Field(description="The Application (client) ID.")
    client_secret: Key = Field(description="The secret's Value, not its ID.")
    api_url: BaseUrl = "https://graph.microsoft.com/v1.0"
    login_url: BaseUrl = "https://login.microsoftonline.com"

    def tokens(self, site: Site) -> Tokens:
        api = urlsplit(self.api_url)
        oauth = OAuth(
            token_url=f"{self.login_url.rstrip('/')}/{self.tenant}/oauth2/v2.0/token",
            client_id=self.client_id,
            client_secret=self.client_secret,
            client_auth="body",
            scope=f"{api.scheme}://{api.netloc}/.default",
        )
        return Tokens(oauth.with_defaults(proxy=self.proxy, ca_file=self.ca_file), site)


class GraphError(OutcomeError):
    """Graph answered, but not with a success."""

    def __init__(self, method: str, reply: Reply) -> None:
        error = reply.fields.get("error")
        code = one_line(str(error.get("code", "")), 100) if isinstance(error, dict) else ""
        self.is_gone = code == "ErrorItemNotFound"
        said = ", ".join(filter(None, [reply.status_and_complaint, code]))
        detail = f"Microsoft Graph answered {said}. {_REMEDIES.get(code, '')}".strip()
        super().__init__(reply.outcome(self._verdict(method, reply.status, code), detail))

    def _verdict(self, method: str, status: int, code: str) -> Verdict:
        if 400 <= status < 500 and code in _QUOTAS:
            return Verdict.OVER_QUOTA
        if status == 412:  # something else was changing the message, and may have been sending it
            return Verdict.UNKNOWN
        verdict = write_verdict(status)
        if verdict is not Verdict.INVALID:
            return verdict
        if self.is_gone:  # a draft was deleted; another attempt makes its own
            return Verdict.UNREACHABLE
        if method == "POST" and status in (400, 413):
            return Verdict.INVALID
        return Verdict.DENIED  # such as a mailbox that does not exist: no other payload would help


class Graph:
    """Any number of threads may call it."""

    def __init__(self, settings: GraphSettings, site: Site, user: str) -> None:
        self._settings = settings
        self._tokens = settings.tokens(site)
        self._remote = settings.remote(settings.api_url, site, self._tokens)
        self._mailbox = f"/users/{quote(user, safe='@')}"
        self._slots = threading.Semaphore(AT_ONCE)

    def call(
        self, method: str, path: str, deadline: float, body: bytes = b"", content_type: str = "", limit: int = MAX_READ
    ) -> Reply:
        """Raises `OutcomeError` unless it succeeds. The verdict is that of a write, so it may be `UNKNOWN`."""
        # An ordinary id changes when its message moves, as a draft does when it is sent.
        headers = present(**{"Prefer": 'IdType="ImmutableId"', "Content-Type": content_type})
        if not self._slots.acquire(timeout=max(0, deadline - time.monotonic())):
            raise OutcomeError(Outcome(Verdict.UNREACHABLE, "Other requests kept the mailbox busy.", "connecting"))
        try:
            reply = self._remote.exchange(method, self._mailbox + path, headers, body, deadline, limit)
        finally:
            self._slots.release()
        if not 200 <= reply.status < 300:
            raise GraphError(method, reply)
        return reply

    def list(self, path: str, deadline: float, **options: str | int) -> list[dict[str, Any]]:
        """One page of messages. `options` are those of OData, without their `$`."""
        query = urlencode({f"${name}": value for name, value in options.items()}, safe="$", quote_via=quote)
        reply = self.call("GET", f"{path}?{query}", deadline)
        messages = reply.fields.get("value")
        if not isinstance(messages, list) or not all(isinstance(item, dict) and "id" in item for item in messages):
            # The reply is not quoted, since it may hold people's mail.
            raise OutcomeError(Outcome(Verdict.UNREACHABLE, f"{self._remote.host} did not answer with messages."))
        return messages

    def mistakes(self, permissions: Iterable[str], deadline: float) -> Iterator[str]:
        import jwt  # slow to load

        yield from providers.entra_secret_mistakes(self._settings.client_secret)
        try:
            claims = jwt.decode(self._tokens.get(deadline), options={"verify_signature": False})
        except (OutcomeError, jwt.PyJWTError):  # the probe reports the first; and a token need not be readable
            return
        missing = [name for name in permissions if name not in claims.get("roles", ())]
        if missing:
            yield (
                f"The app's token lacks the application permission {' and '.join(missing)}. Unless Exchange's RBAC "
                "for Applications grants that, add it under API permissions, and grant admin consent."
            )

    def close(self) -> None:
        self._remote.close()


def message_path(id: str) -> str:
    return f"/messages/{quote(id, safe='')}"


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def with_property(id: str) -> str:
    """The `expand` option that adds one MAPI property to each message."""
    return f"singleValueExtendedProperties($filter=id eq '{id}')"


def extended_property(message: dict[str, Any]) -> str:
    """The value that `with_property` asked for, or nothing."""
    for found in message.get("singleValueExtendedProperties") or []:
        return str(found.get("value", ""))
    return ""
