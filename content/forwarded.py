"""Reads a whole mail that is attached to another, for the person who reviews it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.errors import MessageError
from email.header import decode_header, make_header
from email.message import Message
from functools import lru_cache

from content import intake
from content.html import markup

# The parser compares every line with the boundary of every part around it.
MAX_LINES = 200_000
MAX_CONTAINERS = 30
MAX_PARTS = 200
MAX_HEADER = 5000

_CONTAINER = re.compile(rb"^content-type:\s*+(?:multipart|message)/", re.IGNORECASE | re.MULTILINE)
_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")


@dataclass
class Forwarded:
    passages: list[str] = field(default_factory=list)
    files: list[tuple[str, str, bytes]] = field(default_factory=list)  # each a name, a type and the content

    @property
    def text(self) -> str:
        return intake.printable("\n\n".join(filter(None, self.passages)))


@lru_cache(maxsize=4)
def read(data: bytes) -> Forwarded:
    """Raises ValueError."""
    if data.count(b"\n") > MAX_LINES or len(_CONTAINER.findall(data)) > MAX_CONTAINERS:
        raise ValueError("has too many lines or parts")
    message = message_from_bytes(data)
    if not any(name in message for name in _HEADERS):
        raise ValueError("does not start with a mail's headers, such as From and Subject")
    parts = list(message.walk())
    if len(parts) > MAX_PARTS:
        raise ValueError("has too many lines or parts")
    found = Forwarded()
    for part in parts:
        found.passages.append(_heading(part))
        if not part.is_multipart():
            _add(found, part)
    return found


def _heading(part: Message) -> str:
    shown = [(name.title(), value) for name, value in part.raw_items() if name.title() in _HEADERS]
    return "\n".join(f"{name}: {_decoded(value)}" for name, value in shown)


def _decoded(header: str) -> str:
    text = " ".join(header.encode(errors="surrogateescape").decode(errors="replace").split())
    if text.isascii() and len(text) <= MAX_HEADER:
        with suppress(LookupError, ValueError, MessageError):
            text = str(make_header(decode_header(text)))
    return intake.printable(" ".join(text.split()))


def _add(found: Forwarded, part: Message) -> None:
    content, kind = part.get_payload(decode=True), part.get_content_type()
    assert isinstance(content, bytes)
    name = _decoded(part.get_filename(""))
    if name or kind not in ("text/plain", "text/html"):
        found.files.append((name or "unnamed", _decoded(kind), content))
        return
    try:
        text = content.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        text = content.decode(errors="replace")
    if kind == "text/plain":
        found.passages.append(text.replace("\r\n", "\n").strip())
        return
    reading = markup.read(text)
    if reading.text.split() != " ".join(found.passages[-2:]).split():  # usually it repeats the text part
        found.passages.append(reading.text)
    found.passages.append("\n".join(f"{link.text} → {link.target}" for link in reading.links))
