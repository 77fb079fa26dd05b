"""Slack refuses a card."""

import pytest

from approvals.config import operation_url
from approvals.slack import checks, publishing, refusals
from tests.fakes.slack import error
from tests.helpers import mail
from tests.notices.tables import notices

pytestmark = pytest.mark.database
POST = "chat.postMessage"


def refuse_blocks(slack, code):
    answer = slack.answer
    slack.answer = lambda request: error(code) if b'"blocks": [{' in request.body else answer(request)


def wait_out_every_retry(office):
    for _ in range(len(publishing.REFUSAL_WAITS) + 2):
        office.later(3600)


@pytest.mark.parametrize("code", ["invalid_blocks", "invalid_blocks_format", "slack_connect_file_link_sharing_blocked"])
def test_a_card_whose_blocks_are_refused_arrives_as_text_and_is_kept_true(office, code):
    refuse_blocks(office.slack, code)
    operation, card = office.propose("Q1 <!channel>")
    assert "reporter asks for approval: Q1" in card.text
    assert card.markup == [f"<{operation_url(operation)}|Open it in Sendoff>"]
    office.world.decide(operation, "reject")
    office.sync()
    assert "Rejected by mira" in card.text


def test_a_card_that_is_refused_in_every_form_is_tried_once_in_each(office):
    office.slack.script(POST, error("invalid_blocks_format"))
    office.world.submit("mail", mail())
    wait_out_every_retry(office)
    assert len(office.slack.to(POST)) == 3


@pytest.mark.parametrize(
    "code", ["message_limit_exceeded", "app_access_restricted", "is_archived", "ekm_access_denied"]
)
def test_a_refused_card_is_given_up_and_admins_are_told(office, code):
    office.configure(notices(office.mailbox))
    office.slack.script(POST, error(code))
    office.world.submit("mail", mail())
    wait_out_every_retry(office)
    assert len(office.slack.to(POST)) == len(publishing.REFUSAL_WAITS) + 1
    assert office.slack.to("conversations.history") == []
    assert any(code in found.msg for found in checks.slack())
    office.world.run_jobs(starters=True, early=True)
    assert any(code in notice.text for notice in office.mailbox.mails)


def test_a_card_that_only_ever_gets_an_unlisted_error_is_given_up_too(office):
    office.slack.script(POST, error("something_new"))
    office.world.submit("mail", mail())
    for _ in range(30):
        office.later(3600)
    tries = len(office.slack.to(POST))
    office.later(3600)
    assert len(office.slack.to(POST)) == tries
    assert "something_new" in str(refusals.recent()[0])


@pytest.mark.parametrize("trigger", ["another card", "a restart"])
def test_a_card_that_was_given_up_is_posted_once_slack_takes_cards_again(office, trigger):
    office.slack.script(POST, error("message_limit_exceeded"))
    office.world.submit("mail", mail("First"))
    wait_out_every_retry(office)
    office.slack.script(POST)
    if trigger == "another card":
        office.propose("Second")
    else:
        office.world.run_jobs(starters=True, early=True)
    assert len(office.slack.about("First")) == 1
    assert refusals.recent() == []


def test_a_dialog_that_slack_refuses_points_to_the_browser(office):
    _, card = office.propose()
    office.slack.script("views.open", error("invalid_arguments"))
    office.mira.press(card, "Edit")
    assert "decide in the browser" in office.mira.whispers[-1].words
