"""Sends an approved mail through an SMTP server, to all of its recipients or to none, and looks it up over IMAP."""

import base64
import imaplib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import SecretStr, model_validator

from adapters.base import Lookup, Parcel
from adapters.fields import Credential, Host, Line, Port, present, refuse
from adapters.mail import mime
from adapters.mail.payload import Mail, MailAdapter, MailSettings, quoted
from adapters.mail.smtp_session import Security, Session
from adapters.network import sockets
from adapters.outcome import Finding, Outcome, OutcomeError, Presence, Verdict
from content.masking import excerpt

_IMAP_PORTS = {"starttls": 143, "tls": 993, "none": 143}
_SENT_FOLDER = re.compile(rb'\([^)]*\\Sent\b[^)]*\) (?:"\\?."|NIL) (.+)', re.IGNORECASE)
SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SES_HOST = re.compile(r"email-smtp(-fips)?\.[\w-]+\.(amazonaws\.com|api\.aws)\.?", re.IGNORECASE)


class ImapLookup(Lookup):
    host: Host
    port: Port | None = None
    security: Security = "tls"
    username: Line = ""  # by default, those of the SMTP server
    password: Credential | None = None
    folder: Line = ""  # by default, the one that the server marks as Sent


class _ImapClient(imaplib.IMAP4):
    sock: Any

    def __init__(self, settings: ImapLookup, ca_file: Path | None, deadline: float) -> None:
        self.settings = settings
        self.ca_file = ca_file
        self.deadline = deadline
        super().__init__(settings.host, settings.port or _IMAP_PORTS[settings.security])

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

    def uids_of(self, message_id: str) -> list[bytes]:
        _ok(self.select(self._sent_folder(), readonly=True))
        # Gmail may replace a Message-ID, and then keeps ours in a header of its own.
        headers = [f"HEADER {name} {quoted(message_id)}" for name in ("Message-ID", "X-Google-Original-Message-ID")]
        return b" ".join(filter(None, _ok(self.uid("SEARCH", "OR", *headers)))).split()

    def _sent_folder(self) -> str:
        if self.settings.folder:
            return _folder_name(self.settings.folder)
        marked = (_SENT_FOLDER.fullmatch(line) for line in _ok(self.list()) if isinstance(line, bytes))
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


def _imap_error_text(error: Exception) -> str:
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


def _folder_name(name: str) -> str:
    """In IMAP's modified UTF-7 (RFC 3501, 5.1.3)."""

    def encoded(run: re.Match[str]) -> str:
        return "&" + base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=") + "-"

    return quoted(re.sub(r"[^ -~]+", encoded, name.replace("&", "&-")))


class SmtpSettings(MailSettings):
    host: Host
    port: Port | None = None
    security: Security = "starttls"
    username: Line = ""
    password: Credential = SecretStr("")
    ca_file: str = ""
    lookup: ImapLookup | None = None

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        if bool(self.username) != bool(self.password):
            missing = "password" if self.username else "username"
            refuse([((missing,), "is missing: give username and password, or neither")])
        if self.lookup and not ((self.lookup.username or self.username) and (self.lookup.password or self.password)):
            refuse([(("lookup",), "needs a username and a password")])
        return self


class SmtpAdapter(MailAdapter[SmtpSettings]):
    settings_model = SmtpSettings
    concurrency = 3  # Microsoft 365 takes no more connections for one mailbox

    @property
    def port(self) -> int:
        return self.settings.port or SMTP_PORTS[self.settings.security]

    def destination(self) -> dict[str, str]:
        settings = self.settings
        server = f"{settings.host}:{self.port}"
        return present(host=server, username=settings.username, sender=settings.sender, account=settings.account)

    def send(self, parcel: Parcel[Mail]) -> Outcome:
        # Dated now: mail approved days after it was written would sort as old, and spam filters count that.
        message = mime.message(parcel.payload, self.sender, parcel.request_id, datetime.now(UTC))
        recipients = parcel.payload.envelope
        return self._in_session(parcel.deadline, lambda smtp: smtp.deliver(self.sender.wire, recipients, message))

    def look_up(self, parcel: Parcel[Mail]) -> Finding:
        return self._find(parcel.request_id, parcel.deadline)

    def where_to_check(self, request_id: str) -> str:
        if _SES_HOST.fullmatch(self.settings.host):
            return (
                "Amazon SES replaces the Message-ID with an id of its own, shown as the remote id once it has "
                "answered. Search its sending events for that id, or else by recipient and time; or ask a recipient."
            )
        return (
            f"Search the log of {self.settings.host}, or the Sent folder of {self.sender.address}, for the "
            f"Message-ID {mime.message_id(request_id, self.sender)}. A server that replaces the Message-ID names "
            "its own id in its reply. Or ask a recipient."
        )

    def probe(self, deadline: float) -> Outcome:
        reached = "Signed in" if self.settings.username else "Connected"
        done = Outcome(Verdict.DONE, f"{reached} to {self.settings.host}.")
        outcome = self._in_session(deadline, lambda _: done)
        if outcome is done and self.settings.lookup:
            finding = self._find("probe", deadline)
            if finding.presence is Presence.UNSURE:
                return Outcome(Verdict.UNREACHABLE, finding.detail, reply=finding.reply)
        return outcome

    def _in_session(self, deadline: float, once_open: Callable[[Session], Outcome]) -> Outcome:
        settings = self.settings
        domain = self.sender.wire.rpartition("@")[2]
        session = Session(settings.host, settings.security, self.site.file(settings.ca_file), domain, deadline)
        try:
            session.open(self.port, settings.username, settings.password.get_secret_value())
            return once_open(session)
        except OutcomeError as refusal:
            return refusal.outcome
        except OSError as error:
            return session.broken(error)
        finally:
            session.leave()

    def _find(self, request_id: str, deadline: float) -> Finding:
        """Search the Sent folder."""
        settings = self.settings
        assert settings.lookup
        login = {name: getattr(settings.lookup, name) or getattr(settings, name) for name in ("username", "password")}
        imap = settings.lookup.model_copy(update=login)
        message_id = mime.message_id(request_id, self.sender)
        try:
            with _ImapClient(imap, self.site.file(settings.ca_file), deadline) as client:
                client.sign_in()
                found = client.uids_of(message_id)
        except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
            said = _imap_error_text(error)
            why = excerpt(said, 400).rstrip(".") or sockets.reason(error)
            return Finding(Presence.UNSURE, excerpt(f"Could not search the Sent folder at {imap.host}: {why}."), said)
        if found and found[0].isdigit():
            return Finding(Presence.FOUND, f"The Sent folder holds {message_id}.", f"UID {found[0].decode()}")
        return Finding(Presence.ABSENT, f"The Sent folder does not hold {message_id}.")
