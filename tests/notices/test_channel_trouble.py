"""Quotas, late failures and restores, by mail."""

import pytest
from django.utils import timezone

from approvals.actions import controls
from ledger.transitions import doubt, transact
from tests.fakes.slack import Slack, error
from tests.helpers import mail, smtp_channel
from tests.notices.tables import notices
from tests.world import SET_UP

pytestmark = pytest.mark.database
TOKEN = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"


def chat_channel(slack):
    keys = f'bot_token = "{slack.bot_token}"\napi_url = "{slack.api_url}"\nowner = "finance"'
    return f'[channels.chat]\nadapter = "slack"\n{keys}'


def use_up_quota(world, slack, sends):
    slack.script("chat.postMessage", error("message_limit_exceeded"))
    for number in range(sends):
        world.approved("chat", {"channel": "C0002", "text": f"Message {number}"})
    world.settle()
    slack.script("chat.postMessage")


def fail_after_sending(operation, detail):
    def apply(change):
        [locked] = change.operations([operation.id]).values()
        doubt.fail_after_sending(change, locked, "failed", detail, "provider:mail")

    transact(apply)


@pytest.fixture(autouse=True)
def mailer(world, mailbox):
    world.configure(smtp_channel(mailbox), notices(mailbox))


def test_the_owner_is_told_of_a_quota_and_reminded_until_it_lifts(world, mailbox, later):
    world.add_person("joon", groups=["finance"])
    with Slack() as slack:
        world.configure(chat_channel(slack), notices(mailbox))
        use_up_quota(world, slack, 3)
    [(name, notice)] = later().items()
    assert (name, notice.subject) == ("joon", "Sendoff: 1 quota used up")
    assert "Waiting: 3 approved sends." in notice.text
    assert "message_limit_exceeded" in notice.text
    assert later(4 * 3600).keys() == {"joon"}
    controls.reset_breaker(SET_UP, "chat")
    assert not later(9 * 3600)


def test_a_notice_carries_the_masked_title_and_the_subject(world, later):
    world.submit("mail", mail("Weekly report"), title=f"Q1 for Hana {TOKEN}")
    text = later()["mira"].text
    assert "“Q1 for Hana " in text
    assert "“Weekly report”" in text
    assert TOKEN not in text


def test_a_title_is_dropped_once_the_content_has_changed(world, later):
    world.revise(world.submit("mail", mail("Refund"), title="Refund $50"), mail("Refund", text="75.50"))
    assert "$50" not in later()["mira"].text


def test_a_notice_marks_what_may_have_left_before_a_restore(world, later):
    world.submit("mail", mail())
    later()
    controls.distrust(SET_UP, timezone.now())
    assert "Possibly already sent" in later(86400)["mira"].text


def test_a_failure_after_acceptance_is_told_as_not_delivered(world, later):
    fail_after_sending(world.reaches(world.approved("mail", mail()), "sent"), "The address is suppressed.")
    text = later()["mira"].text
    assert "Not delivered: the provider took it, and later reported a failure. The address is suppressed." in text
