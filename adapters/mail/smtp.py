"""Sends an approved mail through an SMTP server, to all of its recipients or to none, and looks it up over IMAP."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from pydantic import Field, SecretStr, model_validator

from adapters.base import Parcel, Site
from adapters.fields import Credential, Host, Line, Port, present, refuse
from adapters.mail import imap_bounces, mime, providers
from adapters.mail.imap import ImapAccount, ImapLookup
from adapters.mail.login import Login
from adapters.mail.payload import Mail, MailAdapter, MailSettings
from adapters.mail.smtp_pool import Pool
from adapters.mail.smtp_session import Security, Session
from adapters.oauth import OAuth
from adapters.outcome import BounceBatch, Finding, Outcome, OutcomeError, Presence, Verdict

SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class SmtpSettings(MailSettings):
    host: Host = Field(description="The SMTP server, such as smtp.example.com.")
    port: Port | None = Field(None, description="By default 587 for starttls, 465 for tls and 25 for none.")
    security: Security = Field("starttls", description="With none, passwords and mail travel unencrypted.")
    username: Line = Field("", description="If the server asks for a sign-in.")
    password: Credential = SecretStr("")
    oauth: OAuth | None = Field(None, description="Sign in with OAuth 2, in place of a password.")
    ca_file: str = Field("", description="A file with the only certificate authorities to trust.")
    lookup: ImapLookup | None = Field(None, description="Search the Sent folder for a mail whose reply was lost.")
    bounces: imap_bounces.ImapBounces | None = Field(None, description="Read delivery reports from a mailbox.")

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        if self.oauth and self.password:
            refuse([(("password",), "does not go with oauth")])
        if self.oauth and not self.username:
            refuse([(("username",), "is missing: give the mailbox that the token is for")])
        if not self.oauth and bool(self.username) != bool(self.password):
            missing = "password" if self.username else "username"
            refuse([((missing,), "is missing: give username and password, or neither")])
        for name, imap in (("lookup", self.lookup), ("bounces", self.bounces)):
            if imap is None:
                continue
            has_secret = imap.password or imap.oauth or self.password or self.oauth
            if not (has_secret and (imap.username or self.username)):
                refuse([((name,), "needs a username and a password, or oauth")])
        return self


class SmtpAdapter(MailAdapter[SmtpSettings]):
    settings_model = SmtpSettings
    concurrency = 3  # Microsoft 365 takes no more connections for one mailbox

    def __init__(self, settings: SmtpSettings, site: Site) -> None:
        super().__init__(settings, site)
        self.login = Login().overridden_by(settings, site, settings.ca_file)
        self._pool = Pool()
        self._sent_mail = None
        if settings.lookup:
            self._sent_mail = ImapAccount(settings.lookup, self.login, site, settings.ca_file)
        self._inbox = None
        if settings.bounces:
            self._inbox = ImapAccount(settings.bounces, self.login, site, settings.ca_file)

    @property
    def port(self) -> int:
        return self.settings.port or SMTP_PORTS[self.settings.security]

    def destination(self) -> dict[str, str]:
        settings = self.settings
        server = f"{settings.host}:{self.port}"
        return present(host=server, username=settings.username, **settings.identities, account=settings.account)

    def send(self, parcel: Parcel[Mail]) -> Outcome:
        # Dated now: mail approved days after it was written would sort as old, and spam filters count that.
        sender = self.sender_of(parcel.payload)
        message = mime.message(parcel.payload, sender, parcel.request_id, datetime.now(UTC))

        def deliver(session: Session) -> Outcome:
            return session.deliver(sender.wire, parcel.payload.envelope, message)

        used = self._pool.take()
        if used:
            used.resume(parcel.deadline)
            outcome = self._talk(used, deliver)
            # After a success the connection may already be another thread's, so it is not asked.
            if outcome.verdict is Verdict.DONE or not used.was_stale(outcome):
                return outcome
        return self._talk(self._new_session(parcel.deadline), deliver)

    def look_up(self, parcel: Parcel[Mail]) -> Finding:
        return self._find(mime.message_id(parcel.request_id, self.sender_of(parcel.payload)), parcel.deadline)

    @property
    def reads_bounces(self) -> bool:
        return self._inbox is not None

    def read_bounces(self, cursor: str, since: datetime, deadline: float) -> BounceBatch | Outcome:
        assert self._inbox and self.settings.bounces
        return imap_bounces.read(self._inbox, self.settings.bounces.folder, cursor, since, deadline)

    def mistakes(self, deadline: float) -> list[str]:
        return list(providers.smtp_mistakes(self.settings, self.port))

    def where_to_check(self, request_id: str) -> str:
        if providers.SES_HOST.fullmatch(self.settings.host):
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
        outcome = self._talk(self._new_session(deadline), lambda _: done)
        if outcome is done and self.settings.lookup:
            finding = self._find(mime.message_id("probe", self.sender), deadline)
            if finding.presence is Presence.UNSURE:
                return Outcome(Verdict.UNREACHABLE, finding.detail, reply=finding.reply)
        return outcome

    def close(self) -> None:
        self._pool.close()

    def _new_session(self, deadline: float) -> Session:
        settings = self.settings
        domain = self.sender.wire.rpartition("@")[2]
        return Session(settings.host, settings.security, self.site.file(settings.ca_file), domain, deadline)

    def _talk(self, session: Session, once_open: Callable[[Session], Outcome]) -> Outcome:
        """Afterwards the connection is closed, unless it has just delivered a mail."""
        accepted_before = session.mails_accepted
        try:
            if not session.sock:
                if self.login.tokens:  # first, so that no connection waits for it
                    self.login.tokens.get(session.deadline)
                session.open(self.port, self.login)
            return once_open(session)
        except OutcomeError as refusal:
            return refusal.outcome
        except OSError as error:
            return session.broken(error)
        finally:
            if session.mails_accepted > accepted_before:
                self._pool.keep(session)
            else:
                session.leave()

    def _find(self, message_id: str, deadline: float) -> Finding:
        assert self.settings.lookup and self._sent_mail
        return self._sent_mail.find_sent(message_id, self.settings.lookup.folder, deadline)
