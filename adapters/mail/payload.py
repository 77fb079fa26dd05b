"""A mail as an agent describes it and as a reviewer sees it, whichever provider carries it."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from adapters import exact
from adapters.base import MAX_RECIPIENTS, Adapter, FormLayout, Payload, Settings
from adapters.fields import FilledLine, count, matching, present, refuse
from adapters.mail import threads
from adapters.mail.addresses import Address, Addresses, Mailbox, OptionalAddress, mailbox, quoted, quoted_name
from adapters.mail.attachments import MAX_ATTACHMENTS, MailAttachment
from adapters.mail.threads import MessageId, References, ThreadMessage
from adapters.preview import Body, Preview, Recipient
from content import intake, markdown
from content.html import inline

__all__ = [
    "Address",
    "Mail",
    "MailAdapter",
    "MailAttachment",
    "MailSettings",
    "Mailbox",
    "mailbox",
    "quoted",
    "quoted_name",
]


def _split_links(items: Any) -> Any:
    """A whole List-Unsubscribe header is as good as a list."""
    if not isinstance(items, list):
        return items
    links = []
    for item in items:
        if not isinstance(item, str):
            links.append(item)
        elif re.fullmatch(r"(?:\s*+<[^<>]*+>\s*+,?)++\s*", item):
            links += re.findall("<([^<>]*)>", item)
        else:
            links += re.split(r",\s*+(?=https?:|mailto:)", item.strip())
    return links


_UnsubscribeLink = Annotated[
    str,
    Field(max_length=900),
    matching(
        r"(?=[!#-;=?-~]+$)(?:https://[^/?#@]+(?:[/?#].*)?|mailto:[^@]+@.+)",
        "must be an https:// or a mailto: address, in ASCII and without spaces",
    ),
]
_UnsubscribeLinks = Annotated[list[_UnsubscribeLink], Field(max_length=4), BeforeValidator(_split_links)]
_Markdown = Annotated[str, AfterValidator(lambda text: text if text.strip() else "")]
_ATTACHMENTS = WithJsonSchema({"type": "array", "items": MailAttachment.model_json_schema()})
_THREAD = WithJsonSchema({"type": "array", "items": ThreadMessage.model_json_schema()})


class Mail(Payload):
    """One mail. The channel sets the sender, unless `from` picks another that it allows."""

    to: Addresses = Field(description='Recipients, each as hana@example.com or "Seo, Mira" <mira@example.com>.')
    cc: Addresses = Field(default_factory=list, description="Recipients of a copy.")
    bcc: Addresses = Field(default_factory=list, description="Recipients whom the others do not see.")
    sender: OptionalAddress = Field("", alias="from", description="One of the channel's senders, if not its usual one.")
    reply_to: Addresses = Field(default_factory=list, description="Where replies go, if not to the sender.")
    in_reply_to: MessageId = Field("", description="The Message-ID of the mail that this one answers.")
    references: References = Field(default_factory=list, description="The Message-IDs of the thread, oldest first.")
    thread: Annotated[list[ThreadMessage], Field(max_length=threads.MAX_MESSAGES), _THREAD] = Field(
        default_factory=list, description="The earlier messages, oldest first, for the reviewer. They are not sent."
    )
    quote: bool = Field(False, description="Whether the thread is sent too, quoted below the body.")
    list_unsubscribe: _UnsubscribeLinks = Field(
        default_factory=list, description="A mailto: address, or an https:// one that unsubscribes on a POST, or both."
    )
    subject: FilledLine = Field(max_length=998, description="One line.")
    attachments: Annotated[list[MailAttachment], Field(max_length=MAX_ATTACHMENTS), _ATTACHMENTS] = Field(
        default_factory=list, description="Files, each with a filename and content or content_base64."
    )
    markdown: _Markdown = Field(
        "", max_length=markdown.MAX_LENGTH, description="The body as Markdown, in place of text and html."
    )
    html: str = Field("", description="The body as HTML. Optional if text is given.")
    text: str = Field("", validate_default=True, description="The body as plain text.")
    # A fingerprint of the html and text that Sendoff made from `markdown`, to know them when they come back in an edit.
    rendered: SkipJsonSchema[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _copies_need_no_to(cls, value: Any) -> Any:
        """`to` has no default, since a payload that has none is stored with an empty one."""
        value = intake.embedded(value)
        if isinstance(value, dict) and value.get("to") is None and (value.get("cc") or value.get("bcc")):
            return intake.replaced(value, "to", [])
        return value

    @field_validator("text")
    @classmethod
    def _has_a_body(cls, text: str, info: ValidationInfo) -> str:
        # A field that failed is missing from `info.data`, and has a fault of its own.
        if not (text or any(info.data.get(name, True) for name in ("html", "markdown", "attachments"))):
            raise ValueError("is required, unless markdown, html or an attachment is given")
        return text

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        refuse(self._contradictions())
        return self

    def _contradictions(self) -> Iterator[tuple[intake.Path, str]]:
        total = len(self.to) + len(self.cc) + len(self.bcc)
        if not 0 < total <= MAX_RECIPIENTS:
            yield ("to",), f"together with cc and bcc must name 1 to {MAX_RECIPIENTS} recipients, not {total}"
        if self.quote and not self.thread:
            yield ("quote",), "needs a thread to quote"
        if self.rendered and not self.markdown:
            yield ("markdown",), "must not be empty; to send html or text in its place, leave out `rendered` too"
        ids = [file.content_id for file in self.attachments]
        for n, content_id in enumerate(ids):
            if content_id and content_id in ids[:n]:
                yield ("attachments", n, "content_id"), "is already that of another attachment"

    @property
    def envelope(self) -> list[str]:
        """Each recipient once, as a mail server is to get it."""
        return list(dict.fromkeys(mailbox(text).wire for text in (*self.to, *self.cc, *self.bcc)))

    @property
    def bodies(self) -> dict[str, str]:
        """The "plain" and "html" parts that it has, as they leave."""
        text, html = self.text, self.html
        if self.quote and (text or not html):
            text = threads.quoted_in_text(text, self.thread)
        if self.quote and html:
            html = threads.quoted_in_html(html, self.thread)
        return present(plain=text, html=html)

    @property
    def inline_files(self) -> list[MailAttachment]:
        """Those that the HTML shows. Any other is an ordinary attachment, or the recipient might never see it."""
        named = [file for file in self.attachments if file.content_id and not file.is_message]
        used = inline.content_ids(self.html) if named else []
        return [file for file in named if file.content_id in used]

    @property
    def one_click(self) -> bool:
        return any(link.startswith("https:") for link in self.list_unsubscribe)


def _fingerprint(html: str, text: str) -> str:
    return exact.sha256(exact.canonical([html, text]))[:16]


def _with_markdown_rendered(mail: Mail) -> Mail:
    """Any html and text that came along must be Sendoff's own, from this or earlier Markdown. Raises ValueError."""
    html, text = markdown.render(mail.markdown)
    are_current = mail.html in ("", html) and mail.text in ("", text)
    if not are_current and mail.rendered != _fingerprint(mail.html, mail.text):
        raise ValueError(
            "comes with an html or a text that was not made from it, so it is unclear which to send; "
            "leave out html and text, or else markdown and rendered"
        )
    return mail.model_copy(update={"html": html, "text": text, "rendered": _fingerprint(html, text)})


