"""One SMTP conversation and what each reply means, so that a failure is known to lie before or after the mail left."""

import base64
import re
import select
import smtplib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from adapters.mail.login import Login
from adapters.network import sockets
from adapters.oauth import Tokens, xoauth2
from adapters.outcome import Outcome, OutcomeError, Verdict
from content.masking import excerpt, one_line

Reply = tuple[int, bytes]

_STATUS = re.compile(r"#?([245]\.\d{1,3}\.\d{1,3})\b")
_ADDRESS = re.compile(r"(?<!\S)[^\s@]*@\S*")
_QUOTA = re.compile(
    r"submissionquotaexceeded|exceeded the max emails per|(?:maximum credits|messaging limits) exceeded"
    r"|\b(?:daily|hourly|monthly)\b.{0,30}\b(?:limit|quota)|\bsend(?:ing|er)? (?:limit|quota)"
    r"|\b(?:limit|quota)\b.{0,40}\b(?:per (?:hour|day|month)|24.hours?)"
)
_SLOW_DOWN = re.compile(
    r"rate.?limit|throttl|(?:sending|submission|unusual) rate|slow down|too (?:fast|quickly|much mail)"
    r"|too many (?:\w+ ){0,2}(?:mess|e?mail|conn|req|sess|login)|(?:connections?|thread) limit"
)
_ABOUT_THIS_MAIL = re.compile(r"gr[ae]y.?list|mailbox (?:is )?full|is receiving|recipient's|\bsize\b|too (?:big|large)")
_DOWN = re.compile(r"not available|unavailable|shutting down|maintenance")
_NOT_ENTITLED = re.compile(
    r"send.?as.?denied|(?:allowed|permitted|permissions?|authori[sz]ed) to (?:send (?:as|from|on behalf)|perform)"
    r"|relay(?:ing)?\b.{0,20}(?:denied|not)|unable to relay|authenticat|sender (?:address|identity|verify)"
    r"|(?:address|domain|sender) (?:is )?not verified|not owned by|bad outbound sender|outboundspamexception"
    r"|account (?:is |has been )?(?:disabled|suspended|locked)|sending (?:is )?(?:paused|suspended)"
)
_NOT_ENTITLED_STATUSES = {"5.1.7", "5.1.8", "5.2.252", "5.7.8", "5.7.30", "5.7.57", "5.7.60", "5.7.139"}
_ABOUT_THE_CONNECTION = re.compile(r"(?:^|: )421 |(?:this|one|per|single) (?:connection|session)|expired|reconnect")
_NO_SUCH_RECIPIENT = {"5.1.1", "5.1.2", "5.1.3"}
_MAILBOX_LIMITS = {"2.1", "2.2", "2.121", "2.122"}  # the recipient's, not the account's
Security = Literal["starttls", "tls", "none"]

# Postfix, Exim, and Amazon SES, whose reply is "Ok" and the id alone.
_QUEUE_ID = re.compile(rb"(?:queued as |\bid=|^Ok (?=[0-9][\w-]+$))([\w.@-]{4,100})")
_MEANINGS = {Verdict.RATE_LIMITED: "asks to slow down", Verdict.OVER_QUOTA: "says that the account's quota is used up"}


def is_positive(reply: Reply) -> bool:
    return 200 <= reply[0] < 300


def is_permanent(reply: Reply) -> bool:
    return 500 <= reply[0] < 600


def on_connecting(reply: Reply) -> Verdict:
    """The first reply. A 421 here means too many connections, unless the server says that it is down."""
    if reply[0] == 421 and not _DOWN.search(_words(reply)):
        return Verdict.RATE_LIMITED
    return on_session(reply)


def on_session(reply: Reply) -> Verdict:
    """The reply to EHLO, STARTTLS or MAIL, where only the account can be at fault."""
    return _reason_to_wait(reply) or Verdict.DENIED


def on_sign_in(reply: Reply) -> Verdict:
    """A refused password is never tried again, whatever the server adds: that could lock the account."""
    if is_permanent(reply) or _status(reply) == "4.7.12":  # with 4.7.12, the password has to be changed
        return Verdict.DENIED
    return on_session(reply)


def on_sender(reply: Reply) -> Verdict:
    verdict = on_session(reply)
    if verdict is Verdict.DENIED and reply[0] == 552:  # the announced size
        return Verdict.INVALID
    return verdict


def on_recipient(reply: Reply) -> Verdict:
    if _status(reply) in _NO_SUCH_RECIPIENT:
        return Verdict.INVALID
    verdict = Verdict.INVALID
    if _is_not_entitled(reply) or "sender " in _words(reply):
        verdict = Verdict.DENIED
    elif _status(reply).startswith("5.7."):
        verdict = Verdict.BLOCKED
    return _reason_to_wait(reply) or verdict


