"""A mail as an agent describes it and as a reviewer sees it, whichever provider carries it."""

import mimetypes
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Self, TypeVar

from email_validator import EmailNotValidError, validate_email
from pydantic import (
    AfterValidator,
    BeforeValidator,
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
from adapters.preview import Attachment, Body, Preview, Recipient
from content import intake

MAX_NAME = 150
MAX_WRITTEN = 1000

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
# An unclosed quote or bracket takes the rest of the text, which then fails as one address.
_PIECE = re.compile(rf'(?:{_QUOTED}|<[^<>]*+>|["<].*|[^,;"<]++)++', re.DOTALL)
_NAMED = re.compile(rf"(?P<name>{_QUOTED}|(?:{_QUOTED}|[^<>\"])*+) *<(?P<address>[^<>]*)>")
_NEEDS_QUOTES = re.compile(r'[][()<>@,;:\\".]')
_EXAMPLE = 'write hana@example.com or "Seo, Mira" <mira@example.com>'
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


@dataclass(frozen=True)
class Mailbox:
    name: str
    address: str  # its domain in lower-case Unicode
    wire: str  # its domain in ASCII

    def __str__(self) -> str:
        return f"{quoted_name(self.name)} <{self.address}>" if self.name else self.address


def quoted(name: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'


def quoted_name(name: str) -> str:
    return quoted(name) if _NEEDS_QUOTES.search(name) else name


def _address(text: str) -> tuple[str, str]:
    text = text.strip().removeprefix("mailto:")
    domain = text.rpartition("@")[2]
    if text.count("@") != 1 or " " in text or "=?" in text:  # readers would decode the last into another address
        raise ValueError(f"is not one mail address; {_EXAMPLE}")
    if not re.search(r"[^.]\.[^.]*[^\d.][^.]*$|^localhost$", domain, re.IGNORECASE):
        raise ValueError("needs a whole domain after the @, such as example.com")
    try:
        # The suffix stops the library from refusing domains of private networks, such as .local and .test.
        found = validate_email(f"{text}.test", check_deliverability=False, test_environment=True)
    except EmailNotValidError as error:
        raise ValueError(f"is not a valid mail address: {error}") from None
    if len(found.local_part.encode()) > 64:
        raise ValueError("has more than 64 bytes before the @")
    return found.normalized.removesuffix(".test"), f"{found.local_part}@{found.ascii_domain}".removesuffix(".test")


@lru_cache(maxsize=4096)
def mailbox(text: str) -> Mailbox:
    """Read one address, with or without a display name. Raises ValueError."""
    if len(text) > MAX_WRITTEN:
        raise ValueError("is too long for a mail address")
    if intake.CONTROL.search(text):
        raise ValueError("must not contain a line break or a control character; give several addresses as a list")
    named = _NAMED.fullmatch(text.strip())
    if not named:
        if re.search('[<>"]', text):
            raise ValueError(f"has an unclosed or misplaced <, > or quote; {_EXAMPLE}")
        return Mailbox("", *_address(text))
    name = named["name"].strip()
    if re.fullmatch(_QUOTED, name):
        name = re.sub(r"\\(.)", r"\1", name[1:-1])
    elif "@" in name and name != named["address"].strip():
        raise ValueError("holds two addresses; separate them with a comma, or put the name in quotes")
    name = " ".join(name.split())
    if len(name) > MAX_NAME:
        raise ValueError(f"has a name longer than {MAX_NAME} characters")
    return Mailbox(name, *_address(named["address"]))


def _written(item: Any) -> Any:
    """{"name": …, "email": …}, as many mail APIs spell an address."""
    if isinstance(item, dict) and item.keys() - {"name"} in ({"email"}, {"address"}):
        name, address = item.get("name") or "", item.get("email") or item.get("address")
        if isinstance(name, str) and isinstance(address, str) and not re.search("[<>]", address):
            return f"{quoted(name)} <{address}>"
    return item


def _separated(items: Any) -> Any:
    if not isinstance(items, list):
        return items
    pieces = []
    for item in map(_written, items):
        if isinstance(item, str):
            if len(item) > MAX_WRITTEN * MAX_RECIPIENTS:
                raise ValueError(f"is too long for {MAX_RECIPIENTS} addresses, which is the limit")
            pieces += [piece for piece in _PIECE.findall(item) if piece.strip(" \t")]
        else:
            pieces.append(item)
        if len(pieces) > MAX_RECIPIENTS:
            raise ValueError(f"has more than {MAX_RECIPIENTS} addresses, which is the limit")
    return pieces


Address = Annotated[str, AfterValidator(lambda text: str(mailbox(text)))]
Addresses = Annotated[list[Address], BeforeValidator(_separated)]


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
