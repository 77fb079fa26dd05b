"""A payload as a person should see it. The browser, Slack and the judge all draw from this."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["mail", "chat", "request", "file", "tool"]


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

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


@dataclass(frozen=True)
class Body:
    label: str
    text: str
    format: Literal["text", "html", "json", "diff"] = "text"


@dataclass(frozen=True)
class Attachment:
    name: str
    content_type: str
    content: bytes


@dataclass(frozen=True)
class Preview:
    """Every part of a payload that leaves appears somewhere in here, unshortened."""

    kind: Kind
    consequence: str  # for the button: "Send to 3 recipients"
    recipients: list[Recipient] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)  # ("Subject", …), ("From", …), ("URL", …)
    bodies: list[Body] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
