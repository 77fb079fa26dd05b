"""Enough of an IMAP server to search a Sent folder, holding whatever a MailServer accepted.

Its `inbox` can be fetched from. Like Exchange, it names a mail's UID after the content.
"""

import base64
import shlex
import socketserver
import threading
from contextlib import suppress


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def say(self, text):
        self.wfile.write(text.encode() + b"\r\n")

    def handle(self):
        self.box, self.signed_in, self.selected = self.server.box, False, False
        with suppress(OSError):
            self.say("* OK ready")
            for line in self.rfile:
                tag, verb, *arguments = shlex.split(line.decode())
                self.box.commands.append(verb)
                if verb != self.box.silent_on:
                    self.say(f"{tag} {getattr(self, f'do_{verb}', lambda *_: 'BAD unknown')(*arguments)}")

    def do_CAPABILITY(self):
        self.say(f"* CAPABILITY IMAP4rev1{' AUTH=PLAIN' if self.box.sasl else ''}")
        return "OK done"

    def do_AUTHENTICATE(self, mechanism):
        self.say("+ ")
        return self.do_LOGIN(*base64.b64decode(self.rfile.readline()).decode().split("\0")[1:])

    def do_LOGIN(self, username, password):
        self.signed_in = (username, password) == self.box.login
        return "OK welcome" if self.signed_in else self.box.login_refusal

    def do_LIST(self, *_):
        self.say('* LIST (\\HasNoChildren) "/" INBOX')
        self.say(f'* LIST (\\HasNoChildren \\Sent) "/" "{self.box.folder}"')
        return "OK done"

    def do_EXAMINE(self, folder):
        if self.signed_in and folder == "INBOX":
            self.say(f"* OK [UIDVALIDITY {self.box.uid_validity}] valid")
            return "OK [READ-ONLY] done"
        self.selected = self.signed_in and folder == self.box.folder
        if not self.selected:
            return "NO [NONEXISTENT] Unknown mailbox"
        self.say(f"* {len(self.box.mails)} EXISTS")
        return "OK [READ-ONLY] done"

    def fetch(self, uids, request):
        for uid in uids.split(","):
            content = self.box.inbox[int(uid) - 1]
            if "HEADER" in request:
                content = content.partition(b"\r\n\r\n")[0]
            else:
                self.box.fetched.append(int(uid))
            self.wfile.write(f"* {uid} FETCH (BODY[]<0> {{{len(content)}}}\r\n".encode() + content)
            self.say(f" UID {uid})")
        return "OK done"

    def do_UID(self, verb, *terms):
        if verb == "FETCH":
            return self.fetch(terms[0], " ".join(terms[1:]))
        if terms[0] == "UID":
            self.say(" ".join(["* SEARCH", *(str(n + 1) for n in range(len(self.box.inbox)))]))
            return "OK done"
        if not self.selected or verb != "SEARCH" or terms[0] != "OR":
            return "BAD not now"
        wanted = [terms[n + 1 : n + 3] for n, term in enumerate(terms) if term == "HEADER"]
        messages = enumerate((mail.message for mail in self.box.mails), start=1)
        found = [str(uid) for uid, message in messages if any(text in message.get(name, "") for name, text in wanted)]
        self.say(" ".join(["* SEARCH", *found]))
        return "OK done"

    def do_LOGOUT(self):
        self.say("* BYE")
        return "OK done"


class SentBox:
    def __init__(self, mails, login, *, folder="Sent Items", sasl=True, tls=None):
        """`mails` is a MailServer's list; `folder` is spelled as on the wire; `silent_on` names a command to ignore."""
        self.mails, self.login, self.folder, self.sasl = mails, login, folder, sasl
        self.commands, self.silent_on = [], None
        self.inbox, self.fetched, self.uid_validity = [], [], 14
        self.login_refusal = "NO [AUTHENTICATIONFAILED] Invalid credentials"
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.box, self._server.daemon_threads = self, True
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
