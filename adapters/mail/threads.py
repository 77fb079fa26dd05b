"""What makes a mail a reply: the Message-IDs that it refers to, and the earlier messages."""

import re
from email.utils import getaddresses
from html import escape
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from adapters.fields import present
from adapters.mail.addresses import mailbox, written
from adapters.preview import EarlierMessage
from content import intake, markdown
from content.html import markup

MAX_REFERENCES = 500
MAX_MESSAGES = 100


def _message_id(text: str) -> str:
    if not text.strip():
        return ""
    bare = re.sub("^<(.*)>$", r"\1", text.strip())
    if not re.fullmatch(r"[!-;=?-~]{1,400}@[!-;=?-~]{1,255}", bare):
        raise ValueError("must be one Message-ID, such as <abc@example.com>")
    return f"<{bare}>"


def _split_ids(items: Any) -> Any:
    """A whole References header is as good as a list."""
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return items
    words = re.findall(r"<[^<>]*+>|[^\s,<]++|<", " ".join(items))
    return list(dict.fromkeys(words))[: MAX_REFERENCES + 1]


MessageId = Annotated[str, AfterValidator(_message_id)]
References = Annotated[list[MessageId], Field(max_length=MAX_REFERENCES), BeforeValidator(_split_ids)]

# Mail that came in is taken as it is: it may be from MAILER-DAEMON, or to "undisclosed-recipients:;".
_Header = Annotated[
    str, Field(max_length=10_000), BeforeValidator(written), AfterValidator(lambda text: " ".join(text.split()))
]
_Headers = Annotated[list[_Header], Field(max_length=500)]


class ThreadMessage(intake.Loose):
    sender: Annotated[_Header, AfterValidator(intake.filled)] = Field(alias="from", description="Who wrote it.")
    to: _Headers = Field(default_factory=list)
    cc: _Headers = Field(default_factory=list)
    reply_to: _Headers = Field(default_factory=list)
    date: _Header = ""
    subject: _Header = ""
    text: str = Field("", description="Its body, as plain text.")

    @property
    def attribution(self) -> str:
        if self.date:
            return f"On {self.date}, {self.sender} wrote:"
        return f"{self.sender} wrote:"

    def shown(self) -> EarlierMessage:
        people = {"To": self.to, "Cc": self.cc, "Reply-To": self.reply_to}
        facts = present(**{label: ", ".join(texts) for label, texts in people.items()}, Subject=self.subject)
        headers = [self.sender, *self.to, *self.cc, *self.reply_to]
        addresses = [_as_recipients_are_spelled(address) for header in headers for address in _addresses_in(header)]
        return EarlierMessage(self.sender, self.date, self.text, list(facts.items()), addresses)


def _addresses_in(header: str) -> list[str]:
    try:
        return [address for _, address in getaddresses([header.replace(";", ",")]) if "@" in address]
    except RecursionError:  # comments inside comments
        return []


def _as_recipients_are_spelled(address: str) -> str:
    try:
        return mailbox(address).address
    except ValueError:
        return address


def quoted_in_text(text: str, thread: list[ThreadMessage]) -> str:
    quotations = [f"{each.attribution}\n{markdown.quoted(each.text)}" for each in reversed(thread)]
    return "\n\n".join([text.rstrip("\r\n"), *quotations]) + "\n"


def quoted_in_html(html: str, thread: list[ThreadMessage]) -> str:
    quotations = ""
    for message in reversed(thread):
        lines = "<br>\n".join(map(escape, message.text.splitlines()))
        quotations += f"<p>{escape(message.attribution)}</p>\n"
        quotations += f'<blockquote type="cite" style="{markdown.QUOTE_STYLE}">{lines}</blockquote>\n'
    return markup.appended(html, quotations)
