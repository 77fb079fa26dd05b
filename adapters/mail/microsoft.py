"""Sends an approved mail through Microsoft Graph: as a draft, which is then sent, and can be found afterwards.

Graph has no idempotency key, and `sendMail` leaves no sign of a mail that did not go. A draft does: under the
Message-ID that the request id gives, the mailbox holds either the draft or the sent mail. Each attempt sends only the
draft that it has just made, and only once, since anyone with the mailbox may have edited an older one.
"""

import base64
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from adapters import exact
from adapters.base import Lookup, Parcel, Site
from adapters.fields import present
from adapters.mail import microsoft_bounces, mime, providers
from adapters.mail.microsoft_api import (
    Graph,
    GraphError,
    GraphSettings,
    extended_property,
    message_path,
    timestamp,
    with_property,
)
from adapters.mail.payload import Address, Mail, MailAdapter, MailSettings, mailbox
from adapters.outcome import BounceBatch, Finding, Outcome, OutcomeError, Presence, Verdict
from content import intake

MAX_REQUEST = 4_000_000
PERMISSIONS = ("Mail.ReadWrite", "Mail.Send")

MESSAGE_FLAGS = "Integer 0x0E07"
SUBMITTED = 0x4  # the flag of a draft that Exchange has taken, and has yet to move

DRAFT_HEADER = "X-Sendoff-Request"  # tells our drafts from those of people
KEEP_DRAFTS = timedelta(days=7)  # until then, one shows an admin that its mail did not leave
SWEEP_EVERY = 3600
SWEEP_SECONDS = 5


class MicrosoftSettings(MailSettings, GraphSettings):
    mailbox: Address | None = Field(None, description="Its sign-in name, if the sender is an alias or a group.")
    lookup: Lookup = Field(Lookup(absent_after=300), description="What to do about a mail whose reply was lost.")
    bounces: bool = Field(False, description="Read delivery reports from the mailbox.")