def as_written(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored payload without what was made from its Markdown."""
    if "rendered" not in stored:
        return stored
    return {name: value for name, value in stored.items() if name not in ("html", "text", "rendered")}


def _not_for_editing(stored: Mapping[str, Any]) -> list[str]:
    """The thread is the agent's account, and what Markdown makes is edited there."""
    unused = [name for name in ("markdown", "references", "list_unsubscribe") if name not in stored]
    hidden = ["thread", *unused, *(stored.keys() - as_written(dict(stored)).keys())]
    if "thread" not in stored:
        hidden.append("quote")
    return hidden


class MailSettings(Settings):
    sender: Address = Field(description="Such as Support <support@example.com>.")
    senders: list[Address] = Field(default_factory=list, description="Other senders that a mail may pick.")

    @property
    def identities(self) -> dict[str, str]:
        """For an adapter's destination: as whom it may send."""
        return present(sender=self.sender, senders="; ".join(self.senders))


S = TypeVar("S", bound=MailSettings)


class MailAdapter(Adapter[S, Mail]):
    payload_model = Mail
    form_layout = FormLayout(
        first=("to", "cc", "bcc", "subject"),
        multiline=("markdown", "text", "html"),
        labels={
            "html": "HTML",
            "reply_to": "Reply-To",
            "in_reply_to": "In-Reply-To",
            "list_unsubscribe": "List-Unsubscribe",
            "quote": "Quote the thread",
        },
        hidden=_not_for_editing,
    )

    @property
    def sender(self) -> Mailbox:
        """The usual one."""
        return mailbox(self.settings.sender)

    def sender_of(self, payload: Mail) -> Mailbox:
        """For the From header, the envelope and the Message-ID."""
        return mailbox(payload.sender or self.settings.sender)

    @property
    def _allowed_senders(self) -> list[str]:
        return [self.settings.sender, *self.settings.senders]

    def _listed_sender(self, given: str) -> str:
        """The channel's own spelling of it, or "" if it has none. An address alone gets its name from there."""
        wanted = mailbox(given)
        for allowed in map(mailbox, self._allowed_senders):
            if allowed.wire.lower() == wanted.wire.lower() and wanted.name in ("", allowed.name):
                return str(allowed)
        return ""

    def complete(self, payload: Mail, at: intake.Path) -> Mail:
        if payload.sender:
            payload = payload.model_copy(update={"sender": self._listed_sender(payload.sender) or payload.sender})
        if not payload.markdown:
            return payload
        try:
            return _with_markdown_rendered(payload)
        except ValueError as error:
            raise intake.Invalid([intake.fault((*at, "markdown"), str(error))]) from None

    def objections(self, payload: Mail) -> Iterator[tuple[intake.Path, str]]:
        if payload.sender and not self._listed_sender(payload.sender):
            yield ("from",), f"must be one of this channel's senders: {'; '.join(self._allowed_senders)}"

    def schema(self) -> dict[str, Any]:
        schema = super().schema()
        schema["properties"]["from"]["description"] = f"By default the first of: {'; '.join(self._allowed_senders)}"
        return schema

    def headline(self, payload: Mail) -> str:
        return payload.subject

    def recipients(self, payload: Mail) -> list[Recipient]:
        roles = {"To": payload.to, "Cc": payload.cc, "Bcc": payload.bcc}
        return [Recipient(role, to.address, to.name) for role, texts in roles.items() for to in map(mailbox, texts)]

    def preview(self, payload: Mail, precondition: Mapping[str, Any]) -> Preview:
        everyone = map(mailbox, (*payload.to, *payload.cc, *payload.bcc, *payload.reply_to))
        unsubscribe = "Unsubscribe in one click" if payload.one_click else "Unsubscribe"
        facts = {
            "From": payload.sender or self.settings.sender,
            "Subject": payload.subject,
            "Reply-To": ", ".join(payload.reply_to),
            "In-Reply-To": payload.in_reply_to,
            "References": " ".join(payload.references),
            unsubscribe: " ".join(payload.list_unsubscribe),
            "International domains": "; ".join(f"{a.address} is {a.wire}" for a in everyone if a.address != a.wire),
        }
        leaving = payload.bodies
        drafts = []
        if payload.markdown:
            drafts = [Body("Markdown", payload.markdown, "markdown")]
        elif payload.quote:
            drafts = _bodies(payload.text, payload.html)
        return Preview(
            "mail",
            f"Send to {count(len(payload.envelope), 'recipient')}",
            self.recipients(payload),
            list(present(**facts).items()),
            _bodies(leaving.get("plain", ""), leaving.get("html", "")),
            [shown for file in payload.attachments for shown in file.shown()],
            drafts=drafts,
            thread=[message.shown() for message in payload.thread],
            quotes_thread=payload.quote,
        )


def _bodies(text: str, html: str) -> list[Body]:
    return [body for body in (Body("Text", text), Body("HTML", html, "html")) if body.text]
