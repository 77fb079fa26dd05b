"""A card shows what the page would, and tells the past as it was."""

import copy

import pytest
from django.utils import timezone

from approvals import actions
from approvals.actions import controls
from tests.fakes.http import DROP, Answer
from tests.helpers import mail, post
from tests.notices.test_channel_trouble import fail_after_sending
from tests.slack.test_forms import open_from_home
from tests.slack.test_trouble import troubled
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
LARGE = '[[policies]]\nwhen = { field = "json.amount", over = 1000 }\nquorum = 2'
TWO = "[[policies]]\nquorum = 2"


def propose_refund(office, amount, **about):
    operation = office.world.submit("crm", post("refunds", json={"amount": amount}), **about)
    office.sync()
    return operation, office.slack.messages[-1]


def restore():
    controls.distrust(SET_UP, timezone.now())
    controls.clear(SET_UP)
    controls.set_paused(SET_UP, None, False)


def revoke_tokens(office):
    office.world.agent.who.tokens.update(revoked_at=timezone.now())


def test_buttons_say_whether_they_send(office):
    office.configure(TWO)
    joon, (operation, card) = office.colleague("joon"), office.propose()
    assert card.labels[0] == "Approve (2 needed)"
    open_from_home(joon)
    assert joon.modal.submit == "Approve (2 needed)"
    joon.submit()
    office.sync()
    assert card.labels[0] == "Approve: send to 1 recipient"
    open_from_home(office.mira)
    assert office.mira.modal.submit == "Approve and send"
    office.mira.submit()
    assert office.state(operation) == "approved"


@pytest.mark.parametrize(
    ("amount", "edited", "label"), [(5000, "999", "Approve and send"), (999, "5000", "Approve (2 needed)")]
)
def test_after_an_edit_the_button_follows_the_new_rule(office, amount, edited, label):
    office.configure(LARGE)
    operation, card = propose_refund(office, amount)
    office.mira.press(card, "Edit")
    office.mira.submit({"amount": edited})
    assert office.state(operation) == "pending"
    assert office.mira.modal.submit == label


def test_an_edit_into_a_look_alike_domain_is_warned_of_before_it_can_be_approved(office):
    operation, card = office.propose()
    office.mira.press(card, "Edit")
    office.mira.submit({"To": "hana@examp1e.test"})
    assert office.state(operation) == "pending"
    assert "⛔" in office.mira.modal.words
    assert "Added to To: hana@examp1e.test" in office.mira.modal.words


def test_an_edit_of_one_part_says_that_both_are_sent(office):
    _, card = office.propose(text="You owe $5,000.", html="<p>You owe $5,000.</p>")
    office.mira.press(card, "Edit")
    office.mira.submit({"Text": "You owe $500."})
    assert "changes the text but not the HTML" in office.mira.modal.words


def test_changes_are_shown_since_the_version_that_this_reviewer_last_saw(office):
    joon, (operation, _) = office.colleague("joon"), office.propose(text="Pay 50.")
    operation = office.world.revise(operation, mail(text="Pay 50.", bcc=["audit@example.test"]))
    open_from_home(joon)
    office.world.revise(operation, mail(text="Pay 75.", bcc=["audit@example.test"]))
    office.sync()
    for user in (joon, office.mira):
        open_from_home(user)
    assert "Changed since version 2\nText: Pay ⟦removed: 50⟧⟦added: 75⟧." in joon.modal.words
    assert "Changed since version 1\nAdded to Bcc: audit@example.test" in office.mira.modal.words
    assert "Changed since version 1\nAdded to Bcc: audit@example.test" in office.slack.messages[-1].words


def test_a_card_shows_nothing_of_an_earlier_version_from_another_channel(office):
    office.configure(f'{LARGE}\nslack_channel = "C0002"')
    operation, _ = propose_refund(office, 987654321)
    office.world.revise(operation, post("refunds", json={"amount": 5}))
    office.sync()
    [card] = [message for message in office.slack.messages if message.channel == "C0001"]
    assert "987654321" not in card.words


def test_a_title_heads_only_the_content_that_it_was_written_for(office):
    operation, first = propose_refund(office, 50, title="Refund $50")
    office.world.revise(operation, post("refunds", json={"amount": 75}))
    office.sync()
    office.mira.open_home()
    second = office.slack.messages[-1]
    assert "Refund $50" in first.words
    assert "Refund $50" not in second.words + second.text + office.mira.home.words


def test_a_warning_that_arrives_after_the_card_must_be_seen_first(office):
    operation, card = office.propose()
    office.world.tamper(operation, warnings=["One source was down."])
    office.mira.press(card, "Approve")
    assert office.state(operation) == "pending"
    office.sync()
    assert "One source was down." in card.words


@pytest.mark.parametrize(
    "command", ["mysql --password=$(rm${IFS}-rf${IFS}/srv/data)", "curl -H 'Authorization: Bearer '`reboot`"]
)
def test_a_mask_on_a_card_covers_nothing_that_acts(office, command):
    office.configure('[channels.tools]\nadapter = "agent"')
    office.world.submit("tools", {"tool": "Bash", "arguments": {"command": command}})
    office.sync()
    assert command in office.slack.messages[-1].words


