"""Reads delivery reports (RFC 3464, and RFC 6533 for addresses outside ASCII)."""

import base64
import quopri
import re
from email.message import Message
from email.parser import HeaderParser

from adapters.outcome import Bounce

MAX_BYTES = 256 * 1024  # fetch no more of a report: what follows is the body of the returned mail
MAX_RECIPIENTS = 1000
_STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_RETURNED_TYPES = ("message/rfc822", "text/rfc822-headers", "message/global", "message/global-headers")
_STATUS = re.compile(r"[45]\.[0-9]{1,3}\.[0-9]{1,3}(?![0-9])")
_ESCAPE = re.compile(r"\\x\{([0-9A-Fa-f]{2,6})\}")
_MESSAGE_ID = re.compile(r"<?([!-;=?A-~]{1,250}@[!-;=?A-~]{1,250})")


def is_report(head: bytes) -> bool:
    """Whether a mail with these headers is worth fetching. A report that somebody forwarded is not one."""
    return HeaderParser().parsestr(head.decode("latin-1")).get_content_type() == "multipart/report"


def parse(raw: bytes) -> list[Bounce]:
    """The failures that a mail reports. It may be cut short, and it may be anything at all."""
    report = HeaderParser().parsestr(raw[:MAX_BYTES].decode("latin-1").replace("\r\n", "\n"))
    parts = _parts(report)
    status = next((_text(part) for part in parts if part.get_content_type() in _STATUS_TYPES), "")
    returned = next((_text(part) for part in parts if part.get_content_type() in _RETURNED_TYPES), "")
    blocks = [HeaderParser().parsestr(block.strip()) for block in re.split(r"\n\s*\n", status)[:MAX_RECIPIENTS]]
    message_ids = _message_ids(report, blocks[0], HeaderParser().parsestr(returned.lstrip()))
    if not message_ids:
        return []
    bounces = []
    for block in blocks:
        if not _field(block, "Action").lower().startswith("failed"):
            continue
        code = _STATUS.match(_field(block, "Status"))
        reason = _without_type(_field(block, "Diagnostic-Code"))
        # Behind an alias, the final recipient is not the address that was written to.
        addresses = [_address(_field(block, name)) for name in ("Original-Recipient", "Final-Recipient")]
        for address in dict.fromkeys(filter(None, addresses)):
            bounces.append(Bounce(address, code[0] if code else "5.0.0", reason, message_ids))
    return bounces


def _parts(report: Message) -> list[Message]:
    """One level deep, with their bodies unparsed. The full parser would recurse into whatever was returned."""
    if report.get_content_type() != "multipart/report":
        return []
    try:
        boundary = report.get_boundary()
    except (ValueError, TypeError):  # parameters that pretend to be encoded
        return []
    if not boundary:
        return []
    pieces = re.split(rf"(?m)^--{re.escape(boundary)}(?:--)?[ \t]*$\n?", str(report.get_payload()), maxsplit=10)
    return [HeaderParser().parsestr(piece) for piece in pieces[1:]]


def _text(part: Message) -> str:
    data = str(part.get_payload()).encode("latin-1")
    encoding = _field(part, "Content-Transfer-Encoding").lower()
    if encoding == "quoted-printable":
        data = quopri.decodestring(data)
    elif encoding == "base64":
        letters = re.sub(rb"[^A-Za-z0-9+/]", b"", data)
        if len(letters) % 4 == 1:  # cut short
            letters = letters[:-1]
        data = base64.b64decode(letters + b"==")
    return data.decode(errors="replace").replace("\r\n", "\n")


def _field(block: Message, name: str) -> str:
    return " ".join(str(block.get(name, "")).split())


def _without_type(value: str) -> str:
    """These fields start with a type: "rfc822; ana@example.test", "smtp; 550 No such user"."""
    return re.sub(r"^[\w-]+ ?; ?", "", value)


def _address(value: str) -> str:
    address = _without_type(value).strip("<> ")
    if value.lower().startswith("utf-8"):
        address = _ESCAPE.sub(_unescaped, address)
    return address if "@" in address else ""


def _unescaped(escape: re.Match[str]) -> str:
    point = int(escape[1], 16)
    if point > 0x10FFFF or 0xD800 <= point <= 0xDFFF:
        return "\ufffd"
    return chr(point)


def _message_ids(report: Message, status: Message, returned: Message) -> tuple[str, ...]:
    named = [
        _field(returned, "Message-ID"),
        _field(returned, "X-Google-Original-Message-ID"),  # where Gmail keeps an id that it replaced
        _field(status, "X-Original-Message-ID"),
    ]
    if not any(named):
        # Not the returned mail's own In-Reply-To or References, which name other mails.
        named = [_field(report, "In-Reply-To")]
    found = filter(None, map(_MESSAGE_ID.match, named))
    return tuple(dict.fromkeys(f"<{each[1]}>" for each in found))
