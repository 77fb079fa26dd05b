"""Looks for a mail in an IMAP Sent folder, where some providers file what they accepted over SMTP."""

import base64
import imaplib
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adapters.mail.addresses import quoted
from adapters.mail.smtp_session import Security
from adapters.network import sockets
from adapters.outcome import Finding, Presence
from content.masking import excerpt

_SENT_FOLDER = re.compile(rb'\([^)]*\\Sent\b[^)]*\) (?:"\\?."|NIL) (.+)', re.IGNORECASE)


@dataclass(frozen=True)
class SentFolder:
    host: str
    port: int
    security: Security
    ca_file: Path | None
    username: str
    password: str = field(repr=False)
    folder: str  # empty for the one that the server marks as Sent

    def find(self, message_id: str, deadline: float) -> Finding:
        # Gmail may replace a Message-ID, and then keeps ours in a header of its own.
        headers = [f"HEADER {name} {quoted(message_id)}" for name in ("Message-ID", "X-Google-Original-Message-ID")]
        try:
            with _Client(self, deadline) as client:
                self._open(client)
                found = b" ".join(filter(None, _ok(client.uid("SEARCH", "OR", *headers)))).split()
        except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
            return self._unsure(error)
        if found and found[0].isdigit():
            return Finding(Presence.FOUND, f"The Sent folder holds {message_id}.", f"UID {found[0].decode()}")
        return Finding(Presence.ABSENT, f"The Sent folder does not hold {message_id}.")

    def _open(self, client: "_Client") -> None:
        if self.security == "starttls":
            client.starttls(sockets.tls_context("imap", self.ca_file))
        if "AUTH=PLAIN" in client.capabilities:
            client.authenticate("PLAIN", lambda _: f"\0{self.username}\0{self.password}".encode())
        else:
            client.login(quoted(self.username), self.password)
        _ok(client.select(_folder_name(self.folder) if self.folder else _marked_as_sent(client), readonly=True))

    def _unsure(self, error: Exception) -> Finding:
        said = _words_of(error) if isinstance(error, imaplib.IMAP4.error) else ""
        why = excerpt(said, 400).rstrip(".") or sockets.reason(error)
        return Finding(Presence.UNSURE, excerpt(f"Could not search the Sent folder at {self.host}: {why}."), said)


class _Client(imaplib.IMAP4):
    sock: Any

    def __init__(self, folder: SentFolder, deadline: float) -> None:
        self.folder = folder
        self.deadline = deadline
        super().__init__(folder.host, folder.port)

    def _create_socket(self, timeout: Any) -> Any:
        sock = sockets.connect(self.host, self.port, self.deadline)
        if self.folder.security != "tls":
            return sock
        with sock:
            return sockets.tls_context("imap", self.folder.ca_file).wrap_socket(sock, server_hostname=self.host)

    def read(self, size: int) -> bytes:
        if size > sockets.MAX_RECEIVED:
            raise self.abort("the reply is too long")
        return super().read(size)

    def __exit__(self, *_: object) -> None:
        self.sock.deadline = min(self.deadline, time.monotonic() + 1)
        with suppress(OSError, self.error):
            self.logout()
        with suppress(OSError):
            self.shutdown()


def _words_of(error: Exception) -> str:
    """imaplib passes some replies on as bytes."""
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
