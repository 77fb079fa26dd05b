"""Sends an approved mail through Resend, which drops a repeat of the same key for 24 hours."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from adapters import exact, intake, mime
from adapters.addresses import mailbox, quoted_name
from adapters.base import Dedupe, Parcel, Site
from adapters.fields import Key, present
from adapters.http_client import BaseUrl, NoReply, Remote, Reply, read_verdict
from adapters.mail import Mail, MailAdapter, MailSettings
from adapters.outcome import Outcome, Verdict

KEY_RETENTION = 24 * 3600
MAX_PER_FIELD = 50


class ResendSettings(MailSettings):
    api_key: Key
    api_url: BaseUrl = "https://api.resend.com"


class ResendAdapter(MailAdapter[ResendSettings]):
    settings_model = ResendSettings

    def __init__(self, settings: ResendSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._remote = Remote(settings.api_url)
        self._authorization = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"}

    def destination(self) -> dict[str, str]:
        return present(api_url=self.settings.api_url, sender=self.settings.sender, account=self.settings.account)

    def objections(self, payload: Mail) -> Iterator[tuple[intake.Path, str]]:
        if not payload.to:
            yield ("to",), "must name a recipient on this channel"
        if not (payload.text or payload.html):
            yield ("text",), "is required on this channel, unless html is given"
        for name in ("to", "cc", "bcc", "reply_to"):
            if len(addresses := getattr(payload, name)) > MAX_PER_FIELD:
                yield (name,), f"may hold at most {MAX_PER_FIELD} addresses on this channel"
            for n, address in enumerate(addresses):
                if not mailbox(address).wire.isascii():
                    yield (name, n), "has non-ASCII letters before its @, which this channel cannot carry"

    def send(self, parcel: Parcel[Mail]) -> Outcome:
        headers = self._authorization | {"Content-Type": "application/json", "Idempotency-Key": parcel.request_id}
        body = exact.dumps(self._fields(parcel.payload, parcel.request_id))
        return self._remote.write("POST", "/emails", headers, body, parcel.deadline, refusal=_refusal)

    def dedupe(self) -> Dedupe:
        return Dedupe(KEY_RETENTION, exact.canonical([self.settings.api_url, self._authorization]))

    def where_to_check(self, request_id: str) -> str:
        return f"Look under Emails and Logs in Resend's dashboard for a mail whose tag sendoff_request is {request_id}."

    def probe(self, deadline: float) -> Outcome:
        try:
            reply = self._remote.exchange("GET", "/domains", self._authorization, b"", deadline)
        except NoReply as failure:
            return failure.for_a_read
        if reply.status == 200 or reply.fields.get("name") == "restricted_api_key":  # a key that may only send
            return Outcome(Verdict.DONE, "Resend accepts the API key.")
        verdict = read_verdict(reply.status)
        detail = f"Resend answered {reply.status_line}: {reply.complaint}"
        return reply.outcome(verdict if verdict.retryable else Verdict.DENIED, detail)

    def close(self) -> None:
        self._remote.close()

    def _fields(self, mail: Mail, request_id: str) -> dict[str, Any]:
        """The same on every attempt: Resend refuses a key that comes back with another body."""
        optional = {name: list(map(_address, getattr(mail, name))) for name in ("cc", "bcc", "reply_to")}
        files = [
            {"filename": file.filename, "content_type": file.full_type, "content": base64.b64encode(file.data).decode()}
            for file in mail.attachments
        ]
        return {
            "from": _address(self.settings.sender),
            "to": list(map(_address, mail.to)),
            "subject": mail.subject,
            "text": mail.text,  # even if empty, or Resend would write a text part that nobody reviewed
            "headers": {"Message-ID": mime.message_id(request_id, self.sender), **mime.thread_headers(mail)},
            "tags": [{"name": "sendoff_request", "value": re.sub(r"[^A-Za-z0-9_-]", "_", request_id)}],
            **{name: value for name, value in (optional | {"html": mail.html, "attachments": files}).items() if value},
        }


def _address(text: str) -> str:
    box = mailbox(text)
    return f"{quoted_name(box.name)} <{box.wire}>" if box.name else box.wire


def _refusal(reply: Reply) -> Verdict | None:
    """Some faults of the channel's own come as a plain 400 or 422."""
    is_ours = reply.fields.get("name") == "invalid_from_address" or "API key" in reply.complaint
    return Verdict.DENIED if is_ours or reply.status in (404, 405) else None