def test_a_password_behind_a_tag_is_masked_on_a_card(office):
    _, card = office.propose(text="", html="<b>Password:</b> Tr0ub4dor-9x")
    assert "Password: [masked-" in card.words
    assert "Tr0ub4dor" not in card.words
    assert "looks like a secret" in card.words


def test_a_replaced_card_keeps_its_own_recipients_and_votes(office):
    office.configure(TWO)
    joon, (operation, first) = office.colleague("joon"), office.propose()
    joon.press(first, "Approve")
    office.world.revise(operation, mail(to=["all@example.test"]))
    office.sync()
    assert "hana@example.test" in first.words
    assert "all@example.test" not in first.words
    assert "Version 1 had the approval of joon@example.test." in first.words


def test_approvers_outlast_a_request_to_resend(office):
    office.configure(TWO)
    joon, (operation, card) = office.colleague("joon"), propose_refund(office, 5)
    office.receiver.script("/refunds", DROP)
    for user in (joon, office.mira):
        user.press(card, "Approve")
    office.world.reaches(operation, "unknown")
    office.world.resolve(operation, "resend")
    office.world.resolve(operation, "delivered")
    office.sync()
    assert "Approved by joon@example.test, mira@example.test." in card.words


def test_a_queued_resend_says_that_the_first_copy_may_have_arrived(office):
    _, card = troubled(office, DROP)
    office.mira.press(card, "Resend")
    office.sync()
    assert "The first copy may have arrived." in card.words


@pytest.mark.parametrize(("stop", "words"), [("revoke", "revoked the approval"), ("cancel", "was cancelled")])
def test_an_unknown_send_that_was_stopped_is_resent_only_beside_that_warning(office, stop, words):
    operation, card = troubled(office, DROP)
    before = copy.copy(card)
    if stop == "revoke":
        refused(office.world.decide, operation, "revoke")
    else:
        refused(actions.cancel, office.world.agent, operation.id)
    office.mira.press(before, "Resend")
    assert office.state(operation) == "unknown"
    assert words in office.mira.whispers[-1].words
    office.sync()
    [resend] = [button for button in card.buttons if button["text"]["text"] == "Resend"]
    assert words in resend["confirm"]["text"]["text"]
    office.mira.press(card, "Resend")
    assert office.state(operation) == "approved"


def test_a_card_from_before_a_restore_approves_nothing_and_gets_the_mark(office):
    operation, card = office.propose()
    before = copy.copy(card)
    revoke_tokens(office)
    restore()
    office.mira.press(before, "Approve")
    assert office.state(operation) == "pending"
    office.sync()
    office.mira.open_home()
    for words in (card.words, card.text, office.mira.home.words):
        assert "Possibly already sent" in words
    assert operation.request_id in card.words
    office.mira.press(card, "Already delivered")
    office.sync()
    assert office.state(operation) == "sent"
    assert "Possibly already sent" not in card.words
    assert office.mailbox.mails == []


@pytest.mark.parametrize(("answer", "state"), [(DROP, "unknown"), (403, "failed")])
def test_a_card_from_before_a_restore_resends_nothing(office, answer, state):
    operation, card = troubled(office, answer, state=state)
    before = copy.copy(card)
    revoke_tokens(office)
    restore()
    office.mira.press(before, "Resend")
    office.sync()
    assert office.state(operation) == state
    assert "Possibly already sent" in card.words
    assert "Not sent." not in card.words


def test_a_failure_after_acceptance_is_never_called_sent(office):
    operation, review = office.propose()
    sent = office.world.reaches(office.world.decide(operation), "sent")
    fail_after_sending(sent, "The address is suppressed.")
    office.sync()
    _, trouble = office.slack.messages
    assert trouble.text.startswith("Delivery failed")
    for card in (review, trouble):
        assert "The address is suppressed." in card.words
        assert "Sent" not in card.words + card.text


def test_a_failure_quotes_the_remote(office):
    _, card = troubled(office, Answer(403, b"Your plan has no refunds."), state="failed")
    assert "Your plan has no refunds." in card.words


def test_an_approved_card_says_why_it_waits_for_as_long_as_it_does(office):
    _, card = office.propose()
    controls.set_paused(SET_UP, "mail", True)
    office.mira.press(card, "Approve")
    office.sync()
    assert "An admin has paused sending." in card.words
    controls.set_paused(SET_UP, "mail", False)
    office.later()
    assert "paused" not in card.words


def test_a_card_shows_a_preheader_and_text_of_any_colour(office):
    html = (
        '<body style="background:#111827"><div style="display:none;max-height:0">Your plan renews</div>'
        '<p style="color:#fff">Renews at $499.</p></body>'
    )
    _, card = office.propose(text="", html=html)
    assert "Preview text\nYour plan renews" in card.words
    assert "Renews at $499." in card.words
