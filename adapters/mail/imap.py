"""Looks for a mail in an IMAP Sent folder, where some providers file what they accepted over SMTP."""

import base64
import imaplib
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from adapters.base import Lookup
from adapters.fields import Credential, Host, Line, Port
from adapters.mail.payload import quoted
from adapters.mail.smtp_session import Security
from adapters.network import sockets
from adapters.outcome import Finding, Presence
from content.masking import excerpt

_PORTS = {"starttls": 143, "tls": 993, "none": 143}
_SENT_FOLDER = re.compile(rb'\([^)]*\\Sent\b[^)]*\) (?:"\\?."|NIL) (.+)', re.IGNORECASE)


class ImapLookup(Lookup):
    host: Host
    port: Port | None = None
    security: Security = "tls"
    username: Line = ""  # by default, those of the SMTP server
    password: Credential | None = None
    folder: Line = ""  # by default, the one that the server marks as Sent


def find(imap: ImapLookup, ca_file: Path | None, message_id: str, deadline: float) -> Finding:
    # Gmail may replace a Message-ID, and then keeps ours in a header of its own.
    headers = [f"HEADER {name} {quoted(message_id)}" for name in ("Message-ID", "X-Google-Original-Message-ID")]
    try:
        with _Client(imap, ca_file, deadline) as client:
            client.sign_in()
            _ok(client.select(_folder_name(imap.folder) if imap.folder else _marked_as_sent(client), readonly=True))
            found = b" ".join(filter(None, _ok(client.uid("SEARCH", "OR", *headers)))).split()
    except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
        said = _words_of(error)
        why = excerpt(said, 400).rstrip(".") or sockets.reason(error)
        return Finding(Presence.UNSURE, excerpt(f"Could not search the Sent folder at {imap.host}: {why}."), said)
    if found and found[0].isdigit():
        return Finding(Presence.FOUND, f"The Sent folder holds {message_id}.", f"UID {found[0].decode()}")
    return Finding(Presence.ABSENT, f"The Sent folder does not hold {message_id}.")


class _Client(imaplib.IMAP4):
    sock: Any

    def __init__(self, settings: ImapLookup, ca_file: Path | None, deadline: float) -> None:
        self.settings = settings
        self.ca_file = ca_file
        self.deadline = deadline
        super().__init__(settings.host, settings.port or _PORTS[settings.security])

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        self.host = host
        self.sock = sockets.connect(host, port, self.deadline)
        if self.settings.security == "tls":
            self.sock = sockets.start_tls(self.sock, host, "imap", self.ca_file)

    def sign_in(self) -> None:
        assert self.settings.password is not None
        username, password = self.settings.username, self.settings.password.get_secret_value()
        if self.settings.security == "starttls":
            self.starttls(sockets.tls_context("imap", self.ca_file))
        if "AUTH=PLAIN" in self.capabilities:
            self.authenticate("PLAIN", lambda _: f"\0{username}\0{password}".encode())
        else:
            self.login(quoted(username), password)

    def read(self, size: int) -> bytes:
        if size > sockets.MAX_RECEIVED:
            raise self.abort("the reply is too long")
        return self.sock.makefile("rb", buffering=1).read(size)

    def readline(self) -> bytes:
        return self.sock.makefile("rb", buffering=1).readline()  # never ahead, since STARTTLS replaces the socket

    def shutdown(self) -> None:
        self.sock.close()

    def __exit__(self, *_: object) -> None:
        self.sock.deadline = min(self.deadline, time.monotonic() + 1)
        with suppress(OSError, self.error):
            self.logout()
        self.shutdown()


def _words_of(error: Exception) -> str:
    """The server's, if any. imaplib passes some replies on as bytes."""
    if not isinstance(error, imaplib.IMAP4.error):
        return ""
    if error.args and isinstance(error.args[0], bytes):
        return excerpt(error.args[0].decode(errors="replace"))
    return excerpt(str(error))


def _ok(answer: tuple[str, list[Any]]) -> list[Any]:
    if answer[0] != "OK":
        raise imaplib.IMAP4.error(b" ".join(filter(None, answer[1])).decode(errors="replace"))
    return answer[1]


def _marked_as_sent(client: _Client) -> str:
    marked = (_SENT_FOLDER.fullmatch(line) for line in _ok(client.list()) if isinstance(line, bytes))
    return next((found[1].decode() for found in marked if found), "Sent")


def _folder_name(name: str) -> str:
    """In IMAP's modified UTF-7 (RFC 3501, 5.1.3)."""

    def encoded(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return quoted(re.sub(r"[^ -~]+", encoded, name.replace("&", "&-")))
