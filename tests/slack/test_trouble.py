import copy
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.actions import controls
from approvals.slack.models import Card
from tests.fakes.http import DROP
from tests.helpers import post
from tests.notices.test_channel_trouble import chat_channel, use_up_quota
from tests.world import SET_UP

pytestmark = pytest.mark.database


def troubled(office, *steps, state="unknown", name="refunds"):
    office.receiver.script(f"/{name}", *steps)
    operation = office.world.approved("crm", post(name), title=f"Call {name}")
    office.world.reaches(operation, state)
    office.sync()
    return operation, office.slack.messages[-1]


@pytest.mark.parametrize(
    ("button", "state", "labels"),
    [
        ("Delivered", "sent", []),
        ("Not delivered", "failed", ["Resend", "Dismiss and cancel"]),
        ("Resend", "sent", []),
        ("Abandon", "abandoned", []),
    ],
)
def test_an_admin_settles_an_unknown_send_with_one_click(office, button, state, labels):
    operation, card = troubled(office, DROP, 200)
    assert card.labels == ["Delivered", "Not delivered", "Resend", "Abandon"]
    assert all(words in card.words for words in ("Call refunds", "Waiting for the reply", operation.request_id))
    assert [b["text"]["text"] for b in card.buttons if "confirm" in b] == ["Resend"]
    office.mira.press(card, button)
    office.world.reaches(operation, state)
    office.sync()
    assert (card.labels, office.slack.messages) == (labels, [card])
    assert len(office.receiver.requests) == 1 + (button == "Resend")
    assert ("found that it was delivered" in card.words) == (button == "Delivered")


def test_a_reviewer_cannot_settle(office):
    operation, card = troubled(office, DROP)
    (joon := office.colleague("joon")).press(card, "Resend")
    assert office.state(operation) == "unknown" and "Only an admin" in joon.whispers[-1].words
    assert office.world.kinds(operation)[-1] == "decision.refused"


def test_an_old_resend_button_does_not_send_a_third_time(office):
    operation, card = troubled(office, DROP)
    old = copy.copy(card)
    office.mira.press(card, "Resend")
    office.world.work_until(lambda: (now := office.world.get(operation)).attempts == 2 and now.state == "unknown")
    office.mira.press(old, "Resend")
    office.world.settle()
    office.sync()
    assert len(office.receiver.requests) == 2 and "there are now 2" in office.mira.whispers[-1].words
    assert [len(message.labels) for message in office.slack.messages] == [0, 4]


def test_a_resend_under_a_quorum_gets_a_card_and_the_first_cards_button_does_not_count(office):
    office.configure("[[policies]]\nquorum = 2")
    joon = office.colleague("joon")
    office.receiver.script("/refunds", DROP, 200)
    operation = office.world.submit("crm", post("refunds"))
    office.sync()
    first = copy.copy(office.slack.messages[0])
    for user in (office.mira, joon):
        user.press(first, "Approve")
    office.world.reaches(operation, "unknown")
    office.world.settle()
    office.sync()
    office.mira.press(office.slack.messages[1], "Resend")
    joon.press(first, "Approve")
    office.sync()
    _, unknown, resend = office.slack.messages
    assert office.state(operation) == "unknown" and "Resend" not in unknown.labels
    assert resend.labels == ["Approve resend", "Reject resend"] and "may be a duplicate" in resend.words
    joon.press(resend, "Approve resend")
    office.world.reaches(operation, "sent")


def test_a_send_that_a_look_up_settles_troubles_nobody(office):
    office.configure(crm=['lookup = { path = "/requests/{id}" }'])
    office.receiver.script("/refunds", DROP)
    operation = office.world.approved("crm", post("refunds"))
    office.world.reaches(operation, "unknown")
    office.sync()
    office.world.reaches(operation, "sent")
    office.later()
    assert office.slack.messages == [] and not Card.objects.exists()


def test_an_agents_slack_message_whose_reply_is_lost_is_found_and_not_repeated(office):
    slack = office.slack
    office.configure(
        f'[channels.chat]\nadapter = "slack"\nbot_token = "{slack.bot_token}"\napi_url = "{slack.api_url}"'
    )
    slack.script("chat.postMessage", DROP)
    sent = office.world.reaches(office.world.approved("chat", {"channel": "C0002", "text": "Shipped."}), "sent")
    assert [message.ts for message in slack.messages] == [sent.receipt["remote_id"]]


def test_a_failure_is_handed_over_in_the_trouble_channel_and_can_be_dismissed(office):
    office.configure(crm=['owner = "finance"'], trouble_channel="C0002")
    operation, card = troubled(office, 403, state="failed")
    assert card.channel == "C0002" and "403" in card.words and "for finance" in card.words
    office.mira.open_home()
    office.mira.press(office.mira.home, "Settle")
    office.mira.press(office.mira.modal, "Dismiss")
    office.sync()
    assert (office.state(operation), card.labels) == ("cancelled", []) and "Cancelled" in office.mira.modal.words


def test_an_opened_breaker_is_posted_and_then_shown_closed(office):
    office.configure(crm=["breaker = { threshold = 1 }"])
    troubled(office, 403, state="failed")
    [card] = office.slack.about("The breaker of crm is open")
    controls.reset_breaker(SET_UP, "crm")
    office.sync()
    assert "crm works again" in card.words


def test_owners_are_reminded_once_a_day_of_everything_unsettled(office):
    office.configure(crm=['owner = "finance"'])
    office.colleague("joon", groups=["finance"])
    operations = [troubled(office, DROP, name=name)[0] for name in ("one", "two")]
    office.world.run_jobs(starters=True)
    assert office.slack.about("unsettled") == []
    for operation in operations:
        office.world.tamper(operation, needs_attention_since=timezone.now() - timedelta(hours=25))
    office.later()
    office.later()
    [reminder] = office.slack.about("unsettled")
    assert set(reminder.markup) == {"<@UJOON>"} and "2 on crm" in reminder.words
    Card.objects.update(created_at=timezone.now() - timedelta(hours=25))
    office.later()
    assert len(office.slack.about("unsettled")) == 2


def test_a_quota_mentions_its_owner_counts_what_waits_and_is_shown_lifted(office):
    office.configure(chat_channel(office.slack))
    office.colleague("joon", groups=["finance"])
    use_up_quota(office.world, office.slack, 3)
    office.sync()
    [card] = office.slack.about("The quota of chat is used up. Waiting: 3 approved sends.")
    assert set(card.markup) == {"<@UJOON>"}
    assert "message_limit_exceeded" in card.words
    office.world.approved("chat", {"channel": "C0002", "text": "One more"})
    office.later()
    assert "Waiting: 4 approved sends." in card.words
    controls.reset_breaker(SET_UP, "chat")
    office.later()
    assert "chat works again" in card.words
