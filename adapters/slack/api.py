"""Calls to Slack's Web API, and what each answer promises.

The listed errors come before any effect. Left out on purpose: `internal_error`, `fatal_error` and `update_failed`,
which may have been applied in part, and `service_unavailable`, `request_timeout` and `draft_already_sent`.
"""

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
from content.masking import excerpt

_TOO_LONG = ["msg_too_long", "msg_blocks_too_long", "attachment_payload_limit_exceeded"]
_CANNOT_BE_SHOWN = [
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_attachments",
    "block_mismatch",
    "markdown_text_conflict",
    "missing_file_data",
    "too_many_attachments",
    "too_many_contact_cards",
    "view_too_large",
]
_CANNOT_BE_SHARED = [f"slack_connect_{what}_sharing_blocked" for what in ("canvas", "file_link", "lists")]
# After one of these, the same message may still go through in a plainer form.
ABOUT_CONTENT = {"invalid_arguments", *_TOO_LONG, *_CANNOT_BE_SHOWN, *_CANNOT_BE_SHARED}

# For each verdict: what it means, and the codes that mean it.
_GROUPS: dict[Verdict, dict[str, list[str]]] = {
    Verdict.RATE_LIMITED: {"a rate limit": ["ratelimited", "rate_limited"]},
    Verdict.OVER_QUOTA: {"the workspace has used up its plan's messages": ["message_limit_exceeded"]},
    Verdict.UNREACHABLE: {
        "Slack is moving the workspace or the channel": [
            "org_login_required",
            "team_added_to_org",
            "external_channel_migrating",
        ],
    },
    Verdict.DENIED: {
        "Slack does not accept the token; copy it again from the app's settings": [
            "invalid_auth",
            "not_authed",
            "token_revoked",
            "token_expired",
        ],
        "the app has been removed from the workspace": ["account_inactive"],
        "this is the wrong kind of token": [
            "not_allowed_token_type",
            "as_user_not_supported",
            "metadata_must_be_sent_from_app",
            "enterprise_is_restricted",
            "send_on_behalf_not_allowed",
        ],
        "the app lacks the scope {needed}; add it and reinstall the app": ["missing_scope"],
        "the app may not do that in this channel": ["no_permission", "access_denied"],
        "the workspace's admins have restricted the app": ["app_access_restricted"],
        "the app is not installed in that workspace": ["team_access_not_granted", "team_not_found"],
        "the account has to set up two-factor authentication": ["two_factor_setup_required"],
        "the workspace allows no calls from this network": ["accesslimited"],
        "the bot has not joined the channel; /invite it there": ["not_in_channel"],
        "the app's Messages tab is off; turn it on under App Home": ["messages_tab_disabled"],
        "Slack no longer offers this call; upgrade Sendoff": ["deprecated_endpoint", "method_deprecated"],
        "the request arrived garbled; check api_url, and any proxy on the way": [
            "unknown_method",
            "invalid_arg_name",
            "invalid_array_arg",
            "invalid_charset",
            "invalid_form_data",
            "invalid_json",
            "invalid_post_type",
            "missing_post_type",
        ],
    },
    Verdict.INVALID: {
        "there is no such channel, or it is private and the bot has not joined": ["channel_not_found"],
        "the channel is archived": ["is_archived", "is_inactive"],
        "the message is empty": ["no_text"],
        "the message is too long": _TOO_LONG,
        "Slack cannot show the message": _CANNOT_BE_SHOWN,
        "Slack does not take the message's metadata": [
            "invalid_metadata_format",
            "invalid_metadata_schema",
            "metadata_too_large",
        ],
        "Slack does not take the request as it is": [
            "invalid_arguments",
            "agent_prompt_display_not_allowed",
            "cant_broadcast_message",
            "no_dual_broadcast_content_update",
            "draft_already_deleted",
            "draft_has_conflict",
            "draft_not_found",
            "duplicate_channel_not_found",
            "duplicate_message_not_found",
        ],
        "that message cannot have a thread": ["cannot_reply_to_message"],
        "the channel has no threads": ["restricted_action_non_threadable_channel"],
        "the channel takes only replies in threads": ["restricted_action_thread_only_channel"],
        "there is no such thread": ["thread_not_found"],
        "the message has been deleted": ["message_not_found"],
        "there is no such user": ["user_not_found", "users_not_found", "user_not_visible"],
    },
    Verdict.BLOCKED: {
        "the message cannot be changed": ["cant_update_message", "streaming_state_conflict"],
        "the message cannot be deleted": ["cant_delete_message"],
        "the workspace allows no more changes to the message": ["edit_window_closed"],
        "the workspace's admins have suspended posting": ["ekm_access_denied"],
        "the workspace's settings forbid it": ["restricted_action", "posting_to_channel_denied"],
        "the channel is read-only": ["restricted_action_read_only_channel"],
        "the thread is locked": ["restricted_action_thread_locked"],
        "the workspace's admins forbid sharing that with other organisations": _CANNOT_BE_SHARED,
    },
}

REFUSALS: dict[str, tuple[Verdict, str]] = {
    code: (verdict, meaning)
    for verdict, meanings in _GROUPS.items()
    for meaning, codes in meanings.items()
    for code in codes
}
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
