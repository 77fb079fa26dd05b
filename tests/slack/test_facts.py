import json

import pytest

from tests.facts.conftest import recipe, refund, stripe  # noqa: F401
from tests.helpers import mail


@pytest.fixture
def shop(office, stripe):  # noqa: F811
    office.configure(recipe(stripe))
    return office


def card_of(shop, operation):
    shop.later()
    return next(message for message in shop.slack.messages if str(operation.id) in json.dumps(message.blocks))


def words_on(shop, operation):
    return json.dumps(card_of(shop, operation).blocks, ensure_ascii=False)


def test_the_card_has_the_fields_the_facts_and_a_button_like_the_summary(shop):
    words = words_on(shop, shop.world.submit("refunds", refund()))
    wanted = ["Amount: ¥5,800", "Read by Sendoff", " UTC", "Already refunded: ¥0", "Approve: refund ¥5,800 of pi_1"]
    assert [each for each in wanted if each not in words] == []


def test_the_card_says_that_a_read_failed(shop):
    assert "Sendoff could not read this" in words_on(shop, shop.world.submit("refunds", refund(payment="pi_9")))


def test_an_approval_on_the_card_keeps_the_facts_that_it_showed(shop):
    operation = shop.world.submit("refunds", refund())
    shop.mira.press(card_of(shop, operation), "Approve")
    assert operation.events.get(kind="operation.approved").facts["reading"] == 1


def test_a_mails_card_follows_the_refund_of_its_run(shop):
    note = shop.world.submit("mail", mail(), run="ticket-7")
    shop.later()
    operation = shop.world.submit("refunds", refund(), run="ticket-7")
    assert "Pending: Refund ¥5,800" in words_on(shop, note)
    shop.world.decide(operation, "reject")
    assert "Rejected: Refund ¥5,800" in words_on(shop, note)


@pytest.mark.parametrize("apart", ['reviewers = "finance"', 'slack_channel = "C0002"'])
def test_a_card_names_nothing_that_is_for_other_eyes(shop, stripe, apart):  # noqa: F811
    shop.configure(recipe(stripe), f'[[policies]]\nchannel = "refunds"\n{apart}')
    shop.world.submit("refunds", refund(), run="ticket-7")
    assert "Refund" not in words_on(shop, shop.world.submit("mail", mail(), run="ticket-7"))