class MicrosoftAdapter(MailAdapter[MicrosoftSettings]):
    settings_model = MicrosoftSettings
    concurrency = 3  # a mailbox takes four requests at once, and look-ups need one
    rate = {"count": 30, "per": 60}

    def __init__(self, settings: MicrosoftSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._user = mailbox(settings.mailbox or settings.sender).wire
        self._graph = Graph(settings, site, self._user)
        self._sweep_at = 0.0

    def destination(self) -> dict[str, str]:
        settings = self.settings
        place = present(api_url=settings.api_url, tenant=settings.tenant, mailbox=settings.mailbox)
        return place | present(**settings.identities, account=settings.account)

    def objections(self, payload: Mail) -> Iterator[tuple[intake.Path, str]]:
        yield from super().objections(payload)
        for name in ("to", "cc", "bcc", "reply_to"):
            for n, address in enumerate(getattr(payload, name)):
                if not mailbox(address).wire.isascii():
                    yield (name, n), "has non-ASCII letters before its @, which this channel cannot carry"
        size = len(self._encoded(payload, "0" * 36))
        if size > MAX_REQUEST:
            sizes = {name: len(getattr(payload, name)) for name in ("markdown", "text", "html")}
            sizes["attachments"] = sum(len(file.data) for file in payload.attachments)
            why = (
                f"makes the mail {size / 1e6:.2f} MB once encoded, and Microsoft Graph takes 4 MB. Keep the body and "
                "the attachments under 2.1 MB in all, or send a link"
            )
            yield (max(sizes, key=sizes.__getitem__),), why

    def send(self, parcel: Parcel[Mail]) -> Outcome:
        try:
            copies = self._copies(parcel)
            if taken := next(filter(_is_taken, copies), None):
                return Outcome(Verdict.DONE, "The mailbox has already sent it.", remote_id=taken["id"])
            for stale in copies:  # once it is gone, no late request can send it
                self._delete(stale["id"], parcel.deadline)
            draft = self._create(parcel)
        except OutcomeError as error:
            return replace(_without_effect(error), stage="making the draft")
        outcome = self._send_draft(draft, parcel.deadline)
        if outcome.verdict is Verdict.DONE:
            self._sweep(parcel.deadline)
        return outcome

    def look_up(self, parcel: Parcel[Mail]) -> Finding:
        try:
            copies = self._copies(parcel)
        except OutcomeError as error:
            failure = error.outcome
            return Finding(Presence.UNSURE, failure.detail, failure.reply, retry_after=failure.retry_after)
        if taken := next(filter(_is_taken, copies), None):
            return Finding(Presence.FOUND, f"The mailbox {self._user} has sent it.", remote_id=taken["id"])
        if copies:
            return Finding(Presence.ABSENT, f"It is still a draft in {self._user}.")
        # A mail is out of sight on its way to Sent Items, and people delete what is there.
        return Finding(Presence.ABSENT, f"{self._user} holds neither its draft nor a sent copy.", conclusive=False)

    def where_to_check(self, request_id: str) -> str:
        return (
            f"Look in the mailbox {self._user}: a mail that is in Sent Items has left, and one that stays in Drafts "
            "has not. Or run a message trace in the Exchange admin center for the Message-ID "
            f"<{request_id}@…>, which ends in the sender's domain."
        )

    @property
    def reads_bounces(self) -> bool:
        return self.settings.bounces

    def read_bounces(self, cursor: str, since: datetime, deadline: float) -> BounceBatch | Outcome:
        try:
            return microsoft_bounces.read(self._graph, cursor, since, deadline)
        except OutcomeError as error:
            return _without_effect(error)

    def probe(self, deadline: float) -> Outcome:
        try:
            self._graph.list("/mailFolders/drafts/messages", deadline, select="id", top=1)
        except OutcomeError as error:
            return _without_effect(error)
        return Outcome(Verdict.DONE, f"Signed in to the mailbox {self._user}.")

    def mistakes(self, deadline: float) -> Iterator[str]:
        yield from self._graph.mistakes(PERMISSIONS, deadline)
        remedy = "Exchange refuses or replaces it, unless the mailbox owns it or has Send As on it."
        yield from providers.other_senders(self.settings, self._user, remedy)

    def close(self) -> None:
        self._graph.close()

    def _encoded(self, mail: Mail, request_id: str) -> bytes:
        """Graph has no envelope: it reads the blind copies from a header, which Exchange removes."""
        head = f"{DRAFT_HEADER}: {request_id}\r\n"
        if mail.bcc:
            head += "Bcc: " + ",\r\n ".join(mailbox(text).wire for text in mail.bcc) + "\r\n"
        message = mime.message(mail, self.sender_of(mail), request_id, datetime.now(UTC))
        return base64.b64encode(head.encode() + message)

    def _message_id(self, parcel: Parcel[Mail]) -> str:
        return mime.message_id(parcel.request_id, self.sender_of(parcel.payload))

    def _copies(self, parcel: Parcel[Mail]) -> list[dict[str, Any]]:
        """This send's drafts and sent copies, in any folder."""
        message_id = self._message_id(parcel)
        return self._graph.list(
            "/messages",
            parcel.deadline,
            filter=f"internetMessageId eq '{message_id}'",
            select="isDraft",
            expand=with_property(MESSAGE_FLAGS),
            top=100,
        )

    def _create(self, parcel: Parcel[Mail]) -> str:
        body = self._encoded(parcel.payload, parcel.request_id)
        reply = self._graph.call("POST", "/messages", parcel.deadline, body, "text/plain")
        draft = reply.fields.get("id")
        if not draft or not isinstance(draft, str):
            raise OutcomeError(reply.outcome(Verdict.UNREACHABLE, "Microsoft Graph did not name the new draft."))
        message_id = self._message_id(parcel)
        if reply.fields.get("internetMessageId") != message_id:  # without it, the mail could not be found again
            try:
                change = exact.dumps({"internetMessageId": message_id})
                self._graph.call("PATCH", message_path(draft), parcel.deadline, change, "application/json")
            except OutcomeError:
                self._discard(draft, parcel.deadline)
                raise
        return draft

    def _send_draft(self, draft: str, deadline: float) -> Outcome:
        """The only request that can deliver anything."""
        try:
            reply = self._graph.call("POST", f"{message_path(draft)}/send", deadline)
        except OutcomeError as error:
            if error.outcome.verdict is not Verdict.UNKNOWN:  # in doubt, the draft is the evidence
                self._discard(draft, deadline)
            return error.outcome
        return replace(reply.outcome(Verdict.DONE, "Microsoft 365 took it."), remote_id=draft)

    def _delete(self, draft: str, deadline: float) -> None:
        try:
            self._graph.call("DELETE", message_path(draft), deadline)
        except GraphError as error:
            if not error.is_gone:
                raise

    def _discard(self, draft: str, deadline: float) -> None:
        with suppress(OutcomeError):  # the next attempt or a sweep removes it
            self._delete(draft, deadline)

    def _sweep(self, deadline: float) -> None:
        """Remove drafts that no later attempt came back for, as after a crash and a cancellation."""
        now = time.monotonic()
        if now < self._sweep_at or deadline < now + 2 * SWEEP_SECONDS:  # the send's own result must not be late
            return
        self._sweep_at = now + SWEEP_EVERY
        deadline = now + SWEEP_SECONDS
        with suppress(OutcomeError):
            drafts = self._graph.list(
                "/mailFolders/drafts/messages",
                deadline,
                filter=f"createdDateTime lt {timestamp(datetime.now(UTC) - KEEP_DRAFTS)}",
                orderby="createdDateTime desc",
                select="isDraft,internetMessageHeaders",
                expand=with_property(MESSAGE_FLAGS),
                top=100,
            )
            for draft in drafts:
                if _is_ours(draft) and not _is_taken(draft):
                    self._delete(draft["id"], deadline)


def _is_taken(message: dict[str, Any]) -> bool:
    """Whether Exchange has sent it, or will. It sends some time after its 202, and later still beyond its rate."""
    flags = extended_property(message)
    return message.get("isDraft") is False or (flags.isdecimal() and bool(int(flags) & SUBMITTED))


def _is_ours(draft: dict[str, Any]) -> bool:
    headers = draft.get("internetMessageHeaders") or []
    return any(header.get("name", "").lower() == DRAFT_HEADER.lower() for header in headers)


def _without_effect(error: OutcomeError) -> Outcome:
    """The outcome of a request that delivers nothing, whatever became of it."""
    if error.outcome.verdict is Verdict.UNKNOWN:
        return replace(error.outcome, verdict=Verdict.UNREACHABLE)
    return error.outcome
