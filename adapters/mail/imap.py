"""Reads a mailbox over IMAP, signed in with a password or with OAuth."""

import base64
import imaplib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from adapters.base import Lookup, Section, Site
from adapters.fields import Credential, Host, Line, Port
from adapters.mail.login import Login
from adapters.mail.payload import quoted
from adapters.mail.smtp_session import Security
from adapters.network import sockets
from adapters.oauth import OAuth, xoauth2
from adapters.outcome import Finding, OutcomeError, Presence
from content.masking import excerpt

ERRORS = (OSError, UnicodeError, imaplib.IMAP4.error, OutcomeError)  # all that reading a mailbox may raise
_IMAP_PORTS = {"starttls": 143, "tls": 993, "none": 143}
_SENT_FOLDER = re.compile(rb'\([^)]*\\Sent\b[^)]*\) (?:"\\?."|NIL) (.+)', re.IGNORECASE)


class ImapSettings(Section):
    host: Host = Field(description="The IMAP server.")
    port: Port | None = Field(None, description="By default 993, or 143 without tls.")
    security: Security = "tls"
    username: Line = Field("", description="By default, that of the SMTP server.")
    password: Credential | None = Field(None, description="By default, that of the SMTP server.")
    oauth: OAuth | None = None


class ImapLookup(ImapSettings, Lookup):
    folder: Line = Field("", description="By default, the one that the server marks as Sent.")


class ImapClient(imaplib.IMAP4):
    sock: Any

    def __init__(self, settings: ImapSettings, ca_file: Path | None, deadline: float) -> None:
        self.settings = settings
        self.ca_file = ca_file
        self.deadline = deadline
        super().__init__(settings.host, settings.port or _IMAP_PORTS[settings.security])

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        self.host = host
        self.sock = sockets.connect(host, port, self.deadline)
        if self.settings.security == "tls":
            self.sock = sockets.start_tls(self.sock, host, "imap", self.ca_file)

    def sign_in(self, login: Login) -> None:
        if self.settings.security == "starttls":
            self.starttls(sockets.tls_context("imap", self.ca_file))
        if login.tokens:
            token = login.tokens.get(self.deadline)
            try:
                self._present(login.username, token)
            except self.abort:
                raise
            except self.error:  # it may have been revoked before its time
                login.tokens.refused(token)
                self._present(login.username, login.tokens.get(self.deadline))
        elif "AUTH=PLAIN" in self.capabilities:
            self.authenticate("PLAIN", lambda _: f"\0{login.username}\0{login.password}".encode())
        else:
            self.login(quoted(login.username), login.password)

    def _present(self, username: str, token: str) -> None:
        # A second challenge holds an error, and wants an empty answer.
        answers = iter([xoauth2(username, token).encode()])
        self.authenticate("XOAUTH2", lambda _: next(answers, b""))

    def uids_of(self, message_id: str, folder: str) -> list[bytes]:
        ok(self.select(self._sent_folder(folder), readonly=True))
        # Gmail may replace a Message-ID, and then keeps ours in a header of its own.
        headers = [f"HEADER {name} {quoted(message_id)}" for name in ("Message-ID", "X-Google-Original-Message-ID")]
        return b" ".join(filter(None, ok(self.uid("SEARCH", "OR", *headers)))).split()

    def _sent_folder(self, folder: str) -> str:
        if folder:
            return folder_name(folder)
        marked = (_SENT_FOLDER.fullmatch(line) for line in ok(self.list()) if isinstance(line, bytes))
        return next((found[1].decode() for found in marked if found), "Sent")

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


class ImapAccount:
    """One account on an IMAP server. Whatever its settings leave out of the sign-in is the SMTP server's."""

    def __init__(self, settings: ImapSettings, smtp_login: Login, site: Site, ca_file: str) -> None:
        self.settings = settings
        self.login = smtp_login.overridden_by(settings, site, ca_file)
        self._ca_file = site.file(ca_file)

    @contextmanager
    def opened(self, deadline: float) -> Iterator[ImapClient]:
        """Raises one of `ERRORS`."""
        with ImapClient(self.settings, self._ca_file, deadline) as client:
            client.sign_in(self.login)
            yield client

    def find_sent(self, message_id: str, folder: str, deadline: float) -> Finding:
        try:
            with self.opened(deadline) as client:
                found = client.uids_of(message_id, folder)
        except ERRORS as error:
            detail = f"Could not search the Sent folder at {self.settings.host}: {why(error)}."
            return Finding(Presence.UNSURE, excerpt(detail), _error_text(error))
        if found and found[0].isdigit():
            return Finding(Presence.FOUND, f"The Sent folder holds {message_id}.", f"UID {found[0].decode()}")
        return Finding(Presence.ABSENT, f"The Sent folder does not hold {message_id}.")


def why(error: Exception) -> str:
    """One of `ERRORS`, to end a sentence with."""
    return (excerpt(_error_text(error), 400) or sockets.reason(error)).rstrip(".")


def _error_text(error: Exception) -> str:
    """The server's, if any. imaplib passes some replies on as bytes."""
    if not isinstance(error, imaplib.IMAP4.error):
        return ""
    if error.args and isinstance(error.args[0], bytes):
        return excerpt(error.args[0].decode(errors="replace"))
    return excerpt(str(error))


def ok(answer: tuple[str, list[Any]]) -> list[Any]:
    if answer[0] != "OK":
        raise imaplib.IMAP4.error(b" ".join(filter(None, answer[1])).decode(errors="replace"))
    return answer[1]


def folder_name(name: str) -> str:
    """In IMAP's modified UTF-7 (RFC 3501, 5.1.3)."""

    def encoded(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return quoted(re.sub(r"[^ -~]+", encoded, name.replace("&", "&-")))
