"""A real SMTP server that keeps what it gets, and the page that shows it."""

import asyncio
import email
import email.policy
import socket
import time
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope, Session
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from content.html import markup
from sendoff.config import config
from sendoff.demo.samples import LOST_REPLY_SUBJECT


def _folder() -> Path:
    return config().home / "mailbox"


def _read(raw: bytes) -> EmailMessage:
    return email.message_from_string(raw.decode(errors="replace"), policy=email.policy.default)


class _Handler:
    dropped = False

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        raw = f"Delivered-To: {', '.join(envelope.rcpt_tos)}\r\n".encode() + (envelope.original_content or b"")
        (_folder() / f"{time.time_ns()}.eml").write_bytes(raw)
        if server.transport and not self.dropped and _read(raw)["Subject"] == LOST_REPLY_SUBJECT:
            self.dropped = True
            server.transport.close()  # the mail has arrived, but the sender never hears so
        return "250 2.0.0 Kept in the test mailbox"


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        handler = _Handler()
        loop = asyncio.get_running_loop()
        server = await loop.create_server(lambda: SMTP(handler, hostname="demo", enable_SMTPUTF8=True), sock=listener)
        await server.serve_forever()

    _folder().mkdir(exist_ok=True)
    asyncio.run(forever())


def page(request: HttpRequest) -> HttpResponse:
    newest = sorted(_folder().glob("*.eml"), reverse=True)[:100]
    return render(request, "demo/mailbox.html", {"mails": [_shown(_read(path.read_bytes())) for path in newest]})


def _shown(message: EmailMessage) -> dict[str, Any]:
    body = message.get_body(("plain", "html"))
    text = body.get_content() if body else ""
    if body and body.get_content_subtype() == "html":
        text = markup.read(text).text
    headers = ("From", "To", "Cc", "Delivered-To", "Date", "Message-ID")
    return {
        "subject": message["Subject"],
        "headers": [(name, message[name]) for name in headers if name in message],
        "text": text,
        "attachments": [part.get_filename() for part in message.iter_attachments()],
    }
