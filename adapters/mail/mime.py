"""The bytes of a mail.

Written out here because `EmailMessage` changes what it is given: it decodes text that resembles an encoded word,
rewrites line ends and adds a final one. In base64, every part arrives byte for byte.
"""

import base64
import hashlib
import re
from datetime import datetime
from email.header import Header
from email.utils import format_datetime
from urllib.parse import quote

from adapters.fields import present
from adapters.mail.addresses import Mailbox, mailbox, quoted_name
from adapters.mail.attachments import MailAttachment
from adapters.mail.payload import Mail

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


def extra_headers(mail: Mail, space: str = " ") -> dict[str, str]:
    """Those for which a provider's API has no field. `space` stands between the items of one."""
    references = dict.fromkeys(filter(None, [*mail.references, mail.in_reply_to]))
    headers = {
        "In-Reply-To": mail.in_reply_to,
        "References": space.join(references),
        "List-Unsubscribe": f",{space}".join(f"<{link}>" for link in mail.list_unsubscribe),
    }
    if mail.one_click:
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"  # RFC 8058
    return present(**headers)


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


def _part(content_type: str, data: bytes, more: dict[str, str] | None = None) -> bytes:
    headers = {"Content-Type": content_type, "Content-Transfer-Encoding": "base64", **(more or {})}
    return _head(headers) + b"\r\n" + base64.encodebytes(data).replace(b"\n", b"\r\n")


def _unencoded(data: bytes) -> dict[str, str]:
    return {"Content-Transfer-Encoding": "" if data.isascii() else "8bit"}


def _file(file: MailAttachment, disposition: str) -> bytes:
    headers = {"Content-Disposition": f"{disposition};{CRLF} {_filename(file.filename)}"}
    if file.content_id:
        headers["Content-ID"] = f"<{file.content_id}>"
    if not file.is_message:
        return _part(file.full_type, file.data, headers)
    # RFC 2046 allows no base64 here, and mail programs would not open it.
    data = re.sub(rb"\r?\n", b"\r\n", file.data)
    return _head({"Content-Type": file.content_type, **_unencoded(data), **headers}) + b"\r\n" + data


def _multipart(kind: str, parts: list[bytes], parameters: str = "") -> bytes:
    if len(parts) == 1:
        return parts[0]
    boundary = f"=_sendoff_{kind}"  # no line of base64, and no header, can start with two dashes
    inside = b"".join(parts)
    if f"--{boundary}".encode() in inside and b"Content-Type: message/rfc822\r\n" in inside:
        boundary = f"=_{hashlib.sha256(inside).hexdigest()[:32]}"  # it forwards a mail that Sendoff wrote
    head = _head({"Content-Type": f'multipart/{kind}; boundary="{boundary}"{parameters}', **_unencoded(inside)})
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
        **extra_headers(mail, f"{CRLF} "),
        "MIME-Version": "1.0",
    }
    texts = mail.bodies or {"plain": ""}
    bodies = {kind: _part(f"text/{kind}; charset=utf-8", text.encode()) for kind, text in texts.items()}
    pictures = mail.inline_files
    if pictures:
        related = [bodies["html"], *(_file(picture, "inline") for picture in pictures)]
        bodies["html"] = _multipart("related", related, '; type="text/html"')
    attachments = [_file(file, "attachment") for file in mail.attachments if file not in pictures]
    return _head(headers) + _multipart("mixed", [_multipart("alternative", list(bodies.values())), *attachments])