def on_content(reply: Reply) -> Verdict:
    status = _status(reply)
    is_malformed = reply[0] in (501, 552, 553) or status.startswith(("5.1.", "5.3.4", "5.6."))
    verdict = Verdict.BLOCKED
    if _is_not_entitled(reply):
        verdict = Verdict.DENIED
    elif is_malformed and not status.startswith("5.7."):
        verdict = Verdict.INVALID
    return _reason_to_wait(reply) or verdict


def _reason_to_wait(reply: Reply) -> Verdict | None:
    """None for a refusal that waiting will not lift. Quotas and rate limits may come with a permanent code."""
    status, words = _status(reply), _words(reply)
    # What holds up one mail must not hold up the channel.
    if status[2:] not in _MAILBOX_LIMITS and not _ABOUT_THIS_MAIL.search(words):
        if status == "5.4.5" or _QUOTA.search(words):
            return Verdict.OVER_QUOTA
        if _SLOW_DOWN.search(words) or status.startswith("4.7.") or (reply[0], status) == (432, "4.3.2"):
            return Verdict.RATE_LIMITED
    if is_permanent(reply):
        return None
    return Verdict.UNREACHABLE


def _is_not_entitled(reply: Reply) -> bool:
    by_code = reply[0] in (530, 535) or _status(reply) in _NOT_ENTITLED_STATUSES
    return by_code or bool(_NOT_ENTITLED.search(_words(reply)))


def _status(reply: Reply) -> str:
    """The enhanced status code, such as 5.7.1, or nothing."""
    found = _STATUS.match(_words(reply))
    return found[1] if found else ""


def _words(reply: Reply) -> str:
    """Without the addresses that it quotes: ratelimit@example.com says nothing about a rate."""
    text = reply[1][:2000].decode(errors="replace").lower()
    return " ".join(_ADDRESS.sub("", text).split())


def _said(reply: Reply) -> str:
    return excerpt(f"{reply[0]} {reply[1].decode(errors='replace')}", 1000)


