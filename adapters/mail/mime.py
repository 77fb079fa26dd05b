"""The bytes of a mail.

Written out here because `EmailMessage` changes what it is given: it decodes text that resembles an encoded word,
rewrites line ends and adds a final one. In base64, every part arrives byte for byte.
"""

import base64
import re
from datetime import datetime
from email.header import Header
from email.utils import format_datetime
from urllib.parse import quote

from adapters.fields import present
from adapters.mail.payload import Mail, MailAttachment, Mailbox, mailbox, quoted_name

CRLF = "\r\n"
_PLAIN = re.compile(r"[!-~]+(?: [!-~]+)*")


def message_id(request_id: str, sender: Mailbox) -> str:
    return f"<{request_id}@{sender.wire.rpartition('@')[2]}>"


def _is_plain(text: str) -> bool:
    return len(text) < 900 and "=?" not in text and bool(_PLAIN.fullmatch(text))


def address_header(box: Mailbox) -> str:
    if not box.name:
        return box.wire
    if _is_plain(box.name):
        return f"{quoted_name(box.name)} <{box.wire}>"
    # One encoded word however long: readers disagree on whether a split in a name stands for a space.
    return f"=?utf-8?b?{base64.b64encode(box.name.encode()).decode()}?= <{box.wire}>"


def thread_headers(mail: Mail) -> dict[str, str]:
    return present(**{"In-Reply-To": mail.in_reply_to, "References": mail.in_reply_to})


def _addresses(texts: list[str]) -> str:
    return f",{CRLF} ".join(address_header(mailbox(text)) for text in texts)


def _subject(text: str) -> str:
    return text if _is_plain(text) else Header(text, "utf-8", header_name="Subject").encode(linesep=CRLF)


def _filename(name: str) -> str:
    if _is_plain(name) and not re.search('["<]', name):
        return f'filename="{name}"'
    pieces = [quote(name[start : start + 60], safe="") for start in range(0, len(name), 60)]
    if len(pieces) == 1:
        return f"filename*=utf-8''{pieces[0]}"
    pieces[0] = f"utf-8''{pieces[0]}"
    return f";{CRLF} ".join(f"filename*{n}*={piece}" for n, piece in enumerate(pieces))


def _head(headers: dict[str, str]) -> bytes:
    return "".join(f"{name}: {value}{CRLF}" for name, value in headers.items() if value).encode()


def _part(content_type: str, data: bytes, disposition: str = "") -> bytes:
    headers = {"Content-Type": content_type, "Content-Transfer-Encoding": "base64", "Content-Disposition": disposition}
    return _head(headers) + b"\r\n" + base64.encodebytes(data).replace(b"\n", b"\r\n")


def _attachment(file: MailAttachment) -> bytes:
    return _part(file.full_type, file.data, f"attachment;{CRLF} {_filename(file.filename)}")


def _multipart(kind: str, parts: list[bytes]) -> bytes:
    if len(parts) == 1:
        return parts[0]
    boundary = f"=_sendoff_{kind}"  # no line of base64, and no header, can start with two dashes
    head = _head({"Content-Type": f'multipart/{kind}; boundary="{boundary}"'})
    delimiter = f"{CRLF}--{boundary}{CRLF}".encode()
    return delimiter.join([head, *parts]) + f"{CRLF}--{boundary}--{CRLF}".encode()


def message(mail: Mail, sender: Mailbox, request_id: str, date: datetime) -> bytes:
    """ASCII, unless an address has other characters before its @. Bcc appears nowhere."""
    headers = {
        "From": address_header(sender),
        "To": _addresses(mail.to) or "undisclosed-recipients:;",
        "Cc": _addresses(mail.cc),
        "Reply-To": _addresses(mail.reply_to),
        "Subject": _subject(mail.subject),
        "Date": format_datetime(date),
        "Message-ID": message_id(request_id, sender),
        **thread_headers(mail),
        "MIME-Version": "1.0",
    }
    bodies = present(plain=mail.text, html=mail.html) or {"plain": ""}
    body = _multipart("alternative", [_part(f"text/{k}; charset=utf-8", text.encode()) for k, text in bodies.items()])
    return _head(headers) + _multipart("mixed", [body, *map(_attachment, mail.attachments)])
