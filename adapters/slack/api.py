"""Calls to Slack's Web API, and what each answer promises."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr

from adapters.http_client import BaseUrl, NoReply, Remote, Reply, write_verdict
from adapters.masking import excerpt
from adapters.outcome import Outcome, Verdict

API_URL = "https://slack.com/api/"
CHANNEL_ID = r"[CGD][A-Z0-9]{2,30}"
# Sent with every message, so that Slack neither finds mentions in its text nor fetches its links.
LITERAL = {"parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}
CLOCK_SKEW = 300
PAGE = 200

ApiUrl = Annotated[BaseUrl, AfterValidator(lambda url: url.rstrip("/") + "/")]

_NEW_TOKEN = "Slack does not accept the token; copy it again from the app's settings"
# Errors that are documented to come before any effect. Any other may follow one.
_ERRORS = {
    "ratelimited": (Verdict.RATE_LIMITED, "a rate limit"),
    "rate_limited": (Verdict.RATE_LIMITED, "a rate limit"),
    "invalid_auth": (Verdict.DENIED, _NEW_TOKEN),
    "not_authed": (Verdict.DENIED, _NEW_TOKEN),
    "token_revoked": (Verdict.DENIED, _NEW_TOKEN),
    "token_expired": (Verdict.DENIED, _NEW_TOKEN),
    "account_inactive": (Verdict.DENIED, "the app has been removed from the workspace"),
    "not_allowed_token_type": (Verdict.DENIED, "this is the wrong kind of token"),
    "missing_scope": (Verdict.DENIED, "the app lacks the scope {needed}; add it and reinstall the app"),
    "no_permission": (Verdict.DENIED, "the app may not do that in this channel"),
    "accesslimited": (Verdict.DENIED, "the workspace allows no calls from this network"),
    "not_in_channel": (Verdict.DENIED, "the bot has not joined the channel; /invite it there"),
    "channel_not_found": (Verdict.INVALID, "there is no such channel, or it is private and the bot has not joined"),
    "is_archived": (Verdict.INVALID, "the channel is archived"),
    "no_text": (Verdict.INVALID, "the message is empty"),
    "msg_too_long": (Verdict.INVALID, "the message is too long"),
    "msg_blocks_too_long": (Verdict.INVALID, "the message is too long"),
    "invalid_blocks": (Verdict.INVALID, "Slack cannot show the message"),
    "cannot_reply_to_message": (Verdict.INVALID, "that message cannot have a thread"),
    "restricted_action_non_threadable_channel": (Verdict.INVALID, "the channel has no threads"),
    "restricted_action_thread_only_channel": (Verdict.INVALID, "the channel takes only replies in threads"),
    "thread_not_found": (Verdict.INVALID, "there is no such thread"),
    "message_not_found": (Verdict.INVALID, "the message has been deleted"),
    "cant_update_message": (Verdict.BLOCKED, "the message cannot be changed"),
    "cant_delete_message": (Verdict.BLOCKED, "the message cannot be deleted"),
    "edit_window_closed": (Verdict.BLOCKED, "the workspace allows no more changes to the message"),
    "ekm_access_denied": (Verdict.BLOCKED, "the workspace's admins have suspended posting"),
    "restricted_action": (Verdict.BLOCKED, "the workspace's settings forbid it"),
    "restricted_action_read_only_channel": (Verdict.BLOCKED, "the channel is read-only"),
    "restricted_action_thread_locked": (Verdict.BLOCKED, "the thread is locked"),
}
# Slack takes JSON only for methods that write.
_TAKE_JSON = ("chat.", "views.")


def escape(text: str) -> str:
    """Without this, text can forge `<!channel>`, `<@U…>` and `<url|label>`."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


class SlackError(Exception):
    """`outcome` is what the failure means for a write. `code` is Slack's name for it, if Slack gave one."""

    def __init__(self, outcome: Outcome, code: str = "") -> None:
        super().__init__(outcome.detail)
        self.outcome, self.code = outcome, code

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


@dataclass
class SlackApi:
    """One token's calls, from any number of threads. Each is made once, and raises `SlackError` unless it is ok."""

    token: SecretStr
    api_url: str = API_URL
    _identity: Identity | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._remote = Remote(self.api_url)

    def call(self, method: str, deadline: float, **arguments: Any) -> dict[str, Any]:
        return self._exchange(method, deadline, arguments)[0]

    def identify(self, deadline: float) -> Identity:
        said, reply = self._exchange("auth.test", deadline, {})
        listed = reply.headers.get("x-oauth-scopes")
        scopes = None if listed is None else frozenset(scope.strip() for scope in listed.split(","))
        self._identity = Identity(said.get("team_id", ""), said.get("team", ""), said.get("bot_id", ""), scopes)
        return self._identity

    def find(self, mark: Mark, channel: str, thread_ts: str, since: datetime, deadline: float) -> Iterator[str]:
        """The `ts` of each message that this bot posted with the mark."""
        bot = (self._identity or self.identify(deadline)).bot_id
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
        from slack_sdk.errors import SlackApiError

        from adapters.slack.sdk import OneCall

        given: Any = {name: value for name, value in arguments.items() if value not in (None, "")}
        client = OneCall(self.token.get_secret_value(), self.api_url, self._remote, deadline)
        try:
            encoded = {"json" if method.startswith(_TAKE_JSON) else "params": given}
            said: Any = client.api_call(method, **encoded).data
        except NoReply as failure:
            raise SlackError(failure.outcome) from None
        except (SlackApiError, AttributeError):  # the SDK raises the second for JSON that is no object
            raise _refusal(method, client.reply) from None
        return said, client.reply


def _refusal(method: str, reply: Reply) -> SlackError:
    said: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        said = dict(json.loads(reply.body))
    code = excerpt(str(said.get("error", "")), 100)
    if reply.status == 429:
        verdict, meaning = _ERRORS["ratelimited"]
    elif code in _ERRORS and reply.status < 500:
        verdict, meaning = _ERRORS[code]
    elif (verdict := write_verdict(reply.status)) in (Verdict.DONE, Verdict.UNKNOWN):
        verdict, meaning = Verdict.UNKNOWN, "that does not say whether it took effect"
    else:
        verdict, meaning = Verdict.DENIED, "check api_url, and any proxy on the way"
    meaning = meaning.format(needed=excerpt(str(said.get("needed", "that this needs")), 200))
    return SlackError(reply.outcome(verdict, f"{method} answered {code or reply.status_line}: {meaning}."), code)
