"""A real SMTP server (aiosmtpd) on loopback that records what it accepts and misbehaves on request.

    with MailServer() as server:           # server.port; server.mails; server.about("Weekly")
        server.script("RCPT", "450 4.2.0 greylisted", None)  # one step per use; the last repeats; None is normal

Steps are CONNECT, STARTTLS, AUTH, MAIL, RCPT, DATA (the command), DOT (the end of the message) and QUIT. Each takes
a reply, DROP, HANG or a Trickle. At DOT the mail is kept unless the reply is a 4xx or a 5xx.

With no script: the mailbox `gone` is refused, and a subject holding [drop] or [hang] is kept and then treated so.

A provider's limits, each also an attribute that a test may change; `refusals` lists the replies that they caused:

    MailServer(connections=3, delay=0.05)  # 432 on a connection beyond the third; `peak` is the most at once
    MailServer(quota=10)                   # 554 5.2.0 once it holds ten mails
    server.outage(seconds=5)               # 451 to every MAIL; without seconds, until `recover()`
"""

import asyncio
import email
import email.policy
import logging
import math
import re
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property

from aiosmtpd.smtp import SMTP, AuthResult

DROP = "drop"  # hang up without a reply
HANG = "hang"  # stay silent until `release()`, then go on normally

# As Microsoft 365 words them, after the message.
TOO_MANY_CONNECTIONS = "432 4.3.2 Concurrent connections limit exceeded"
OVER_QUOTA = "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException"
TRY_LATER = "451 4.3.0 Temporary server error. Please try again later"

logging.getLogger("mail.log").setLevel(logging.CRITICAL)


@dataclass
class Trickle:
    """A reply that never ends."""

    line: str = "250-still here"
    pace: float = 0.02


@dataclass
class Mail:
    sender: str
    recipients: list
    raw: bytes
    options: list
    secure: bool
    at: float = field(default_factory=time.monotonic)

    @cached_property
    def message(self):
        return email.message_from_string(self.raw.decode(errors="replace"), policy=email.policy.default)

    @property
    def subject(self):
        return str(self.message["Subject"])

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content()


class _Session(SMTP):
    one_too_many = False

    def data_received(self, data):
        if self.event_handler.latency:
            self.loop.call_later(self.event_handler.latency, super().data_received, data)
        else:
            super().data_received(data)

    def connection_lost(self, error):
        self.event_handler.sessions.discard(self)
        super().connection_lost(error)

    async def misbehave(self, step):
        """True if the step has answered in place of the server."""
        if step == HANG:
            await self.event_handler.released.wait()
        elif step == DROP:
            self.transport.close()
        elif isinstance(step, Trickle):
            while self.transport and not self.transport.is_closing():
                await self.push(step.line)
                await asyncio.sleep(step.pace)
        elif step:
            await self.push(step)
        return step not in (None, HANG)

    async def _handle_client(self):
        self.one_too_many = not self.event_handler.admit(self)
        if not await self.misbehave(self.event_handler.next_step("CONNECT")):
            await super()._handle_client()

    async def push(self, status):
        if status and self.transport and not self.transport.is_closing():
            await super().push(status)

    async def smtp_STARTTLS(self, arg):
        if not await self.misbehave(self.event_handler.next_step("STARTTLS")):
            await super().smtp_STARTTLS(arg)

    async def smtp_AUTH(self, arg):
        if not await self.misbehave(self.event_handler.next_step("AUTH")):
            await super().smtp_AUTH(arg)

    async def smtp_MAIL(self, arg):
        if not await self.misbehave(self.event_handler.outage_reply() or self.event_handler.next_step("MAIL")):
            await super().smtp_MAIL(arg)

    async def smtp_RCPT(self, arg):
        usual = "550 5.1.1 no such user" if "<gone@" in arg else None
        if not await self.misbehave(self.event_handler.next_step("RCPT") or usual):
            await super().smtp_RCPT(arg)

    async def smtp_DATA(self, arg):
        if not await self.misbehave(self.event_handler.next_step("DATA")):
            await super().smtp_DATA(arg)

    async def smtp_QUIT(self, arg):
        self.event_handler.sessions.discard(self)
        if not await self.misbehave(self.event_handler.next_step("QUIT")):
            await super().smtp_QUIT(arg)


