"""Sends an approved mail through Resend, which drops a repeat of the same key for 24 hours."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from pydantic import Field

from adapters import exact
from adapters.base import Dedupe, Parcel, Site
from adapters.fields import Key, present
from adapters.http_client import MAX_READ, BaseUrl, NoReply, RemoteSettings, Reply, read_verdict
from adapters.mail import mime
from adapters.mail.addresses import mailbox
from adapters.mail.attachments import BINARY, MESSAGE, MailAttachment
from adapters.mail.payload import Mail, MailAdapter, MailSettings
from adapters.outcome import Outcome, Report, Verdict
from content import intake
from content.masking import excerpt

KEY_RETENTION = 24 * 3600
MAX_ADDRESSES = 50

_FAILURES = {
    "suppressed": "Resend did not send it: a recipient is on the account's suppression list.",
    "bounced": "Resend reports that it bounced.",
    "failed": "Resend could not send it.",
    "canceled": "It was cancelled at Resend.",
}
_ARRIVALS = {"delivered", "opened", "clicked", "complained"}


class ResendSettings(MailSettings, RemoteSettings):
    api_key: Key = Field(description="Starts with re_.")
    api_url: BaseUrl = "https://api.resend.com"


class ResendAdapter(MailAdapter[ResendSettings]):
    settings_model = ResendSettings
    concurrency = 2  # its lowest rate limit is two requests a second
    follows_up = True

    def __init__(self, settings: ResendSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._remote = settings.remote(settings.api_url, site)
        self._may_only_send = False
        self._authorization = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"}

    def destination(self) -> dict[str, str]:
        return present(api_url=self.settings.api_url, **self.settings.identities, account=self.settings.account)

    def objections(self, payload: Mail) -> Iterator[tuple[intake.Path, str]]:
        yield from super().objections(payload)
        for n, file in enumerate(payload.attachments):
            if file.is_message:  # Resend chooses each part's encoding, and a forwarded message must have none
                yield ("attachments", n, "content_type"), f"cannot be {MESSAGE} on this channel; use {BINARY}"
        if not payload.to:
            yield ("to",), "must name a recipient on this channel"
        if not (payload.text or payload.html):
            yield ("text",), "is required on this channel, unless markdown or html is given"
        total = len(payload.to) + len(payload.cc) + len(payload.bcc)
        if total > MAX_ADDRESSES:
            yield ("to",), f"together with cc and bcc may name at most {MAX_ADDRESSES} recipients here, not {total}"
        if len(payload.reply_to) > MAX_ADDRESSES:
            yield ("reply_to",), f"may hold at most {MAX_ADDRESSES} addresses on this channel"
        for name in ("to", "cc", "bcc", "reply_to"):
            for n, address in enumerate(getattr(payload, name)):
                if not mailbox(address).wire.isascii():
                    yield (name, n), "has non-ASCII letters before its @, which this channel cannot carry"

    def send(self, parcel: Parcel[Mail]) -> Outcome:
        headers = self._authorization | {"Content-Type": "application/json", "Idempotency-Key": parcel.request_id}
        body = exact.dumps(self._fields(parcel.payload, parcel.request_id))
        return self._remote.write(
            "POST", "/emails", headers, body, parcel.deadline, refusal=_refusal, succeeded=lambda r: bool(r.id())
        )

    def follow_up(self, remote_id: str, deadline: float) -> Report | Outcome:
        if self._may_only_send:  # asking again would only use up the rate limit
            return Outcome(Verdict.DENIED, "The API key may only send.")
        try:
            path = f"/emails/{quote(remote_id, safe='')}"
            reply = self._remote.exchange("GET", path, self._authorization, b"", deadline, MAX_READ)
        except NoReply as failure:
            return failure.for_a_read
        if reply.status == 200 and isinstance(reply.fields.get("last_event"), str):
            return _report(reply.fields, remote_id)
        if _is_restricted(reply):
            self._may_only_send = True
        verdict = read_verdict(reply.status)
        if reply.status in (200, 404):  # a new mail can take a moment to show
            verdict = Verdict.UNREACHABLE
        return reply.outcome(verdict, f"Resend answered {reply.status_and_complaint}.")

    def dedupe(self) -> Dedupe:
        return Dedupe(KEY_RETENTION, exact.canonical([self.settings.api_url, self._authorization]))

    def where_to_check(self, request_id: str) -> str:
        return f"Look under Emails and Logs in Resend's dashboard for a mail whose tag sendoff_request is {request_id}."

    def probe(self, deadline: float) -> Outcome:
        try:
            reply = self._remote.exchange("GET", "/domains", self._authorization, b"", deadline)
        except NoReply as failure:
            return failure.for_a_read
        if reply.status == 200:
            return Outcome(Verdict.DONE, "Resend accepts the API key.")
        if _is_restricted(reply):
            return Outcome(Verdict.DONE, "Resend accepts the API key. It may only send, so no bounce will be seen.")
        verdict = read_verdict(reply.status)
        detail = f"Resend answered {reply.status_and_complaint}."
        return reply.outcome(verdict if verdict.retryable else Verdict.DENIED, detail)

    def close(self) -> None:
        self._remote.close()

    def _fields(self, mail: Mail, request_id: str) -> dict[str, Any]:
        """The same on every attempt: Resend refuses a key that comes back with another body."""
        optional = {name: list(map(_address, getattr(mail, name))) for name in ("cc", "bcc", "reply_to")}
        sender, bodies, pictures = self.sender_of(mail), mail.bodies, mail.inline_files
        files = [_attachment(file, file in pictures) for file in mail.attachments]
        more = optional | {"html": bodies.get("html"), "attachments": files}
        return {
            "from": _address(str(sender)),
            "to": list(map(_address, mail.to)),
            "subject": mail.subject,
            "text": bodies.get("plain", ""),  # even if empty, or Resend would write a text part that nobody reviewed
            "headers": {"Message-ID": mime.message_id(request_id, sender), **mime.extra_headers(mail)},
            "tags": [{"name": "sendoff_request", "value": re.sub(r"[^A-Za-z0-9_-]", "_", request_id)}],
            **{name: value for name, value in more.items() if value},
        }


def _attachment(file: MailAttachment, is_inline: bool) -> dict[str, str]:
    fields = {
        "filename": file.filename,
        "content_type": file.full_type,
        "content": base64.b64encode(file.data).decode(),
    }
    if is_inline:
        fields["content_id"] = file.content_id
    return fields


def _address(text: str) -> str:
    box = mailbox(text)
    return str(replace(box, address=box.wire))


def _is_restricted(reply: Reply) -> bool:
    """Whether the key may only send. A key that is no longer active gets the same name, with a 403."""
    return reply.status == 401 and reply.fields.get("name") == "restricted_api_key"


def _report(email: dict[str, Any], remote_id: str) -> Report:
    """Resend gives one event for a mail, however many recipients it has."""
    event = email["last_event"]
    lists = [email.get(role) for role in ("to", "cc", "bcc")]
    has_several = sum(len(addresses) for addresses in lists if isinstance(addresses, list)) > 1
    if event not in _FAILURES:
        return Report(excerpt(event, 40), remote_id=remote_id, final=event in _ARRIVALS and not has_several)
    detail = _FAILURES[event]
    if has_several:
        detail += " Its other recipients may have got it."
    return Report(event, failed=True, detail=detail, remote_id=remote_id, final=True)


def _refusal(reply: Reply) -> Verdict | None:
    """Some faults of the channel's own come as a plain 400 or 422, and quotas as a rate limit."""
    if reply.status < 300:
        return None
    if reply.fields.get("name") in ("daily_quota_exceeded", "monthly_quota_exceeded"):
        return Verdict.OVER_QUOTA
    is_ours = reply.fields.get("name") == "invalid_from_address" or "API key" in reply.complaint
    if reply.status != 429 and (is_ours or reply.status in (404, 405)):
        return Verdict.DENIED
    return None
