import pytest

from approvals import run_context
from tests.facts.conftest import recipe, refund
from tests.helpers import mail, smtp_channel
from tests.web.conftest import signed_in, url, words_of

pytestmark = pytest.mark.database
NOTE = mail("Your order", text="We have refunded you.")


@pytest.fixture
def pair(shop):
    found = shop.submit("refunds", refund(), run="ticket-7"), shop.submit("mail", NOTE, run="ticket-7")
    shop.run_jobs(early=True)
    return found


@pytest.mark.parametrize("rest", ["", "edit/"])
def test_the_pending_refund_stands_beside_the_mail(pair, mira, rest):
    assert "Also in the run ticket-7 Refund ¥5,800 of pi_1 Pending" in words_of(mira.get(url(pair[1], rest)))


def test_the_mails_words_stand_beside_the_refund(pair, mira):
    assert "We have refunded you." in words_of(mira.get(url(pair[0])))


def test_only_what_the_reader_may_see(world, stripe, mailbox):
    world.configure(recipe(stripe), smtp_channel(mailbox), '[[policies]]\nchannel = "refunds"\nreviewers = "finance"')
    world.submit("refunds", refund(), run="ticket-7")
    page = signed_in(world.add_person("joon")).get(url(world.submit("mail", NOTE, run="ticket-7")))
    assert "Also in the run" not in page.text


def test_another_agents_run_of_that_name_is_another_run(shop, pair):
    theirs = shop.submit("mail", mail(), run="ticket-7", by=shop.add_agent("other"))
    assert run_context.others_in_runs(shop.admin, [theirs])[theirs].operations == []


def test_of_a_long_run_the_nearest_are_shown(shop, monkeypatch):
    monkeypatch.setattr(run_context, "SHOWN", 2)
    run = sorted((shop.submit("mail", mail(str(n)), run="long") for n in range(6)), key=lambda each: each.id)
    assert run_context.others_in_runs(shop.admin, [run[3]])[run[3]] == run_context.Others([run[2], run[4]], True)


def test_many_runs_take_two_queries(shop, django_assert_num_queries):
    refunds = [shop.submit("refunds", refund(n + 1), run=f"ticket-{n}") for n in range(3)]
    mails = [shop.submit("mail", mail(str(n)), run=f"ticket-{n}") for n in range(3)]
    with django_assert_num_queries(2):
        found = run_context.others_in_runs(shop.admin, mails)
    assert [found[each].operations for each in mails] == [[each] for each in refunds]
