"""The job that reads a mailbox, against a server that can misbehave."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import Schedule

from approvals.bounces import addresses, checks, reading
from approvals.bounces.models import BouncedAddress
from ledger.models import Upstream
from tests.bounces.reports import forwarded, message_id, out_of_office, recipient, report
from tests.fakes.imap import SentBox
from tests.helpers import mail, smtp_channel
from tests.web.conftest import signed_in

pytestmark = pytest.mark.database
HANA = "hana@example.test"


@pytest.fixture(autouse=True)
def box(world, mailbox):
    with SentBox([], ("support", "plum-orbit")) as server:
        login = 'username = "support", password = "plum-orbit"'
        setting = f'bounces = {{ host = "127.0.0.1", port = {server.port}, security = "none", {login} }}'
        world.configure(smtp_channel(mailbox, setting), smtp_channel(mailbox, name="blind"))
        yield server


def poll(world):
    world.run_jobs(starters=True, early=True)


def sent(world, subject="First", channel="mail"):
    return world.reaches(world.approved(channel, mail(subject)), "sent")


def report_on(operation):
    return report(recipient(HANA), message_id=message_id(operation))


def bounced(world, box, subject="First"):
    operation = sent(world, subject)
    box.inbox.append(report_on(operation))
    poll(world)
    return world.get(operation)


def test_a_report_in_the_mailbox_reaches_its_operation(world, box):
    assert bounced(world, box).failed_after_sending


def test_only_reports_are_fetched_and_only_once(world, box):
    gone = report(recipient(HANA))
    box.inbox += [out_of_office(), gone, forwarded(gone)]
    poll(world)
    poll(world)
    assert box.fetched == [2]


def test_a_renumbered_folder_is_read_again(world, box):
    bounced(world, box)
    box.inbox.clear()
    box.uid_validity += 1
    assert bounced(world, box, "Second").failed_after_sending


def test_it_polls_only_while_a_channel_has_a_mailbox(world, mailbox):
    waiting = Schedule.objects.filter(name__startswith="bounces.read")
    poll(world)
    assert [each.name for each in waiting.all()] == ["bounces.read mail"]
    world.configure(smtp_channel(mailbox))
    poll(world)
    assert not waiting.exists()


def test_an_unreadable_mailbox_is_said_everywhere_and_holds_no_send(world, box, caplog):
    box.login = ("support", "another")
    poll(world)
    poll(world)
    problem = "Could not read INBOX at 127.0.0.1: [AUTHENTICATIONFAILED] Invalid credentials."
    assert caplog.text.count(problem) == 1
    assert problem in signed_in(world.admin).get("/console/channels/").text
    assert [(message.is_serious(), problem in message.msg) for message in checks.mailboxes()] == [(True, True)]
    assert not Upstream.objects.filter(failures__gt=0).exists()
    assert sent(world).state == "sent"


def test_a_wrong_password_is_tried_less_often(world, box):
    box.login = ("support", "another")
    assert reading.read(reading.channels()["mail"]) == 300


def test_the_warning_goes_once_it_can_be_read_again(world, box):
    box.login, right = ("support", "another"), box.login
    poll(world)
    box.login = right
    poll(world)
    assert "Mailbox unreadable" not in signed_in(world.admin).get("/console/channels/").text


def test_a_silent_server_is_given_up_on(box):
    box.silent_on = "UID"
    found = reading.channels()["mail"].adapter.read_bounces("", timezone.now(), time.monotonic() + 0.3)
    assert found.verdict.retryable


def is_warned_of_later(world):
    poll(world)
    for row in BouncedAddress.objects.exclude(sent_again_at=None):
        row.sent_again_at -= addresses.TIME_TO_BOUNCE + timedelta(seconds=1)
        row.save()
    return bool(addresses.warnings_for([HANA]))


def test_a_later_mail_ends_the_warning_once_it_has_had_time_to_bounce(world, box):
    first = bounced(world, box)
    assert is_warned_of_later(world)
    sent(world, "Second")
    box.inbox.append(report_on(first))  # a duplicate
    poll(world)
    assert addresses.warnings_for([HANA])
    assert not is_warned_of_later(world)


def test_a_later_mail_that_bounces_too_keeps_the_warning(world, box):
    bounced(world, box)
    bounced(world, box, "Second")
    assert is_warned_of_later(world)


def test_a_later_mail_whose_bounce_nobody_would_see_keeps_the_warning(world, box):
    bounced(world, box)
    sent(world, "Second", channel="blind")
    assert is_warned_of_later(world)
