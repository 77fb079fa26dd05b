"""One SMTP conversation, step by step, so that a failure is known to lie before or after the message left."""

import base64
import re
import smtplib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from adapters.mail import smtp_replies
from adapters.mail.smtp_replies import Reply, is_permanent, is_positive
from adapters.network import sockets
from adapters.outcome import Outcome, OutcomeError, Verdict
from content.masking import excerpt, one_line

Security = Literal["starttls", "tls", "none"]

# Postfix, Exim, and Amazon SES, whose reply is "Ok" and the id alone.
_QUEUE_ID = re.compile(rb"(?:queued as |\bid=|^Ok (?=[0-9][\w-]+$))([\w.@-]{4,100})")
_MEANINGS = {Verdict.RATE_LIMITED: "asks to slow down", Verdict.OVER_QUOTA: "says that the account's quota is used up"}


class Refused(OutcomeError):
    """The server said no, so nothing was sent."""


def _said(reply: Reply) -> str:
    return excerpt(f"{reply[0]} {reply[1].decode(errors='replace')}", 1000)


class Session(smtplib.SMTP):
    sock: Any
    stage = "connecting"
    last_reply = ""
    message_left = False

    def __init__(self, host: str, security: Security, ca_file: Path | None, helo: str, deadline: float) -> None:
        super().__init__(local_hostname=helo)  # without a name, smtplib would wait on DNS for one
        self.host = host
        self.security = security
        self.ca_file = ca_file
        self.deadline = deadline

    def getreply(self) -> Reply:
        self.sock.discard_on_close()  # smtplib closes on a time-out; the rest of a message must not follow later
        reply = super().getreply()
        self.last_reply = _said(reply)
        return reply

    def open(self, port: int, username: str, password: str) -> None:
        self.sock = sockets.connect(self.host, port, self.deadline)
        if self.security == "tls":
            self._start_tls()
        self._expect(self.getreply(), "the connection", smtp_replies.on_connecting)
        self._greet()
        if self.security == "starttls":
            self.stage = "starting TLS"
            if not self.has_extn("starttls"):
                raise self._refusal(Verdict.DENIED, "The server does not offer STARTTLS; check port and security.")
            reply = self.docmd("STARTTLS")
            if reply[0] != 220:
                raise self._refused("to go on while starting TLS", smtp_replies.on_session(reply))
            self._start_tls()
            self._greet()
        if username:
            self._sign_in(username, password)

    def deliver(self, sender: str, recipients: list[str], message: bytes) -> Outcome:
        self._name_sender(sender, recipients, message)
        self._name_recipients(recipients)
        self.stage = "announcing the message"
        reply = self.docmd("DATA")
        if reply[0] != 354:
            raise self._refused("the message", smtp_replies.on_content(reply))
        sockets.time_left(self.deadline)
        self.message_left = True
        self.stage = "sending the message"
        self.send(message.replace(b"\r\n.", b"\r\n..") + b".\r\n")
        self.stage = "waiting for the reply"
        reply = self.getreply()
        if is_positive(reply):
            queued = _QUEUE_ID.search(reply[1])
            return self._outcome(Verdict.DONE, f"{self.host} accepted the mail.", queued[1].decode() if queued else "")
        if 400 <= reply[0] < 600:
            raise self._refused("the message", smtp_replies.on_content(reply))
        detail = f"The server got the message, but its reply made no sense ({one_line(self.last_reply, 400)})."
        return self._outcome(Verdict.UNKNOWN, detail)

    def broken(self, error: OSError) -> Outcome:
        """What an error that ended the conversation means."""
        if isinstance(error, smtplib.SMTPServerDisconnected) and isinstance(error.__context__, OSError):
            error = error.__context__
        if self.message_left:
            why = sockets.reason(error)
            if isinstance(error, smtplib.SMTPResponseException):
                why = "its reply was too long"
            return self._outcome(Verdict.UNKNOWN, f"The talk with {self.host} broke off while {self.stage}: {why}.")
        if isinstance(error, smtplib.SMTPResponseException):
            reply = error.smtp_code, self.last_reply.partition(" ")[2].encode()
            return self._refused(f"to go on while {self.stage}", smtp_replies.on_session(reply)).outcome
        lost = sockets.not_reached(self.host, error)
        return self._outcome(lost.verdict, lost.detail)

    def leave(self) -> None:
        """Whatever happens here changes nothing."""
        with suppress(OSError):
            if self.sock and self.stage != "sending the message":
                self.sock.deadline = min(self.deadline, time.monotonic() + 1)
                self.docmd("QUIT")
        self.close()

    def _start_tls(self) -> None:
        self.file = None  # whatever was read ahead came in the clear
        self.sock = sockets.start_tls(self.sock, self.host, "smtp", self.ca_file)

    def _greet(self) -> None:
        self.stage = "greeting"
        reply = self.ehlo()
        if is_permanent(reply):
            reply = self.helo()
        self._expect(reply, "the greeting", smtp_replies.on_session)

    def _sign_in(self, username: str, password: str) -> None:
        self.stage = "signing in"
        offered = self.esmtp_features.get("auth", "").upper().split()
        # smtplib's own login takes only ASCII, and tries a wrong password once per mechanism.
        if "PLAIN" in offered:
            reply = self.docmd("AUTH", "PLAIN " + _base64(f"\0{username}\0{password}"))
        elif "LOGIN" in offered:
            reply = self.docmd("AUTH", "LOGIN")
            for answer in (username, password):
                if reply[0] == 334:
                    reply = self.docmd(_base64(answer))
        else:
            raise self._refusal(Verdict.DENIED, "The server offers no sign-in by password (AUTH PLAIN or LOGIN).")
        self._expect(reply, "the sign-in", smtp_replies.on_sign_in)

    def _name_sender(self, sender: str, recipients: list[str], message: bytes) -> None:
        self.stage = "naming the sender"
        options = f" SIZE={len(message)}" if self.has_extn("size") else ""
        if not (message.isascii() and "".join(recipients).isascii()):
            if not self.has_extn("smtputf8"):
                verdict = Verdict.INVALID if sender.isascii() else Verdict.DENIED
                raise self._refusal(verdict, "The server cannot carry an address with non-ASCII letters before its @.")
            self.command_encoding = "utf-8"
            options += " BODY=8BITMIME SMTPUTF8" if self.has_extn("8bitmime") else " SMTPUTF8"
        self._expect(self.docmd("MAIL", f"FROM:<{sender}>{options}"), "the mail", smtp_replies.on_sender)

    def _name_recipients(self, recipients: list[str]) -> None:
        self.stage = "naming the recipients"
        refused: dict[str, Reply] = {}
        for address in recipients:
            reply = self.docmd("RCPT", f"TO:<{address}>")
            if not is_positive(reply):
                refused[address] = reply
                if reply[0] == 421:  # the server is hanging up
                    break
        if refused:
            refused = {to: reply for to, reply in refused.items() if is_permanent(reply)} or refused
            first = next(iter(refused.values()))
            self.last_reply = excerpt("\n".join(f"{to}: {_said(reply)}" for to, reply in refused.items()))
            why = one_line(_said(first), 400)
            detail = f"The server refused {', '.join(refused)} ({why}), so the mail went to nobody."
            raise self._refusal(smtp_replies.on_recipient(first), detail)

    def _expect(self, reply: Reply, what: str, classify: Callable[[Reply], Verdict]) -> None:
        if not is_positive(reply):
            raise self._refused(what, classify(reply))

    def _refused(self, what: str, verdict: Verdict) -> Refused:
        """A refusal in the server's own words."""
        meaning = _MEANINGS.get(verdict, f"refused {what}")
        return self._refusal(verdict, f"The server {meaning} ({one_line(self.last_reply, 400)}).")

    def _refusal(self, verdict: Verdict, detail: str) -> Refused:
        return Refused(self._outcome(verdict, detail))

    def _outcome(self, verdict: Verdict, detail: str, remote_id: str = "") -> Outcome:
        return Outcome(verdict, detail, self.stage, self.last_reply, remote_id)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
