"""Sends an approved mail through an SMTP server, to all of its recipients or to none, and looks it up over IMAP."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from pydantic import SecretStr, model_validator

from adapters.base import Parcel, Site
from adapters.fields import Credential, Host, Line, Port, present, refuse
from adapters.mail import mime
from adapters.mail.imap import ImapAccount, ImapLookup
from adapters.mail.login import Login
from adapters.mail.payload import Mail, MailAdapter, MailSettings
from adapters.mail.smtp_session import Security, Session
from adapters.oauth import OAuth
from adapters.outcome import Finding, Outcome, OutcomeError, Presence, Verdict

SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_SES_HOST = re.compile(r"email-smtp(-fips)?\.[\w-]+\.(amazonaws\.com|api\.aws)\.?", re.IGNORECASE)


class SmtpSettings(MailSettings):
    host: Host
    port: Port | None = None
    security: Security = "starttls"
    username: Line = ""
    password: Credential = SecretStr("")
    oauth: OAuth | None = None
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

    def __init__(self, settings: SmtpSettings, site: Site) -> None:
        super().__init__(settings, site)
        self.login = Login().overridden_by(settings, site, settings.ca_file)
        self._sent_mail = None
        if settings.lookup:
            self._sent_mail = ImapAccount(settings.lookup, self.login, site, settings.ca_file)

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
        assert self.settings.lookup and self._sent_mail
        message_id = mime.message_id(request_id, self.sender)
        return self._sent_mail.find_sent(message_id, self.settings.lookup.folder, deadline)
