"""examples/support_reply.py from end to end: real Dovecot with OAuth, `sendoff serve`, and a reviewer."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import tomlkit

from tests.fakes.dovecot import Dovecot
from tests.fakes.oauth import CLIENT_ID, CLIENT_SECRET, Issuer
from tests.fakes.smtp import MailServer

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
QUESTION = """From: =?utf-8?q?Zo=C3=AB?= <customer@shop.example>
To: support@example.test
Subject: Where is order 4502?
Date: Mon, 04 Jan 2027 09:12:00 +0000
Message-ID: <third@shop.example>
References: <first@shop.example>
 <second@example.test>
Content-Type: text/plain; charset=utf-8

It has not reached Zürich.
"""


@pytest.fixture
def servers(installation):
    with Issuer() as issuer, MailServer() as relay, Dovecot(issuer, relay) as dovecot:
        installation.configure(tomlkit.dumps({"channels": {"mail": {"adapter": "smtp"} | dovecot.channel}}))
        installation.start("serve")
        yield issuer, relay, dovecot


def test_a_customer_gets_one_approved_reply_in_their_thread(installation, servers):
    issuer, relay, dovecot = servers
    dovecot.put(QUESTION.encode())
    grant = {"grant_type": "client_credentials", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    env = os.environ | {
        "IMAP_TOKEN": httpx.post(issuer.token_url, data=grant, trust_env=False).json()["access_token"],
        "SSL_CERT_FILE": dovecot.ca_file,
        "SENDOFF_URL": installation.url,
        "SENDOFF_TOKEN": installation.agent,
        "PYTHONPATH": str(ROOT / "client"),
    }
    example = ROOT / "examples/support_reply.py"
    command = [sys.executable, example, "127.0.0.1", dovecot.mailbox, "--port", str(dovecot.imap_port)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as agent:
        try:
            operation = installation.get({"id": agent.stdout.readline().strip().rstrip("/").rpartition("/")[2]})
            assert operation["payload"]["thread"][0]["text"].strip() == "It has not reached Zürich."
            assert relay.about("4502") == []
            installation.decide(operation).raise_for_status()
            assert agent.wait(60) == 0
        finally:
            agent.kill()
    subprocess.run(command, env=env, check=True, timeout=60)

    [reply] = (arrived.message for arrived in relay.about("4502"))
    assert reply["To"] == "Zoë <customer@shop.example>"
    assert reply["In-Reply-To"] == "<third@shop.example>"
    assert reply["References"].split() == ["<first@shop.example>", "<second@example.test>", "<third@shop.example>"]
    assert "<strong>one working day</strong>" in reply.get_body(("html",)).get_content()
