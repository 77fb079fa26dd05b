"""One SMTP conversation, step by step, so that a failure is known to lie before or after the message left."""

import base64
import re
import smtplib
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from adapters import sockets
from adapters.masking import excerpt
from adapters.outcome import Outcome, Verdict

Security = Literal["starttls", "tls", "none"]
Reply = tuple[int, bytes]

_SLOW_DOWN = re.compile(rb"rate.?limit|too many (?:mess|mail|conn|req)|throttl|sending rate", re.IGNORECASE)
_NOT_ENTITLED = re.compile(rb"relay(?:ing)?\b.{0,20}(?:denied|not)|unable to relay|authenticat|sender ", re.IGNORECASE)
_QUEUE_ID = re.compile(rb"(?:queued as |\bid=)([\w.@-]{4,100})")


class Refused(Exception):
    """The server said no, so nothing was sent."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _said(reply: Reply) -> str:
    return excerpt(f"{reply[0]} {reply[1].decode(errors='replace')}", 1000)


def _is_positive(reply: Reply) -> bool:
    return 200 <= reply[0] < 300


def _is_permanent(reply: Reply) -> bool:
    return 500 <= reply[0] < 600


class Session(smtplib.SMTP):
    sock: Any

    def __init__(self, host: str, security: Security, ca_file: Path | None, helo: str, deadline: float) -> None:
        super().__init__(local_hostname=helo)  # without a name, smtplib would wait on DNS for one
        self._host, self.security, self.ca_file, self.deadline = host, security, ca_file, deadline
        self.stage, self.last_reply, self.message_left = "connecting", "", False

    def _get_socket(self, host: str, port: int, timeout: Any) -> Any:
        self.sock = sockets.connect(host, port, self.deadline)
        if self.security == "tls":
            self.sock = sockets.tls_context("smtp", self.ca_file).wrap_socket(self.sock, server_hostname=host)
        return self.sock

    def getreply(self) -> Reply:
        self.sock.discard_on_close()  # smtplib closes on a time-out; the rest of a message must not follow later
        reply = super().getreply()
        self.last_reply = _said(reply)
        return reply

    def open(self, port: int, username: str, password: str) -> None:
        self._expect(self.connect(self._host, port), "the connection")
        self._greet()
        if self.security == "starttls":
            self.stage = "starting TLS"
            if not self.has_extn("starttls"):
                raise self._refusal(Verdict.DENIED, "The server does not offer STARTTLS; check port and security.")
            self.starttls(context=sockets.tls_context("smtp", self.ca_file))
            self._greet()
        if username:
            self._sign_in(username, password)

    def deliver(self, sender: str, recipients: list[str], message: bytes) -> Outcome:
        self._name_sender(sender, recipients, message)
        self._name_recipients(recipients)
        self.stage = "announcing the message"
        if (reply := self.docmd("DATA"))[0] != 354:
            raise self._refusal(_verdict(reply, _on_content(reply)), "The server would not take the message.")
        sockets.time_left(self.deadline)
        self.stage, self.message_left = "sending the message", True
        self.send(message.replace(b"\r\n.", b"\r\n..") + b".\r\n")
        self.stage = "waiting for the reply"
        if _is_positive(reply := self.getreply()):
            queued = _QUEUE_ID.search(reply[1])
            return self._outcome(Verdict.DONE, f"{self._host} accepted the mail.", queued[1].decode() if queued else "")
        if 400 <= reply[0] < 600:
            return self._outcome(_verdict(reply, _on_content(reply)), "The server refused the message.")
        return self._outcome(Verdict.UNKNOWN, "The server got the message, but its reply made no sense.")

    def broken(self, error: OSError) -> Outcome:
        """What an error that ended the conversation means."""
        if isinstance(error, smtplib.SMTPServerDisconnected) and isinstance(error.__context__, OSError):
            error = error.__context__
        if self.message_left:
            why = (
                "its reply was too long" if isinstance(error, smtplib.SMTPResponseException) else sockets.reason(error)
            )
            return self._outcome(Verdict.UNKNOWN, f"The talk with {self._host} broke off while {self.stage}: {why}.")
        if isinstance(error, smtplib.SMTPResponseException):
            verdict = _verdict((error.smtp_code, b""), Verdict.DENIED)
            return self._outcome(verdict, f"The server refused while {self.stage}.")
        lost = sockets.not_reached(self._host, error)
        return self._outcome(lost.verdict, lost.detail)

    def leave(self) -> None:
        """Whatever happens here changes nothing."""
        with suppress(OSError):
            if self.sock and self.stage != "sending the message":
                self.sock.deadline = min(self.deadline, time.monotonic() + 1)
                self.docmd("QUIT")
        self.close()

    def _greet(self) -> None:
        self.stage = "greeting"
        reply = self.ehlo()
        self._expect(self.helo() if _is_permanent(reply) else reply, "the greeting")

    def _sign_in(self, username: str, password: str) -> None:
        self.stage = "signing in"
        offered = self.esmtp_features.get("auth", "").upper().split()
        # smtplib's own login takes only ASCII, and tries a wrong password once per mechanism.
        if "PLAIN" in offered:
            reply = self.docmd("AUTH", "PLAIN " + _base64(f"\0{username}\0{password}"))
        elif "LOGIN" in offered:
            reply = self.docmd("AUTH", "LOGIN")
            for answer in (username, password):
                reply = self.docmd(_base64(answer)) if reply[0] == 334 else reply
        else:
            raise self._refusal(Verdict.DENIED, "The server offers no sign-in by password (AUTH PLAIN or LOGIN).")
        self._expect(reply, "the user name or password")

    def _name_sender(self, sender: str, recipients: list[str], message: bytes) -> None:
        self.stage = "naming the sender"
        options = f" SIZE={len(message)}" if self.has_extn("size") else ""
        if not (message.isascii() and "".join(recipients).isascii()):
            if not self.has_extn("smtputf8"):
                verdict = Verdict.INVALID if sender.isascii() else Verdict.DENIED
                raise self._refusal(verdict, "The server cannot carry an address with non-ASCII letters before its @.")
            self.command_encoding = "utf-8"
            options += " BODY=8BITMIME SMTPUTF8" if self.has_extn("8bitmime") else " SMTPUTF8"
        if (reply := self.docmd("MAIL", f"FROM:<{sender}>{options}"))[0] == 552:
            raise self._refusal(Verdict.INVALID, "The mail is larger than the server takes.")
        self._expect(reply, "the sender")

    def _name_recipients(self, recipients: list[str]) -> None:
        self.stage = "naming the recipients"
        refused: dict[str, Reply] = {}
        for address in recipients:
            if not _is_positive(reply := self.docmd("RCPT", f"TO:<{address}>")):
                refused[address] = reply
                if reply[0] == 421:  # the server is hanging up
                    break
        if refused := {to: reply for to, reply in refused.items() if _is_permanent(reply)} or refused:
            first = next(iter(refused.values()))
            self.last_reply = excerpt("\n".join(f"{to}: {_said(reply)}" for to, reply in refused.items()))
            detail = f"The server refused {', '.join(refused)}, so the mail went to nobody."
            raise self._refusal(_verdict(first, _on_recipient(first)), detail)

    def _expect(self, reply: Reply, what: str) -> None:
        if not _is_positive(reply):
            raise self._refusal(_verdict(reply, Verdict.DENIED), f"The server refused {what}.")

    def _refusal(self, verdict: Verdict, detail: str) -> Refused:
        return Refused(self._outcome(verdict, detail))

    def _outcome(self, verdict: Verdict, detail: str, remote_id: str = "") -> Outcome:
        return Outcome(verdict, detail, self.stage, self.last_reply, remote_id)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _verdict(reply: Reply, if_permanent: Verdict) -> Verdict:
    if _is_permanent(reply):
        return if_permanent
    return Verdict.RATE_LIMITED if _SLOW_DOWN.search(reply[1]) else Verdict.UNREACHABLE


def _on_recipient(reply: Reply) -> Verdict:
    if reply[1].startswith((b"5.1.1", b"5.1.2", b"5.1.3")):
        return Verdict.INVALID
    if reply[0] in (530, 535) or _NOT_ENTITLED.search(reply[1]):
        return Verdict.DENIED
    return Verdict.BLOCKED if reply[1].startswith(b"5.7.") else Verdict.INVALID


def _on_content(reply: Reply) -> Verdict:
    if reply[0] in (530, 535):
        return Verdict.DENIED
    is_malformed = reply[0] in (501, 552, 553) or reply[1].startswith((b"5.1.", b"5.3.4", b"5.6."))
    return Verdict.INVALID if is_malformed and not reply[1].startswith(b"5.7.") else Verdict.BLOCKED
