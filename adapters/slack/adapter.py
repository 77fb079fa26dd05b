"""Posts an approved message to a Slack channel, and finds it again by its metadata."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from adapters.base import Adapter, Lookup, Parcel, Payload, Site
from adapters.fields import Filled, FilledLine, Key, matching, present
from adapters.http_client import RemoteSettings
from adapters.outcome import Finding, Outcome, Presence, Verdict
from adapters.preview import Body, Preview, Recipient
from adapters.slack.api import API_URL, CHANNEL_ID, LITERAL, ApiUrl, Mark, SlackApi, SlackError, escape, length
from content import intake

MAX_TEXT = 4000  # Slack splits a longer text into several messages, wherever it likes, and names only one of them
HISTORY_SCOPES = {"channels:history", "groups:history", "im:history", "mpim:history"}

_NO_CHANNEL_ID = "must be a channel's id, such as C012AB3CD; Slack shows it under the channel's details"
_NO_TIMESTAMP = 'must be the ts of a message, such as "1735800000.000100"'
Stripped = Annotated[str, AfterValidator(str.strip)]
ChannelId = Annotated[Stripped, matching(CHANNEL_ID, _NO_CHANNEL_ID)]
Timestamp = Annotated[Stripped, matching(r"([0-9]{10}\.[0-9]{6})?", _NO_TIMESTAMP)]


def _name(text: str) -> str:
    return text.strip().removeprefix("#").lower()


class ChatMessage(Payload):
    """One Slack message. Mentions and labelled links in it stay plain text."""

    channel: FilledLine = Field(max_length=100, description="The id of a Slack channel, such as C012AB3CD.")
    text: Filled = Field(description="The message.", json_schema_extra={"maxLength": MAX_TEXT})
    thread_ts: Timestamp = Field("", description="To reply in a thread, the ts of its first message.")


class SlackSettings(RemoteSettings):
    bot_token: Key = Field(description="Starts with xoxb-.")
    channels: dict[Annotated[str, AfterValidator(_name)], ChannelId] = Field(
        {}, description="If given, the only ones allowed: a name, and an id such as C012AB3CD."
    )
    mrkdwn: bool = Field(False, description="Let Slack format *bold*, _italics_ and `code`.")
    lookup: Lookup = Lookup()
    api_url: ApiUrl = API_URL


class SlackAdapter(Adapter[SlackSettings, ChatMessage]):
    settings_model = SlackSettings
    payload_model = ChatMessage
    concurrency = 1  # Slack takes about one post a second in a channel

    def __init__(self, settings: SlackSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._api = SlackApi(settings.bot_token, settings.api_url, settings.remote(settings.api_url, site))
        self._names = {id: f"#{name}" for name, id in settings.channels.items()}

    def destination(self) -> dict[str, str]:
        settings = self.settings
        channels = ", ".join(sorted(self._names))
        return present(api_url=settings.api_url, channels=channels, mrkdwn=settings.mrkdwn, account=settings.account)

    def accept(self, value: Any, at: intake.Path = ("payload",)) -> ChatMessage:
        payload = super().accept(value, at)
        return payload.model_copy(update={"channel": self._id_of(payload.channel)})

    def _id_of(self, channel: str) -> str:
        channel = channel.strip()
        link = re.fullmatch(rf"<#({CHANNEL_ID})(\|[^>]*)?>", channel)
        if link:
            return link[1]
        return channel if channel in self._names else self.settings.channels.get(_name(channel), channel)

    def objections(self, payload: ChatMessage) -> Iterator[tuple[intake.Path, str]]:
        id = self._id_of(payload.channel)
        if self._names and id not in self._names:
            yield ("channel",), f"must be one of {', '.join(self._names.values())}"
        elif not re.fullmatch(CHANNEL_ID, id):
            yield ("channel",), "must be a Slack channel's id, such as C012AB3CD, not its name"
        # Not in the payload's model, which must still read the longer texts that are stored.
        if length(payload.text) > MAX_TEXT:
            limit = f"must be at most {MAX_TEXT:,} characters, counting & as five, < and > as four, and an emoji as two"
            yield ("text",), f"{limit}. Slack would split it, so shorten it or submit several messages"

    def schema(self) -> dict[str, Any]:
        schema = super().schema()
        if self._names:
            schema["properties"]["channel"]["description"] = f"One of {', '.join(self._names.values())}."
        return schema

    def headline(self, payload: ChatMessage) -> str:
        return f"Slack message to {self._names.get(payload.channel, payload.channel)}"

    def recipients(self, payload: ChatMessage) -> list[Recipient]:
        return [Recipient("Channel", payload.channel, self._names.get(payload.channel, ""))]

    def preview(self, payload: ChatMessage, precondition: Mapping[str, Any]) -> Preview:
        facts = list(present(Thread=payload.thread_ts).items())
        consequence = "Reply in the thread" if payload.thread_ts else "Post the message"
        return Preview("chat", consequence, self.recipients(payload), facts, [Body("Text", payload.text)])

    def send(self, parcel: Parcel[ChatMessage]) -> Outcome:
        message = parcel.payload
        try:
            posted = self._api.call(
                "chat.postMessage",
                parcel.deadline,
                channel=message.channel,
                thread_ts=message.thread_ts,
                text=escape(message.text),
                mrkdwn=self.settings.mrkdwn,
                metadata=_mark(parcel).metadata(),
                **LITERAL,
            )
        except SlackError as error:
            return error.outcome
        return Outcome(Verdict.DONE, "Slack took the message.", "reply received", remote_id=str(posted.get("ts", "")))

    def look_up(self, parcel: Parcel[ChatMessage]) -> Finding:
        message = parcel.payload
        # Slack posts to the channel itself when it does not know the thread, so that is searched as well.
        for thread in dict.fromkeys([message.thread_ts, ""]):
            try:
                for ts in self._api.find(_mark(parcel), message.channel, thread, parcel.written_at, parcel.deadline):
                    return Finding(Presence.FOUND, "The message is in the channel.", remote_id=ts)
            except SlackError as error:
                if error.code != "thread_not_found":
                    return Finding(Presence.UNSURE, str(error), retry_after=error.outcome.retry_after)
        return Finding(Presence.ABSENT, "The channel's history does not hold it.")

    def where_to_check(self, request_id: str) -> str:
        return f"Look for the bot's message in the channel or thread. Its metadata holds {request_id}."

    def probe(self, deadline: float) -> Outcome:
        try:
            scopes = self._api.identify(deadline).scopes
        except SlackError as error:
            return error.outcome
        if scopes is not None and "chat:write" not in scopes:
            return Outcome(Verdict.DENIED, "The app lacks the scope chat:write; add it and reinstall the app.")
        if scopes is not None and not scopes & HISTORY_SCOPES:
            blind = "Without channels:history or groups:history, an unknown post cannot be looked up."
            return Outcome(Verdict.DONE, f"Slack accepts the token. {blind}")
        for id, name in self._names.items():
            try:
                self._api.call("conversations.history", deadline, channel=id, limit=1)
            except SlackError as error:
                return replace(error.outcome, detail=f"{name}: {error}")
        return Outcome(Verdict.DONE, "Slack accepts the token.")

    def close(self) -> None:
        self._api.close()


def _mark(parcel: Parcel[ChatMessage]) -> Mark:
    return Mark("sendoff_message", parcel.request_id)
