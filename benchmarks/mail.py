"""Times 1,000 mails over STARTTLS: Sendoff as shipped, beside Django's SMTP backend on one connection.

Sendoff drains a backlog of approved mails, with its gate and two durable records for each. Django only sends.
Both are timed at the server, from the first mail's arrival to the last one's.
"""

import argparse
import os
import ssl
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import trustme

from tests.fakes.smtp import MailServer
from tests.helpers import until
from tests.installation import Installation

SENDER, PASSWORD = "reports@example.test", "only-for-this-benchmark"
TEXT = "The figures for this week are in the report.\n" * 22
PATIENCE = 1800

CHANNEL = """
[channels.mail]
adapter = "smtp"
host = "127.0.0.1"
port = {port}
username = "{sender}"
password = "{password}"
sender = "{sender}"
ca_file = "{ca_file}"
"""

DJANGO = """
from django.conf import settings
from django.core import mail

settings.configure(
    EMAIL_HOST="127.0.0.1", EMAIL_PORT={port}, EMAIL_USE_TLS=True,
    EMAIL_HOST_USER={sender!r}, EMAIL_HOST_PASSWORD={password!r},
)
mails = [mail.EmailMessage(f"Report {{n}}", {text!r}, {sender!r}, [f"to{{n}}@example.test"]) for n in range({count})]
mail.get_connection().send_messages(mails)
"""


def with_django(server: MailServer, ca_file: Path, count: int) -> None:
    """In a process of its own, like Sendoff, so that it shares no interpreter with the server."""
    program = DJANGO.format(port=server.port, sender=SENDER, password=PASSWORD, text=TEXT, count=count)
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"SSL_CERT_FILE": str(ca_file)}, check=True)


def with_sendoff(server: MailServer, ca_file: Path, count: int) -> None:
    with tempfile.TemporaryDirectory() as home, closing(Installation(home, lease=30)) as sendoff:
        sendoff.configure(CHANNEL.format(port=server.port, sender=SENDER, password=PASSWORD, ca_file=ca_file))
        sendoff.populate()
        sendoff.cli("pause")
        sendoff.start("serve")
        for n in range(count):
            sendoff.approved("mail", {"to": [f"to{n}@example.test"], "subject": f"Report {n}", "text": TEXT})
        sendoff.cli("resume")
        until(lambda: len(server.mails) >= count, "the backlog to drain", PATIENCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=1000)
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 2, 20], help="of a round trip, in ms")
    parser.add_argument("--pipelining", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with authority.cert_pem.tempfile() as ca_file:
        for latency in options.latency:
            rates = []
            for run in (with_sendoff, with_django):
                network = {"latency": latency / 1000, "pipelining": options.pipelining}
                with MailServer(starttls=tls, login=(SENDER, PASSWORD), **network) as server:
                    run(server, Path(ca_file), options.mails)
                assert len(server.mails) == options.mails
                rates.append((options.mails - 1) / (server.mails[-1].at - server.mails[0].at))
                print(f"{latency:g} ms, {run.__name__}: {rates[-1]:.1f} a second, {server.peak} at once", flush=True)
            print(f"{latency:g} ms: {rates[0] / rates[1]:.2f} times Django's rate", flush=True)


if __name__ == "__main__":
    main()