class MailServer:
    def __init__(
        self,
        *,
        port=0,
        starttls=None,
        tls=None,
        login=None,
        connections=None,
        quota=None,
        delay=0,
        latency=0,
        pipelining=False,
        **options,
    ):
        """`starttls` and `tls` take a server-side SSLContext, `login` a (user, password) to demand.

        `delay` is the seconds that each message takes, and `latency` each round trip.
        Other options go to aiosmtpd's SMTP.
        """
        self.mails, self.logins, self.released = [], [], asyncio.Event()
        self.connections, self.quota, self.delay = connections, quota, delay
        self.latency, self.pipelining, self.opened = latency, pipelining, 0
        self.sessions, self.peak, self.refusals = set(), 0, []
        self._outage_ends, self._outage_reply = 0, TRY_LATER
        self._scripts, self._login = {}, login
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)  # clients are killed on purpose
        options = {"hostname": "mail.example.test", "enable_SMTPUTF8": True, "tls_context": starttls} | options
        if login:
            options |= {"authenticator": self._authenticate, "auth_require_tls": bool(starttls)}
        listening = self._loop.create_server(
            lambda: _Session(self, loop=self._loop, **options), "127.0.0.1", port, ssl=tls, backlog=256
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()  # first, since the caller's thread may hold Playwright's loop
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]

    def script(self, step, *answers):
        self._scripts[step] = list(answers)

    def next_step(self, step):
        answers = self._scripts.get(step) or [None]
        return answers.pop(0) if len(answers) > 1 else answers[0]

    def outage(self, seconds=math.inf, reply=TRY_LATER):
        self._outage_ends, self._outage_reply = time.monotonic() + seconds, reply

    def recover(self):
        self._outage_ends = 0

    def outage_reply(self):
        if time.monotonic() < self._outage_ends:
            return self._refuse(self._outage_reply)
        return None

    def hang_up(self, goodbye=b""):
        """Close every open connection, as a server does with idle ones."""

        async def close():
            for session in list(self.sessions):
                session.transport.write(goodbye)
                session.transport.close()

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def admit(self, session):
        self.opened += 1
        self.peak = max(self.peak, len(self.sessions) + 1)
        if self.connections is not None and len(self.sessions) >= self.connections:
            return False
        self.sessions.add(session)
        return True

    def _refuse(self, reply):
        self.refusals.append(reply)
        return reply

    def about(self, subject):
        return [mail for mail in list(self.mails) if subject in mail.subject]

    def release(self):
        self._loop.call_soon_threadsafe(self.released.set)

    def close(self):
        async def stop():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _authenticate(self, server, session, envelope, mechanism, data):
        self.logins.append(mechanism)
        return AuthResult(success=(data.login.decode(), data.password.decode()) == self._login, handled=False)

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        if self.pipelining:
            responses.insert(1, "250-PIPELINING")
        return responses

    async def handle_DATA(self, server, session, envelope):
        if self._login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        await asyncio.sleep(self.delay)
        if server.one_too_many:
            return self._refuse(TOO_MANY_CONNECTIONS)
        if self.quota is not None and len(self.mails) >= self.quota:
            return self._refuse(OVER_QUOTA)
        secure = bool(server.transport.get_extra_info("ssl_object"))
        mail = Mail(envelope.mail_from, list(envelope.rcpt_tos), envelope.content, envelope.mail_options, secure)
        step = self.next_step("DOT") or next((way for way in (DROP, HANG) if f"[{way}]" in mail.subject), None)
        if not (isinstance(step, str) and re.match(r"[45]\d\d ", step)):
            self.mails.append(mail)
        return "" if await server.misbehave(step) else f"250 2.0.0 Ok: queued as Q{len(self.mails):05}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
