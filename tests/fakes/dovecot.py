"""The real Dovecot on loopback: submission and IMAP, for those who hold a token of the issuer.

with Issuer() as issuer, MailServer() as relay, Dovecot(issuer, relay) as dovecot:
    dovecot.channel             # the keys of an smtp channel; what it sends ends in `relay.mails`
    dovecot.imap                # the keys of its `lookup`: host, port and security
    dovecot.put(raw, "Sent")    # a message appears in a folder of `issuer.mailbox`; by default in INBOX
"""

import grp
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import trustme

from tests.helpers import free_port, missing, until

_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap submission
listen = 127.0.0.1
hostname = dovecot.example.test
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
ssl = required
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_mechanisms = xoauth2
auth_failure_delay = 0
mail_location = maildir:{folder}/mail/%u
submission_relay_host = 127.0.0.1
submission_relay_port = {relay_port}
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth.conf
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%u
}}
namespace inbox {{
  inbox = yes
  mailbox Sent {{
    special_use = \\Sent
    auto = create
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
  inet_listener imaps {{
    port = 0
  }}
}}
service submission-login {{
  chroot =
  inet_listener submission {{
    port = {smtp_port}
  }}
}}
"""
_OAUTH = """
introspection_mode = post
introspection_url = {url}/introspect
username_attribute = email
active_attribute = active
active_value = true
"""


class Dovecot:
    def __init__(self, issuer, relay):
        program = shutil.which("dovecot") or shutil.which("/usr/sbin/dovecot")
        if not program or not all(Path("/usr/lib/dovecot", part).exists() for part in ("imap", "submission")):
            missing("Dovecot, with dovecot-imapd and dovecot-submissiond,")
        # It refuses to read mail as root, and other users cannot enter pytest's folders.
        self._user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self.folder = folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.mailbox, self.smtp_port, self.imap_port = issuer.mailbox, free_port(), free_port()
        self.ca_file = str(folder / "ca.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "oauth.conf").write_text(_OAUTH.format(url=issuer.url))
        names = {"folder": folder, "user": self._user.pw_name, "group": grp.getgrgid(self._user.pw_gid).gr_name}
        ports = {"relay_port": relay.port, "smtp_port": self.smtp_port, "imap_port": self.imap_port}
        (folder / "dovecot.conf").write_text(_CONFIG.format(**names, **ports))
        self._hand_over()
        self.imap = {"host": "127.0.0.1", "port": self.imap_port, "security": "starttls"}
        self.channel = {
            "host": "127.0.0.1",
            "port": self.smtp_port,
            "ca_file": self.ca_file,
            "sender": self.mailbox,
            "username": self.mailbox,
            "oauth": issuer.client_credentials,
        }
        self._process = subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"])
        until(self._listens, "Dovecot to start")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def put(self, raw, folder="INBOX"):
        maildir = self.folder / "mail" / self.mailbox
        if folder != "INBOX":
            maildir /= f".{folder}"
        for part in ("tmp", "new", "cur"):
            (maildir / part).mkdir(parents=True, exist_ok=True)
        draft = maildir / "tmp" / uuid4().hex
        draft.write_bytes(raw)
        self._hand_over("mail")
        draft.rename(maildir / "new" / draft.name)

    def _hand_over(self, part=""):
        for path in [self.folder / part, *(self.folder / part).rglob("*")]:
            with suppress(FileNotFoundError):
                os.chown(path, self._user.pw_uid, self._user.pw_gid)

    def _listens(self):
        assert self._process.poll() is None, "Dovecot ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.imap_port), 5) as sock:
            return sock.recv(100).startswith(b"* OK")
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