class Session(smtplib.SMTP):
    sock: Any
    stage = "connecting"
    last_reply = ""
    message_left = False
    has_dropped = False
    mails_accepted = 0
    _written_ahead = 0  # commands whose replies are still to be read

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

    def open(self, port: int, login: Login) -> None:
        self.sock = sockets.connect(self.host, port, self.deadline)
        if self.security == "tls":
            self._start_tls()
        self._expect(self.getreply(), "the connection", on_connecting)
        self._greet()
        if self.security == "starttls":
            self.stage = "starting TLS"
            if not self.has_extn("starttls"):
                raise self._refusal(Verdict.DENIED, "The server does not offer STARTTLS; check port and security.")
            reply = self.docmd("STARTTLS")
            if reply[0] != 220:
                raise self._refused("to go on while starting TLS", on_session(reply))
            self._start_tls()
            self._greet()
        if login.tokens:
            self._sign_in_with_token(login.username, login.tokens)
        elif login.username:
            self._sign_in(login.username, login.password)

    def resume(self, deadline: float) -> None:
        """Forget the last mail."""
        self.deadline = self.sock.deadline = deadline
        self.sock.received = 0
        self.stage, self.last_reply, self.message_left = "connecting", "", False
        if self.file:
            self.file.close()  # whatever was read ahead is no reply to what comes next
            self.file = None

    def is_silent(self) -> bool:
        """An idle connection is readable once the server has closed it, or said that it will."""
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)
        return not poll.poll(0)

    def was_stale(self, outcome: Outcome) -> bool:
        """Whether the mail did not leave, and perhaps only because the connection had been used before."""
        if self.message_left or time.monotonic() >= self.deadline:
            return False
        if self.has_dropped or outcome.verdict is Verdict.DENIED:  # a sign-in may run out with its token
            return True
        return bool(_ABOUT_THE_CONNECTION.search(outcome.reply.lower()))

    def deliver(self, sender: str, recipients: list[str], message: bytes) -> Outcome:
        self.stage = "naming the sender"
        naming_sender = f"MAIL FROM:<{sender}>{self._options(sender, recipients, message)}"
        naming_recipients = {address: f"RCPT TO:<{address}>" for address in recipients}
        if self.has_extn("pipelining"):
            # With several recipients DATA waits, or a server that refused one would be ready to send to the rest.
            ahead = [naming_sender, *naming_recipients.values()]
            if len(recipients) == 1:
                ahead.append("DATA")
            self._written_ahead = len(ahead)
            self.send("".join(f"{command}\r\n" for command in ahead))
        self._expect(self._ask(naming_sender), "the mail", on_sender)
        self._name_recipients(naming_recipients)
        self.stage = "announcing the message"
        reply = self._ask("DATA")
        if reply[0] != 354:
            raise self._refused("the message", on_content(reply))
        sockets.time_left(self.deadline)
        self.message_left = True
        self.stage = "sending the message"
        self.send(message.replace(b"\r\n.", b"\r\n..") + b".\r\n")
        self.stage = "waiting for the reply"
        reply = self.getreply()
        if is_positive(reply):
            self.mails_accepted += 1
            queued = _QUEUE_ID.search(reply[1])
            return self._outcome(Verdict.DONE, f"{self.host} accepted the mail.", queued[1].decode() if queued else "")
        if 400 <= reply[0] < 600:
            raise self._refused("the message", on_content(reply))
        detail = f"The server got the message, but its reply made no sense ({one_line(self.last_reply, 400)})."
        return self._outcome(Verdict.UNKNOWN, detail)

    def broken(self, error: OSError) -> Outcome:
        """What an error that ended the conversation means."""
        self.has_dropped = True
        if isinstance(error, smtplib.SMTPServerDisconnected) and isinstance(error.__context__, OSError):
            error = error.__context__
        if self.message_left:
            why = sockets.reason(error)
            if isinstance(error, smtplib.SMTPResponseException):
                why = "its reply was too long"
            return self._outcome(Verdict.UNKNOWN, f"The talk with {self.host} broke off while {self.stage}: {why}.")
        if isinstance(error, smtplib.SMTPResponseException):
            reply = error.smtp_code, self.last_reply.partition(" ")[2].encode()
            return self._refused(f"to go on while {self.stage}", on_session(reply)).outcome
        lost = sockets.not_reached(self.host, error)
        return self._outcome(lost.verdict, lost.detail)

    def leave(self) -> None:
        """Whatever happens here changes nothing."""
        with suppress(OSError):
            if self.sock and self.stage != "sending the message" and not self._written_ahead:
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
        self._expect(reply, "the greeting", on_session)

    def _sign_in(self, username: str, password: str) -> None:
        self.stage = "signing in"
        offered = self._mechanisms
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
        self._expect(reply, "the sign-in", on_sign_in)

    def _sign_in_with_token(self, username: str, tokens: Tokens) -> None:
        self.stage = "signing in"
        if "XOAUTH2" not in self._mechanisms:
            raise self._refusal(Verdict.DENIED, "The server offers no sign-in by OAuth (AUTH XOAUTH2).")
        token = tokens.get(self.deadline)
        reply = self._present(username, token)
        if reply[0] == 535:  # the token may have been revoked before its time, so a new one gets one try
            tokens.refused(token)
            with suppress(OSError):  # if the server has hung up, its refusal stands
                second = self._present(username, tokens.get(self.deadline))
                if second[0] not in (421, 503):
                    reply = second
            self.last_reply = _said(reply)
        self._expect(reply, "the sign-in", on_sign_in)

    def _present(self, username: str, token: str) -> Reply:
        # On a line of its own, since Microsoft's tokens are longer than a command may be.
        reply = self.docmd("AUTH", "XOAUTH2")
        if reply[0] == 334:
            reply = self.docmd(_base64(xoauth2(username, token)))
        if reply[0] == 334:  # it holds an error, and wants an empty answer
            reply = self.docmd("")
        return reply

    @property
    def _mechanisms(self) -> list[str]:
        return self.esmtp_features.get("auth", "").upper().split()

    def _ask(self, command: str) -> Reply:
        if self._written_ahead:
            self._written_ahead -= 1
            return self.getreply()
        return self.docmd(command)

    def _options(self, sender: str, recipients: list[str], message: bytes) -> str:
        options = f" SIZE={len(message)}" if self.has_extn("size") else ""
        head = message.partition(b"\r\n\r\n")[0]
        if not (head.isascii() and "".join([sender, *recipients]).isascii()):
            if not self.has_extn("smtputf8"):
                verdict = Verdict.INVALID if sender.isascii() else Verdict.DENIED
                raise self._refusal(verdict, "The server cannot carry an address with non-ASCII letters before its @.")
            self.command_encoding = "utf-8"
            options += " BODY=8BITMIME SMTPUTF8" if self.has_extn("8bitmime") else " SMTPUTF8"
        elif not message.isascii():  # a forwarded message travels as it is
            if not self.has_extn("8bitmime"):
                raise self._refusal(Verdict.INVALID, "The server cannot carry a forwarded message with 8-bit text.")
            options += " BODY=8BITMIME"
        return options

    def _name_recipients(self, commands: dict[str, str]) -> None:
        self.stage = "naming the recipients"
        refused: dict[str, Reply] = {}
        for address, command in commands.items():
            reply = self._ask(command)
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
            raise self._refusal(on_recipient(first), detail)

    def _expect(self, reply: Reply, what: str, classify: Callable[[Reply], Verdict]) -> None:
        if not is_positive(reply):
            raise self._refused(what, classify(reply))

    def _refused(self, what: str, verdict: Verdict) -> OutcomeError:
        """A refusal in the server's own words."""
        meaning = _MEANINGS.get(verdict, f"refused {what}")
        return self._refusal(verdict, f"The server {meaning} ({one_line(self.last_reply, 400)}).")

    def _refusal(self, verdict: Verdict, detail: str) -> OutcomeError:
        """The server said no, so nothing was sent."""
        return OutcomeError(self._outcome(verdict, detail))

    def _outcome(self, verdict: Verdict, detail: str, remote_id: str = "") -> Outcome:
        return Outcome(verdict, detail, self.stage, self.last_reply, remote_id)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
