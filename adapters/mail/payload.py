"""A mail as an agent describes it and as a reviewer sees it, whichever provider carries it."""

import mimetypes
import re
from collections.abc import Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_serializer,
    model_validator,
)

from adapters.base import MAX_RECIPIENTS, Adapter, FormLayout, Payload, Settings
from adapters.fields import Content, FilledLine, count, normalise, present, refuse
from adapters.mail.addresses import Address, Addresses, Mailbox, mailbox
from adapters.preview import Attachment, Body, Preview, Recipient

MAX_ATTACHMENTS = 100
BINARY = "application/octet-stream"

_TOKEN = r"[\w!#$&^.+-]{1,100}"
_MEDIA_TYPE = re.compile(rf'({_TOKEN}/{_TOKEN})((?: *; *{_TOKEN}=(?:{_TOKEN}|"[ \w./+-]{{1,100}}")){{0,3}})', re.ASCII)
_OFFICE = "application/vnd.openxmlformats-officedocument"
_NEWER_TYPES = {
    ".md": "text/markdown",
    ".ics": "text/calendar",
    ".webp": "image/webp",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
}


@cache
def _types_by_suffix() -> dict[str, str]:
    """Python's own table, not the machine's, so that a payload freezes alike everywhere."""
    known = mimetypes.MimeTypes().types_map[True] | _NEWER_TYPES
    return {suffix: kind for suffix, kind in known.items() if not kind.startswith("message/")}


def _filename(name: str) -> str:
    if re.search(r"[/\\\t]", name) or not name.strip().strip("."):
        raise ValueError("must be a file's name, with no folder")
    return name.strip()


def _content_type(text: str) -> str:
    if not text:
        return text
    found = _MEDIA_TYPE.fullmatch(text.strip())
    if not found:
        raise ValueError("must be a media type, such as application/pdf")
    if found[1].lower().startswith(("multipart/", "message/")):
        raise ValueError(f"cannot be multipart/* or message/*; use {BINARY}")
    if re.search(r"name=", found[2], re.IGNORECASE):
        raise ValueError("must not name the file; filename does that")
    return found[1].lower() + found[2]


def _message_id(text: str) -> str:
    if not text.strip():
        return ""
    bare = re.sub("^<(.*)>$", r"\1", text.strip())
    if not re.fullmatch(r"[!-;=?-~]{1,400}@[!-;=?-~]{1,255}", bare):
        raise ValueError("must be one Message-ID, such as <abc@example.com>")
    return f"<{bare}>"


class MailAttachment(Content):
    filename: Annotated[FilledLine, AfterValidator(_filename)] = Field(max_length=255, description="Such as q1.csv.")
    content_type: Annotated[str, AfterValidator(_content_type)] = Field(
        "", description="Its media type. By default, the one that the filename implies."
    )

    @model_validator(mode="after")
    def _typed(self) -> Self:
        if self.content and re.search(r'charset=(?!"?utf-?8\b)', self.content_type, re.IGNORECASE):
            refuse([(("content_type",), "names another charset, but content is sent as UTF-8; use content_base64")])
        implied = _types_by_suffix().get(PurePosixPath(self.filename).suffix.lower(), BINARY)
        normalise(self, content_type=self.content_type or implied)
        return self

    @model_serializer(mode="wrap")
    def _sorted(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Like a payload's own fields, so that the same mail always freezes to the same text."""
        return dict(sorted(dump(self).items()))

    @property
    def full_type(self) -> str:
        is_text = self.content and self.content_type.startswith("text/") and "charset=" not in self.content_type.lower()
        return f"{self.content_type}; charset=utf-8" if is_text else self.content_type


_ATTACHMENTS = WithJsonSchema({"type": "array", "items": MailAttachment.model_json_schema()})


class Mail(Payload):
    """One mail. The channel sets the sender."""

    to: Addresses = Field(description='Recipients, each as hana@example.com or "Seo, Mira" <mira@example.com>.')
    cc: Addresses = Field(default_factory=list, description="Recipients of a copy.")
    bcc: Addresses = Field(default_factory=list, description="Recipients whom the others do not see.")
    reply_to: Addresses = Field(default_factory=list, description="Where replies go, if not to the sender.")
    in_reply_to: Annotated[str, AfterValidator(_message_id)] = Field(
        "", description="The Message-ID of the mail that this one answers."
    )
    subject: FilledLine = Field(max_length=998, description="One line.")
    attachments: Annotated[list[MailAttachment], Field(max_length=MAX_ATTACHMENTS), _ATTACHMENTS] = Field(
        default_factory=list, description="Files, each with a filename and content or content_base64."
    )
    html: str = Field("", description="The body as HTML. Optional if text is given.")
    text: str = Field("", validate_default=True, description="The body as plain text.")

    @field_validator("text")
    @classmethod
    def _has_a_body(cls, text: str, info: ValidationInfo) -> str:
        # A field that failed is missing from `info.data`, and has a fault of its own.
        if not (text or info.data.get("html", True) or info.data.get("attachments", True)):
            raise ValueError("is required, unless html or an attachment is given")
        return text

    @model_validator(mode="after")
    def _has_recipients(self) -> Self:
        total = len(self.to) + len(self.cc) + len(self.bcc)
        if not 0 < total <= MAX_RECIPIENTS:
            refuse([(("to",), f"together with cc and bcc must name 1 to {MAX_RECIPIENTS} recipients, not {total}")])
        return self

    @property
    def envelope(self) -> list[str]:
        """Each recipient once, as a mail server is to get it."""
        return list(dict.fromkeys(mailbox(text).wire for text in (*self.to, *self.cc, *self.bcc)))


class MailSettings(Settings):
    sender: Address


S = TypeVar("S", bound=MailSettings)


class MailAdapter(Adapter[S, Mail]):
    payload_model = Mail
    form_layout = FormLayout(
        first=("to", "cc", "bcc", "subject"),
        labels={"html": "HTML", "reply_to": "Reply-To", "in_reply_to": "In-Reply-To"},
    )

    @property
    def sender(self) -> Mailbox:
        return mailbox(self.settings.sender)

    def headline(self, payload: Mail) -> str:
        return payload.subject

    def recipients(self, payload: Mail) -> list[Recipient]:
        roles = {"To": payload.to, "Cc": payload.cc, "Bcc": payload.bcc}
        return [Recipient(role, to.address, to.name) for role, texts in roles.items() for to in map(mailbox, texts)]

    def preview(self, payload: Mail, precondition: Mapping[str, Any]) -> Preview:
        everyone = map(mailbox, (*payload.to, *payload.cc, *payload.bcc, *payload.reply_to))
        facts = {
            "From": self.settings.sender,
            "Subject": payload.subject,
            "Reply-To": ", ".join(payload.reply_to),
            "In-Reply-To": payload.in_reply_to,
            "International domains": "; ".join(f"{a.address} is {a.wire}" for a in everyone if a.address != a.wire),
        }
        bodies = [Body("Text", payload.text), Body("HTML", payload.html, "html")]
        return Preview(
            "mail",
            f"Send to {count(len(payload.envelope), 'recipient')}",
            self.recipients(payload),
            list(present(**facts).items()),
            [body for body in bodies if body.text],
            [Attachment(file.filename, file.content_type, file.data) for file in payload.attachments],
        )
