"""One entry for a group, in Slack and in notices."""

import pytest

from approvals.config import absolute
from tests.fakes.slack import error
from tests.groups.campaigns import renewals
from tests.groups.conftest import path_of, propose
from tests.helpers import mail, smtp_channel
from tests.notices.conftest import later  # noqa: F401 - a fixture
from tests.notices.tables import notices
from tests.slack.conftest import office, slack  # noqa: F401 - fixtures

pytestmark = pytest.mark.database


def test_slack_shows_one_card_for_a_group_that_came_slowly(office):  # noqa: F811
    operations = []
    for payload in renewals(8):
        operations += propose(office.world, [payload])
        office.later()
    _, lone = office.propose("Lunch")
    [card] = [message for message in office.slack.messages if message is not lone]
    assert "and 7 like it" in card.words
    assert absolute(path_of(operations[0])) in card.links.values()


def test_a_first_card_that_cannot_be_deleted_is_kept_true(office):  # noqa: F811
    office.slack.script("chat.delete", error("cant_delete_message"))
    payloads = renewals(5)
    [first] = propose(office.world, payloads[:1])
    propose(office.world, payloads[1:])
    office.later()
    office.world.decide(first, "reject")
    office.later()
    assert office.slack.messages[0].labels == []


def test_the_card_counts_down_and_closes(office):  # noqa: F811
    operations = propose(office.world, renewals(6))
    office.later()
    [card] = office.slack.messages
    office.world.decide(operations[0], "reject")
    office.later()
    assert "5 requests wait" in card.words
    for operation in operations[1:]:
        office.world.decide(operation, "reject")
    office.later()
    assert "has been dealt with" in card.words
    assert office.slack.messages == [card]


def test_the_home_tab_has_one_row_for_a_group(office):  # noqa: F811
    propose(office.world, [*renewals(6), mail("Lunch")])
    office.mira.open_home()
    office.later()
    assert "and 5 like it" in office.mira.home.words
    assert office.mira.home.labels.count("Review") == 1


def test_a_notice_has_one_entry_for_a_group(world, mailbox, later):  # noqa: F811
    world.configure(smtp_channel(mailbox), notices(mailbox))
    operations = [world.submit("mail", payload) for payload in [*renewals(20), mail("Lunch")]]
    notice = later()["mira"]
    assert notice.subject == "Sendoff: 21 operations to review"
    assert notice.text.count("* New:") == 2
    assert "and 19 like it" in notice.text
    assert absolute(path_of(operations[0])) in notice.text
