"""A payload as a person should see it. The browser, Slack and the judge all draw from this."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import getaddresses
from functools import cached_property, lru_cache
from typing import Literal, Self

from adapters import exact
from adapters.labels import Field, Layout
from content.masking import Hide, Revealed, mask, mask_credentials, mask_of, mask_value

Kind = Literal["mail", "chat", "request", "file", "tool", "question", "confirmation"]

_addresses_in = lru_cache(maxsize=16)(getaddresses)  # a group has the same sender a thousand times


@dataclass(frozen=True)
class Recipient:
    role: str  # "To", "Cc", "Bcc", "Channel"
    address: str
    name: str = ""

    @property
    def domain(self) -> str:
        """The mail domain, or "" for a phone number or a chat channel."""
        local, _, domain = self.address.rpartition("@")
        return domain.lower() if local else ""

    @property
    def is_hidden(self) -> bool:
        """From the other recipients."""
        return self.role == "Bcc"

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address

    def masked(self, hide: Hide) -> Self:
        """An address is shown whatever it resembles, unless it carries one of our own credentials away."""
        return replace(self, name=mask(self.name, hide), address=mask_credentials(self.address, hide))


@dataclass(frozen=True)
class Body:
    label: str
    text: str
    format: Literal["text", "html", "json", "diff", "markdown", "command"] = "text"
    is_metadata: bool = False  # headers or a diff: shown, but not checked as a statement of the agent's
    layout: Layout | None = field(default=None, compare=False)  # for JSON that people should read as fields

    @cached_property
    def fields(self) -> list[Field]:
        """All of it. If this is empty, show the text instead."""
        return self.layout.fields(exact.loads(self.text)) if self.layout else []

    @property
    def as_sent(self) -> str:
        """The exact text that leaves, but for masks."""
        return self.layout.as_sent(exact.loads(self.text)) if self.layout else self.text

    def masked(self, hide: Hide) -> Self:
        if self.format == "json":
            with suppress(ValueError, RecursionError):
                value = exact.loads(self.text)
                masked = mask_value(value, hide=hide)
                if masked is value:
                    return self
                return replace(self, text=exact.pretty(masked))
        return replace(self, text=mask(self.text, hide), layout=None)


@dataclass(frozen=True)
class Attachment:
    name: str
    content_type: str
    content: bytes
    content_id: str = ""  # by which an HTML body can show it
    text: str = ""  # what it says, if its bytes do not read as they are: a forwarded mail

    def masked(self, hide: Hide) -> Self:
        content = self.content
        with suppress(UnicodeDecodeError):
            content = mask(content.decode(), hide).encode()
        return replace(self, name=mask(self.name, hide), content=content, text=mask(self.text, hide))


@dataclass(frozen=True)
class EarlierMessage:
    """Part of the conversation that an operation answers. Only the agent vouches for it."""

    author: str
    date: str
    text: str
    facts: list[tuple[str, str]] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)  # of all who took part; compared with recipients, never shown

    def __str__(self) -> str:
        facts = [("From", self.author), ("Date", self.date), *self.facts]
        return "".join(f"{label}: {text}\n" for label, text in facts if text) + f"\n{self.text}"

    def masked(self, hide: Hide) -> Self:
        return replace(
            self,
            author=mask(self.author, hide),
            date=mask(self.date, hide),
            text=mask(self.text, hide),
            facts=[(label, mask(text, hide)) for label, text in self.facts],
        )


@dataclass(frozen=True)
class Preview:
    """Every part of a payload that leaves appears somewhere in here, unshortened.

    Facts may have any label. "Subject" or "Summary" makes one the heading; "From" and "Reply-To" are read as addresses.
    """

    kind: Kind
    consequence: str  # for the button: "Send to 3 recipients"
    recipients: list[Recipient] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)  # each a label and its text
    bodies: list[Body] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    drafts: list[Body] = field(default_factory=list)  # what the agent wrote, if the bodies were made from that
    thread: list[EarlierMessage] = field(default_factory=list)  # oldest first
    quotes_thread: bool = False  # the bodies repeat the thread, so it leaves too

    @property
    def written(self) -> list[Body]:
        """The agent's own words, without any quotation."""
        return self.drafts or self.bodies

    @property
    def fields(self) -> list[Field]:
        return [each for body in self.bodies for each in body.fields]

    @property
    def has_one_source(self) -> bool:
        """Whether all bodies were made from one Markdown text, so that they say the same."""
        return [body.format for body in self.drafts] == ["markdown"]

    @property
    def is_message(self) -> bool:
        """Whether its text is prose for a person, and not code or data."""
        return self.kind in ("mail", "chat")

    @property
    def heading(self) -> tuple[str, str] | None:
        """The fact that says most."""
        return next((fact for fact in self.facts if fact[0] in ("Subject", "Summary")), None)

    @property
    def other_facts(self) -> list[tuple[str, str]]:
        return [fact for fact in self.facts if fact is not self.heading]

    @property
    def senders(self) -> list[Recipient]:
        return self._mail_addresses("From")

    @property
    def reply_addresses(self) -> list[Recipient]:
        return self._mail_addresses("Reply-To")

    def _mail_addresses(self, role: str) -> list[Recipient]:
        written = _addresses_in(tuple(text for label, text in self.facts if label == role))
        found = [Recipient(role, address, name) for name, address in written]
        return [recipient for recipient in found if recipient.domain]

    def masked(self, hide: Hide = mask_of) -> Self:
        return replace(
            self,
            consequence=mask(self.consequence, hide),
            recipients=[recipient.masked(hide) for recipient in self.recipients],
            facts=[(mask(label, hide), mask_value(text, label, hide)) for label, text in self.facts],
            bodies=[body.masked(hide) for body in self.bodies],
            attachments=[attachment.masked(hide) for attachment in self.attachments],
            drafts=[body.masked(hide) for body in self.drafts],
            thread=[message.masked(hide) for message in self.thread],
        )

    def secrets(self) -> dict[str, str]:
        """Each mask that it gets, with the secret behind it."""
        found = Revealed()
        self.masked(found.hide)
        return found
