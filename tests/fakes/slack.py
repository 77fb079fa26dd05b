"""A Slack workspace: the Web API with its documented limits, scopes, paging and errors.

    with Slack() as slack:
        slack.script("chat.postMessage", DROP, None)  # acts, then hangs up; after that, as usual
        [card] = slack.about("Weekly report")

A scripted DROP or HANG follows the effect; any other step replaces it. `tests.fakes.slack_user` presses buttons.
"""

import json
import re
import textwrap
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

from tests.fakes import slack_blocks
from tests.fakes.http import DROP, HANG, Answer, Receiver
from tests.fakes.slack_socket import Sockets

SCOPES = {"chat:write", "channels:history", "groups:history", "users:read", "users:read.email"}
# Calls a minute. Posts have their own limit: one a second in each channel, with short bursts.
TIERS = {"chat.update": 50, "chat.delete": 50, "conversations.history": 50, "conversations.replies": 50}
POST_BURST = 4
SPLIT_AT = 4000  # a longer text without blocks becomes several messages
KEEP_SPACES = {"expand_tabs": False, "replace_whitespace": False, "drop_whitespace": False}


class Refused(Exception):
    pass


def error(code, status=200, **more):
    return Answer(status, {"ok": False, "error": code} | more)


def rate_limited(seconds):
    return Answer(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": seconds})


def ids_of(block):
    return block["block_id"], block["element"]["action_id"]


class Surface:
    """A message or a view, as a person sees it."""

    @property
    def words(self):
        return "\n".join(part["text"] for part in slack_blocks.text_objects(self.blocks))

    @property
    def buttons(self):
        elements = (e for block in self.blocks for e in [*block.get("elements", []), block.get("accessory", {})])
        return [element for element in elements if element.get("type") == "button"]

    @property
    def labels(self):
        """Of the buttons that are not links."""
        return [button["text"]["text"] for button in self.buttons if "url" not in button]

    @property
    def links(self):
        return {button["text"]["text"]: button["url"] for button in self.buttons if "url" in button}


@dataclass
class Message(Surface):
    channel: str
    ts: str
    fields: dict
    bot_id: str = "B0001"
    updates: int = 0

    @property
    def blocks(self):
        return self.fields.get("blocks", [])

    @property
    def text(self):
        return self.fields.get("text", "")

    @property
    def markup(self):
        """Every mention and labelled link that Slack would make of it."""
        parts = [part for part in slack_blocks.text_objects(self.blocks) if part["type"] == "mrkdwn"]
        parts.append({"text": self.text, "verbatim": not self.fields.get("link_names")})
        found = [tag for part in parts for tag in re.findall(r"<(?!!date\^)[^>]*>", part["text"])]
        loose = [part["text"] for part in parts if not part.get("verbatim")]
        return found + re.findall(r"@(?:everyone|channel|here)\b", " ".join(loose))


@dataclass
class View(Surface):
    user: str
    fields: dict
    id: str = field(default_factory=lambda: f"V{uuid.uuid4().hex[:8].upper()}")
    typed: dict = field(default_factory=dict)  # by block id and action id
    is_update: bool = False

    def updated(self, fields):
        """Slack keeps what was typed into an input whose ids are in the new view too."""
        slack_blocks.check_view(fields)
        new = View(self.user, fields, self.id, is_update=True)
        staying = {ids_of(block) for block in new.inputs.values()}
        new.typed = {ids: text for ids, text in self.typed.items() if ids in staying}
        return new

    def type(self, typed):
        """Replace what the inputs with these labels hold. A list of several choices takes their labels."""
        for label, text in dict(typed).items():
            self.typed[ids_of(self.inputs[label])] = text

    @property
    def state(self):
        values = {}
        for block in self.inputs.values():
            block_id, action_id = ids_of(block)
            values[block_id] = {action_id: self._reported(block)}
        return {"values": values}

    def _reported(self, block):
        element = block["element"]
        text = element.get("initial_value") or element.get("initial_option", {}).get("value", "")
        if self.is_update:  # an initial value is then shown, but not reported
            text = ""
        text = self.typed.get(ids_of(block), text)
        if element["type"] == "radio_buttons":
            return {"selected_option": next((o for o in element["options"] if o["text"]["text"] == text), None)}
        if element["type"] == "datepicker":
            return {"selected_date": text or None}
        if element["type"] in ("multi_static_select", "checkboxes"):
            return {"selected_options": [option for option in element["options"] if option["text"]["text"] in text]}
        if element["type"] == "static_select":
            return {"selected_option": next((option for option in element["options"] if option["value"] == text), None)}
        return {"value": text.strip() or None}

    @property
    def blocks(self):
        return self.fields["blocks"]

    @property
    def submit(self):
        return self.fields.get("submit", {}).get("text")

    @property
    def inputs(self):
        return {block["label"]["text"]: block for block in self.blocks if block["type"] == "input"}


@dataclass
class Channel:
    joined: bool = True
    private: bool = False
    archived: bool = False


class Slack(Receiver):
    bot_token, app_token = "xoxb-1111-2222-FakeBotToken", "xapp-1-A0001-3333-FakeAppToken"
    signing_secret, team_id = "8f742231b10e8888abcd99aabbcc85a5", "T0001"

    def __init__(self, *, rate_limits=False):
        self.rate_limits, self.scopes, self.page_size = rate_limits, set(SCOPES), 100
        self.message_size, self.trigger_life = slack_blocks.REPORTED_MESSAGE_SIZE, 60  # Slack gives triggers 3 s
        self.channels = {"C0001": Channel(), "C0002": Channel()}
        self.emails = {}  # by user id
        self.enterprise_id = None  # set on Enterprise Grid
        self.grid_users = {}  # by user id: their organisation and their workspaces
        self.messages, self.whispers, self.modals, self.homes = [], defaultdict(list), {}, {}
        self.triggers, self.response_urls = {}, {}
        self.errors = []  # every refusal that was not scripted
        self._calls, self._next_post, self._last_ts = defaultdict(list), defaultdict(float), 0
        self.sockets = Sockets()
        super().__init__()
        self.api_url = f"{self.url}/api/"

    def close(self):
        self.sockets.close()
        super().close()

    def about(self, words):
        return [message for message in list(self.messages) if words in message.words or words in message.text]

    def add_message(self, channel, fields, **more):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        self.messages.append(Message(channel, f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}", fields, **more))
        return self.messages[-1]

    def answer(self, request):
        step = self.next_step(request)
        if step not in (None, DROP, HANG):
            return step
        with self.lock:
            answer = self._respond(request) if request.path.startswith("/actions/") else self._call(request)
        return step or answer

    def _call(self, request):
        method, is_json = request.path.removeprefix("/api/"), "json" in request.headers.get("Content-Type", "")
        reads = method.startswith(("conversations.", "users."))  # these ignore a JSON body
        fields = request.query | (({} if reads else request.json) if is_json else request.form)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            if token not in (self.bot_token, self.app_token):
                raise Refused("invalid_auth" if token else "not_authed")
            if (token == self.app_token) != method.startswith("apps."):
                raise Refused("not_allowed_token_type")
            if wait := self.rate_limits and self._wait_for(method, fields):
                self.errors.append("ratelimited")
                return rate_limited(int(wait) + 1)
            if not (handler := getattr(self, "_" + method.replace(".", "_"), None)):
                raise Refused("unknown_method")
            return Answer(200, {"ok": True} | handler(fields), {"X-OAuth-Scopes": ",".join(sorted(self.scopes))})
        except slack_blocks.Broken as fault:
            self.errors.append(f"{method}: {fault}")
            return error("invalid_arguments" if method.startswith("views.") else "invalid_blocks")
        except Refused as refusal:
            self.errors.append(refusal.args[0])
            return error(refusal.args[0], **dict(refusal.args[1:]))

    def _wait_for(self, method, fields):
        now = time.monotonic()
        if method == "chat.postMessage":
            due = max(self._next_post[fields["channel"]], now)
            if due - now > POST_BURST:
                return due - now - POST_BURST
            self._next_post[fields["channel"]] = due + 1
            return 0
        recent = self._calls[method] = [at for at in self._calls[method] if at > now - 60]
        if len(recent) >= TIERS.get(method, 100):
            return recent[0] + 60 - now
        recent.append(now)
        return 0

    def _need(self, scope):
        if scope not in self.scopes:
            raise Refused("missing_scope", ("needed", scope))

    def _channel(self, fields, *, writing):
        channel = self.channels.get(fields.get("channel"))
        if not channel or (channel.private and not channel.joined):
            raise Refused("channel_not_found")
        self._need("chat:write" if writing else "groups:history" if channel.private else "channels:history")
        if not channel.joined or (writing and channel.archived):
            raise Refused("is_archived" if channel.joined else "not_in_channel")
        return fields["channel"]

    def _check_message(self, fields):
        if not fields.get("text") and not fields.get("blocks"):
            raise Refused("no_text")
        slack_blocks.check_blocks(fields.get("blocks", []))
        if len(json.dumps(fields.get("blocks", []), ensure_ascii=False)) > self.message_size:
            raise Refused("msg_blocks_too_long")

    def _message(self, fields):
        where = self._channel(fields, writing=True), fields["ts"]
        if not (found := [message for message in self.messages if (message.channel, message.ts) == where]):
            raise Refused("message_not_found")
        return found[0]

    def _auth_test(self, fields):
        identity = {"team_id": self.team_id, "team": "Example", "user_id": "UBOT", "bot_id": "B0001"}
        if self.enterprise_id:
            identity["enterprise_id"] = self.enterprise_id
        return identity

    def _chat_postMessage(self, fields):
        self._check_message(fields)
        if fields["channel"].startswith("U"):
            return self._whisper(fields["channel"], fields)
        channel = self._channel(fields, writing=True)
        if not any(message.ts == fields.get("thread_ts") for message in self.messages):
            fields.pop("thread_ts", None)
        text = fields.get("text", "")[:40_000]
        pieces = [text] if fields.get("blocks") else textwrap.wrap(text, SPLIT_AT, **KEEP_SPACES)
        for piece in pieces:
            message = self.add_message(channel, fields | {"text": piece})
        return {"channel": channel, "ts": message.ts}

    def _chat_update(self, fields):
        message = self._message(fields)
        self._check_message(fields)
        if len(fields.get("text", "").encode()) > 4000:
            raise Refused("msg_too_long")
        message.fields, message.updates = message.fields | fields, message.updates + 1
        return {"channel": message.channel, "ts": message.ts}

    def _chat_delete(self, fields):
        self.messages.remove(self._message(fields))
        return {}

    def _chat_postEphemeral(self, fields):
        self._channel(fields, writing=True)
        self._check_message(fields)
        return self._whisper(fields["user"], fields)

    def _whisper(self, user, fields):
        self.whispers[user].append(Message("D0001", f"{time.time():.6f}", fields))
        return {"channel": "D0001", "ts": self.whispers[user][-1].ts}

    def _respond(self, request):
        user, uses = self.response_urls[request.path]
        if uses == 5:
            return error("used_url", 404)
        self.response_urls[request.path] = user, uses + 1
        # Left to its defaults, a response replaces the card for everybody.
        if (request.json.get("response_type"), request.json.get("replace_original")) != ("ephemeral", False):
            self.errors.append("a response replaced its card")
        self._check_message(request.json)
        return Answer(200, {"ok": True} | self._whisper(user, request.json))

    def _conversations_history(self, fields):
        channel = self._channel(fields, writing=False)
        shown = [m for m in self.messages if not m.fields.get("thread_ts") or m.fields.get("reply_broadcast")]
        return self._page([message for message in reversed(shown) if message.channel == channel], fields)

    def _conversations_replies(self, fields):
        channel = self._channel(fields, writing=False)
        thread = [
            m for m in self.messages if m.channel == channel and fields["ts"] in (m.ts, m.fields.get("thread_ts"))
        ]
        if not thread:
            raise Refused("thread_not_found")
        return self._page(thread, fields)

    def _page(self, messages, fields):
        messages = [message for message in messages if float(message.ts) > float(fields.get("oldest", 0))]
        start = int(fields.get("cursor", 0))
        end = start + min(int(fields.get("limit", 100)), self.page_size)
        page = [{"ts": m.ts, "text": m.text, "bot_id": m.bot_id} for m in messages[start:end]]
        for entry, message in zip(page, messages[start:end], strict=True):
            if metadata := message.fields.get("metadata"):
                whole = fields.get("include_all_metadata") in ("1", "true")
                entry["metadata"] = metadata if whole else {"event_type": metadata["event_type"]}
        more = end < len(messages)
        return {"messages": page, "has_more": more, "response_metadata": {"next_cursor": str(end) if more else ""}}

    def _views_open(self, fields):
        slack_blocks.check_view(fields["view"])
        user, issued = self.triggers.pop(fields["trigger_id"], (None, 0))
        if not user or time.monotonic() - issued > self.trigger_life:
            raise Refused("expired_trigger_id" if user else "exchanged_trigger_id")
        self.modals[user] = View(user, fields["view"])
        return {"view": {"id": self.modals[user].id}}

    def _views_update(self, fields):
        if not (found := [view for view in self.modals.values() if view.id == fields["view_id"]]):
            raise Refused("not_found")
        self.modals[found[0].user] = found[0].updated(fields["view"])
        return {"view": {"id": found[0].id}}

    def _views_publish(self, fields):
        slack_blocks.check_view(fields["view"])
        self.homes[fields["user_id"]] = View(fields["user_id"], fields["view"])
        return {}

    def _users_info(self, fields):
        self._need("users:read")
        id = fields.get("user")
        if id in self.grid_users:
            organisation, teams = self.grid_users[id]
            on_grid = {"id": id, "enterprise_id": organisation, "teams": teams}
            return {"user": {"id": id, "enterprise_user": on_grid, "profile": {}}}
        if id not in self.emails:
            raise Refused("user_not_found")
        profile = {"email": self.emails[id]} if "users:read.email" in self.scopes else {}
        return {"user": {"id": id, "team_id": self.team_id, "real_name": id.title(), "profile": profile}}

    def _users_lookupByEmail(self, fields):
        self._need("users:read.email")
        if not (found := [id for id, email in self.emails.items() if email == fields["email"]]):
            raise Refused("users_not_found")
        return self._users_info({"user": found[0]})

    def _apps_connections_open(self, fields):
        return {"url": self.sockets.new_url()}
