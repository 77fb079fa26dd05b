"""The real Postfix, on loopback. It can reach no other host: it has no SMTP client, and relaying is an error.

It takes any mail, and bounces afterwards. At example.test, `USERS` exist, `full` has a full mailbox, and `slow` cannot
be reached: that gives a report of a delay, and a few seconds later one of a failure.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.helpers import free_port, missing, until

MASTER = Path("/usr/lib/postfix/sbin/master")
USERS = ("support", "hana", "ivo")
NOBODY = 65534
_QUEUES = "active bounce corrupt defer deferred flush hold incoming private public saved trace"
_SERVICES = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n - 0 flush
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
virtual unix - n n - - virtual
postlog unix-dgram n - n - 1 postlogd
"""
_SETTINGS = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.test
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
default_transport = error:5.1.2 no such domain
relay_transport = error:5.1.2 no such domain
smtpd_peername_lookup = no
smtpd_reject_unlisted_recipient = no
in_flow_delay = 0
virtual_mailbox_domains = example.test
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = inline:{{ {mailboxes} }}
virtual_alias_maps = inline:{{ alias@example.test=left@example.test }}
virtual_uid_maps = static:{nobody}
virtual_gid_maps = static:{nobody}
transport_maps = inline:{{ {{full@example.test = error:5.2.2 mailbox is full}},
    {{slow@example.test = retry:4.4.1 connection timed out}} }}
delay_warning_time = 1s
queue_run_delay = 1s
minimal_backoff_time = 1s
maximal_backoff_time = 1s
maximal_queue_lifetime = 4s
"""


class Postfix:
    def __init__(self):
        if not MASTER.exists() or os.geteuid() != 0:
            missing("Postfix (which only root can start)")
        # Not under pytest's folder, which Postfix's own user may not enter.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="postfix-"))
        folder.chmod(0o755)
        (folder / "queue/pid").mkdir(parents=True)
        for name in ("data", *(f"queue/{queue}" for queue in _QUEUES.split())):
            (folder / name).mkdir()
            shutil.chown(folder / name, "postfix")
        (folder / "mail").mkdir()
        os.chown(folder / "mail", NOBODY, NOBODY)
        self.port = free_port()
        mailboxes = ", ".join(f"{user}@example.test={user}/" for user in USERS)
        (folder / "main.cf").write_text(_SETTINGS.format(folder=folder, mailboxes=mailboxes, nobody=NOBODY))
        (folder / "master.cf").write_text(_SERVICES.format(port=self.port))
        for name in ("main.cf", "master.cf"):
            os.utime(folder / name, (0, 0))  # Postfix waits for a file that has only just been written
        self._process = subprocess.Popen([MASTER, "-c", folder, "-d"], stdin=subprocess.DEVNULL)
        try:
            until(lambda: "daemon started" in self.log, "Postfix to start")
        except AssertionError:
            self.close()
            raise

    @property
    def log(self):
        log = self.folder / "log"
        return log.read_text(errors="replace") if log.exists() else ""

    def mail_for(self, user, about=""):
        """The mails that a user has got so far and that hold this text, oldest first."""
        files = sorted((self.folder / "mail" / user / "new").glob("*"), key=lambda file: file.stat().st_mtime_ns)
        return [mail for mail in map(Path.read_bytes, files) if about.encode() in mail]

    def close(self):
        self._process.terminate()  # it ends its own children
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
