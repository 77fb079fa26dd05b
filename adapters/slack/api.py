"""Calls to Slack's Web API, and what each answer promises."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import AfterValidator, SecretStr

from adapters.http_client import MAX_READ, BaseUrl, NoReply, Remote, Reply, write_verdict
from adapters.outcome import Outcome, OutcomeError, Verdict
from adapters.slack.errors import REFUSALS
from content.masking import excerpt

API_URL = "https://slack.com/api/"
CHANNEL_ID = r"[CGD][A-Z0-9]{2,30}"
# Sent with every message, so that Slack neither finds mentions in its text nor fetches its links.
LITERAL = {"parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}
CLOCK_SKEW = 300
PAGE = 200

ApiUrl = Annotated[BaseUrl, AfterValidator(lambda url: url.rstrip("/") + "/")]

# Slack takes JSON only for methods that write.
_TAKE_JSON = ("chat.", "views.")


def escape(text: str) -> str:
    """Without this, text can forge `<!channel>`, `<@U…>` and `<url|label>`."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def length(text: str) -> int:
    """The strictest way in which Slack may count: escaped, in UTF-16."""
    return len(escape(text).encode("utf-16-le", "replace")) // 2


class SlackError(OutcomeError):
    """`outcome` is what the failure means for a write. `code` is Slack's name for it, if Slack gave one."""

    def __init__(self, outcome: Outcome, code: str = "") -> None:
        super().__init__(outcome)
        self.code = code

    @property
    def verdict(self) -> Verdict:
        return self.outcome.verdict

    @property
    def is_passing(self) -> bool:
        """Whether the same read may well work later."""
        return self.verdict.retryable or self.verdict is Verdict.UNKNOWN


@dataclass(frozen=True)
class Identity:
    team_id: str
    team: str
    bot_id: str
    scopes: frozenset[str] | None  # None if Slack did not say
    enterprise_id: str  # the organisation, on Enterprise Grid


@dataclass(frozen=True)
class Mark:
    """Message metadata by which a post is found again. Slack rewrites text, so that cannot be matched."""

    kind: str
    id: str

    def metadata(self) -> dict[str, Any]:
        return {"event_type": self.kind, "event_payload": {"id": self.id}}

    def is_on(self, message: dict[str, Any]) -> bool:
        found = message.get("metadata") or {}
        return found.get("event_type") == self.kind and (found.get("event_payload") or {}).get("id") == self.id


class SlackApi:
    """One token's calls, from any number of threads. Each is made once, and raises `SlackError` unless it is ok."""

    def __init__(self, token: SecretStr, api_url: str = API_URL, remote: Remote | None = None) -> None:
        self.token = token
        self.api_url = api_url
        self._remote = remote or Remote(api_url)
        self._identity: Identity | None = None

    def call(self, method: str, deadline: float, **arguments: Any) -> dict[str, Any]:
        return self._exchange(method, deadline, arguments)[0]

    def identify(self, deadline: float) -> Identity:
        said, reply = self._exchange("auth.test", deadline, {})
        listed = reply.headers.get("x-oauth-scopes")
        scopes = None if listed is None else frozenset(scope.strip() for scope in listed.split(","))
        self._identity = Identity(
            team_id=said.get("team_id", ""),
            team=said.get("team", ""),
            bot_id=said.get("bot_id", ""),
            scopes=scopes,
            enterprise_id=said.get("enterprise_id") or "",
        )
        return self._identity

    def identity(self, deadline: float) -> Identity:
        """Like `identify`, but Slack is asked only once."""
        return self._identity or self.identify(deadline)

    def find(self, mark: Mark, channel: str, thread_ts: str, since: datetime, deadline: float) -> Iterator[str]:
        """The `ts` of each message that this bot posted with the mark."""
        bot = self.identity(deadline).bot_id
        method = "conversations.replies" if thread_ts else "conversations.history"
        query = {"channel": channel, "ts": thread_ts, "oldest": f"{since.timestamp() - CLOCK_SKEW:.6f}", "limit": PAGE}
        cursor = None
        while cursor != "":  # a short page need not be the last
            page = self.call(method, deadline, **query, include_all_metadata=True, cursor=cursor)
            for message in page.get("messages", []):
                if mark.is_on(message) and message.get("bot_id", bot) == bot:
                    yield message["ts"]
            cursor = (page.get("response_metadata") or {}).get("next_cursor") or ""

    def close(self) -> None:
        self._remote.close()

    def _exchange(self, method: str, deadline: float, arguments: dict[str, Any]) -> tuple[dict[str, Any], Reply]:
        content_type, body = _encode(method, arguments)
        headers = {"Authorization": f"Bearer {self.token.get_secret_value()}", "Content-Type": content_type}
        try:
            reply = self._remote.exchange("POST", f"/{method}", headers, body, deadline, MAX_READ)
        except NoReply as failure:
            raise SlackError(failure.outcome) from None
        said = _decode(reply)
        if reply.status != 200 or not said.get("ok"):
            raise _refusal(method, reply, said)
        return said, reply


def _encode(method: str, arguments: dict[str, Any]) -> tuple[str, bytes]:
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    if method.startswith(_TAKE_JSON):
        return "application/json;charset=utf-8", json.dumps(given).encode()
    for name, value in given.items():
        if isinstance(value, bool):
            given[name] = int(value)
    return "application/x-www-form-urlencoded", urlencode(given).encode()


def _decode(reply: Reply) -> dict[str, Any]:
    """Not `Reply.fields`, which would refuse a whole history for one odd character in someone's message."""
    with suppress(ValueError, RecursionError):
        said = json.loads(reply.body)
        if isinstance(said, dict):
            return said
    return {}


def _refusal(method: str, reply: Reply, said: dict[str, Any]) -> SlackError:
    code = excerpt(str(said.get("error", "")), 100)
    if code in REFUSALS and reply.status < 500:
        verdict, meaning = REFUSALS[code]
    elif reply.status == 429:
        verdict, meaning = REFUSALS["ratelimited"]
    elif write_verdict(reply.status) in (Verdict.DONE, Verdict.UNKNOWN):
        verdict, meaning = Verdict.UNKNOWN, "that does not say whether it took effect"
    else:
        verdict, meaning = Verdict.DENIED, "check api_url, and any proxy on the way"
    meaning = meaning.format(needed=excerpt(str(said.get("needed", "that this needs")), 200))
    answer = code or reply.status_line
    explanation = _explanation(said)
    if explanation:
        answer += f" ({explanation})"
    return SlackError(reply.outcome(verdict, f"{method} answered {answer}: {meaning}."), code)


def _explanation(said: dict[str, Any]) -> str:
    """What Slack adds to some errors, such as which block is at fault."""
    lines = said.get("errors")
    if not lines and isinstance(said.get("response_metadata"), dict):
        lines = said["response_metadata"].get("messages")
    if not isinstance(lines, list):
        return ""
    return excerpt("; ".join(map(str, lines)), 300)
