"""Reports that Postfix wrote, read from Dovecot with OAuth."""

import os
import signal
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from adapters.mail import imap_bounces
from approvals.bounces import reading
from tests.bounces.reports import message_id, out_of_office, recipient, report
from tests.fakes.dovecot import Dovecot
from tests.fakes.oauth import Issuer
from tests.helpers import mail, until

pytestmark = [pytest.mark.database, pytest.mark.slow]


def inline(keys):
    return ", ".join(f'{name} = "{value}"' for name, value in keys.items())


@pytest.fixture
def dovecot(postfix):
    with Issuer() as issuer, Dovecot(issuer, postfix) as server:
        yield server


def channel(dovecot, folder="INBOX"):
    return f"""
        [channels.mail]
        adapter = "smtp"
        host = "127.0.0.1"
        port = {dovecot.smtp_port}
        ca_file = "{dovecot.ca_file}"
        sender = "support@example.test"
        username = "{dovecot.mailbox}"
        oauth = {{ {inline(dovecot.channel["oauth"])} }}
        bounces = {{ host = "127.0.0.1", port = {dovecot.imap_port}, security = "starttls", folder = "{folder}" }}
    """


@pytest.fixture
def read(world, dovecot):
    world.configure(channel(dovecot))

    def read(cursor=""):
        since = timezone.now() - timedelta(days=3)
        return reading.channels()["mail"].adapter.read_bounces(cursor, since, time.monotonic() + 60)

    return read


def addresses_in(batch):
    return [bounce.address for bounce in batch.bounces]


def mails(dovecot):
    return list((dovecot.folder / "mail" / dovecot.mailbox).glob("[nc][eu][wr]/*"))


def test_a_mail_bounces_for_two_of_three(world, postfix, dovecot):
    world.configure(channel(dovecot))
    to = ["hana@example.test", "gone@example.test", "full@example.test"]
    operation = world.reaches(world.approved("mail", mail(to=to)), "sent")
    [raw] = until(lambda: postfix.mail_for("support", message_id(operation)), "the report")
    dovecot.put(raw)
    world.run_jobs(starters=True)
    receipt = world.get(operation).receipt
    assert {each["address"]: each["status"] for each in receipt["bounced"]} == {to[1]: "5.1.1", to[2]: "5.2.2"}
    assert len(postfix.mail_for("hana", message_id(operation))) == receipt["not_bounced"] == 1


def test_reading_marks_and_removes_nothing(read, dovecot):
    dovecot.put(report(recipient("ana@customer.test")))
    before = mails(dovecot)
    assert addresses_in(read()) == ["ana@customer.test"]
    assert mails(dovecot) == before  # a flag would be in the file's name


def test_it_resumes_from_its_cursor(read, dovecot):
    dovecot.put(report(recipient("ana@customer.test")))
    cursor = read().cursor
    assert addresses_in(read(cursor)) == []
    dovecot.put(report(recipient("bo@customer.test")))
    assert addresses_in(read(cursor)) == ["bo@customer.test"]


def test_an_empty_mailbox_has_no_bounces(read):
    assert addresses_in(read()) == []


def test_the_mailboxs_history_is_left_alone(read, dovecot):
    dovecot.put(report(recipient("ana@customer.test")))
    last_month = time.time() - 30 * 86400
    os.utime(mails(dovecot)[0], (last_month, last_month))
    assert addresses_in(read()) == []


@pytest.mark.parametrize("limit", ["MAX_MAILS", "MAX_REPORTS"])
def test_a_backlog_is_read_in_portions(read, dovecot, monkeypatch, limit):
    monkeypatch.setattr(imap_bounces, limit, 2)
    everyone = [f"{n}@customer.test" for n in range(5)]
    for address in everyone:
        dovecot.put(out_of_office())
        dovecot.put(report(recipient(address)))
    batches = [read()]
    while batches[-1].more:
        batches.append(read(batches[-1].cursor))
    assert max(len(batch.bounces) for batch in batches) <= 2
    assert sorted(address for batch in batches for address in addresses_in(batch)) == everyone


def test_large_reports_are_read_from_their_beginning(read, dovecot):
    for _ in range(6):
        dovecot.put(report(recipient("ana@customer.test")).replace(b"Hello.", b"Hello.\r\n" * 250_000))
    assert len(read().bounces) == 6


def test_a_folder_that_is_not_there_is_named(world, read, dovecot):
    world.configure(channel(dovecot, "Bounces"))
    assert read().detail.startswith("Could not read Bounces at 127.0.0.1: Mailbox doesn't exist")


def test_a_running_sendoff_notices_a_bounce(installation, postfix, dovecot):
    installation.configure(channel(dovecot))
    installation.start("serve")
    operation = installation.reaches(installation.approved("mail", mail(to=["gone@example.test"])), "sent")
    [raw] = until(lambda: postfix.mail_for("support", operation["receipt"]["request_id"]), "the report")
    dovecot.put(raw)
    assert "its mailbox can be read" in installation.run("doctor").stdout
    installation.stop("serve", number=signal.SIGTERM)
    installation.start("serve")  # which reads at once, and saves waiting a minute
    until(lambda: installation.get(operation)["receipt"].get("failed"), "the bounce", 90)
    assert installation.get(operation)["message"].startswith("Not delivered: it was sent, and bounced.")
