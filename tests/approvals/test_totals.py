"""Rules that test a running total or a count."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from importlib import import_module

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from approvals import actions, retention
from approvals.config import config
from approvals.models import Tally
from approvals.policies import totals
from approvals.policies.limits import read_amount
from approvals.policies.rules import policy_of
from content import intake
from ledger.models import Operation
from ledger.transitions import transact
from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post, smtp_channel
from tests.web.conftest import signed_in, url, words_of
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
TOTAL = 'total = { field = "json.amount", by = "json.payment", within = 86400, over = 1000 }'
RULE = f'[[policies]]\nname = "Split"\nchannel = "crm"\n{TOTAL}\n'
STRICT = RULE + "quorum = 2\n"


def refund(amount, payment="p1", **more):
    return post("refunds", json={"payment": payment, "amount": amount} | more)


def needed(operation):
    return policy_of(operation.current).quorum


@pytest.fixture
def rules(world, receiver, mailbox):
    def configure(*policies):
        world.configure(http_channel(receiver), smtp_channel(mailbox), *policies)

    configure(STRICT)
    return configure


@pytest.fixture
def submit(world, rules):
    def submit(*arguments, by=None, **more):
        return world.submit("crm", refund(*arguments, n=Operation.objects.count(), **more), by=by)

    return submit


def age(operation, days):
    def backdate(change):
        change.operation(operation.id).updated_at = timezone.now() - timedelta(days=days)

    transact(backdate)


def test_it_matches_once_the_sum_for_one_payment_passes_the_limit(submit):
    refunds = [(600, "p1"), (601, "p2"), (400, "p1"), (Decimal("0.01"), "p1"), (399, "p2"), (1001, "p3")]
    assert [needed(submit(*each)) for each in refunds] == [1, 1, 1, 2, 1, 2]


def test_agents_share_a_total(world, submit):
    submit(999)
    assert needed(submit(999, by=world.add_agent("other"))) == 2


@pytest.mark.parametrize(("reply", "state"), [(200, "sent"), (DROP, "unknown"), (400, "failed")])
def test_what_may_have_left_or_may_still_leave_counts(world, submit, receiver, reply, state):
    receiver.script("/refunds", reply)
    world.reaches(world.decide(submit(999)), state)
    assert needed(submit(999)) == 2


@pytest.mark.parametrize("how", ["reject", "request_changes", "cancel"])
def test_what_was_stopped_does_not(world, submit, how):
    first = submit(999)
    if how == "cancel":
        actions.cancel(world.agent, first.id)
    else:
        world.decide(first, how, comment="No.")
    assert needed(submit(999)) == 1


def test_one_that_was_sent_back_is_counted_again_when_it_is_revised(world, submit):
    first = world.decide(submit(999), "request_changes", comment="Why?")
    submit(999)
    assert needed(world.revise(first, refund(999))) == 2


def test_the_window_ends_for_what_was_sent_but_not_for_what_is_open(world, submit):
    age(world.reaches(world.decide(submit(999, "sent")), "sent"), days=2)
    age(submit(999, "open"), days=2)
    assert [needed(submit(999, payment)) for payment in ("sent", "open")] == [1, 2]


def test_tidying_keeps_exactly_what_still_counts(world, submit):
    age(world.reaches(world.decide(submit(1)), "sent"), days=2)
    world.reaches(world.decide(submit(2)), "sent")
    age(world.revise(submit(3), refund(4)), days=2)
    world.run_jobs(starters=True)
    assert sorted(Tally.objects.filter(retired=False).values_list("amount", flat=True)) == ["2", "4"]


@pytest.mark.parametrize("negative", [-5000, "-5000", "-$5,000.00"])
def test_no_negative_amount_lowers_it(submit, negative):
    assert [needed(submit(amount)) for amount in (600, negative, 600)] == [1, 1, 2]


def test_the_items_of_a_list_are_added_up_and_a_negative_one_is_not(world, rules):
    rules(STRICT.replace("json.amount", "json.amount.*"))
    assert needed(world.submit("crm", refund([600, -600, 600]))) == 2


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        (" 600 ", "600"),
        ("+600", "600"),
        ("$1,250.50", "1250.5"),
        ("600 USD", "600"),
        ("1,250", "1250"),
        ("€1.250", "1250"),
        ("1.250,50 €", "1250.5"),
        ("12,50", "12.5"),
        ("1 250", "1250"),
        ("1,00,000", "100000"),
        ("６００", "600"),
        (".5", "0.5"),
        *((odd, None) for odd in ("1e3", "5k", "2 mio", "all of it", "", "1,2,3", "NaN", None, True, [5], 10**50)),
    ],
)
def test_amounts_as_they_are_written(written, amount):
    assert read_amount(written) == (amount and Decimal(amount))


@given(st.decimals(0, 10**12, places=2), st.sampled_from(["{}", "{:,}", "${:,}", "{:,} eur", "USD {}"]))
def test_a_formatted_amount_is_read_back(amount, form):
    assert read_amount(form.format(amount)) == amount


@given(st.text("0123456789.,'_ -+$€", max_size=12))
def test_no_text_gives_an_error_or_a_negative_amount(text):
    assert (read_amount(text) or 0) >= 0


def test_an_amount_that_cannot_be_read_makes_the_rule_apply_to_its_payment(submit):
    assert [needed(submit(*each)) for each in [("all of it", "p1"), (1, "p1"), (1, "p2")]] == [2, 2, 1]


@pytest.mark.parametrize("payment", [None, "", {"id": "p1"}, []])
def test_so_does_a_payment_that_cannot_be_read(submit, payment):
    assert needed(submit(1, payment)) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [("p1", " P1 "), ("p1", "p\u200b1"), ("p1", "%701"), ("p1", ["p1"]), (17, "017"), ("17", Decimal("17.0"))],
)
def test_another_spelling_is_the_same_payment(submit, first, second):
    submit(999, first)
    assert needed(submit(999, second)) == 2


def test_only_operations_that_meet_the_rules_other_tests_count(world, rules, submit):
    rules(STRICT + 'when = { field = "path", equals = "/refunds" }')
    world.submit("crm", refund(999) | {"path": "/charges"})
    assert needed(submit(999)) == 1


def test_one_that_an_earlier_rule_took_counts_too(rules, submit):
    rules('[[policies]]\nwhen = { field = "json.amount", over = 900 }\nquorum = 3', STRICT)
    assert [needed(submit(amount)) for amount in (999, 5)] == [3, 2]


def test_a_count_is_kept_for_each_recipient(world, rules):
    rules('[[policies]]\ncount = { by = "to", within = 3600, over = 2 }\ndeny = "Too many mails"')
    lists = [["a@example.test"], ["A <A@example.test>", "b@example.test"], ["b@example.test", "a@example.test"]]
    made = [world.submit("mail", mail(str(n), to=to)) for n, to in enumerate([*lists, ["b@example.test"]])]
    assert [operation.state for operation in made] == ["pending", "pending", "rejected", "pending"]
    assert "more than 2 operations within 1 hour with the same to" in made[2].comment


def test_a_batch_counts_its_own_items_but_no_replay_or_refusal(world, rules):
    items = [{"channel": "crm", "key": key, "payload": refund(400, key=key)} for key in "aabc"]
    items.insert(1, items[0] | {"key": "twin"})
    answers = actions.submit_many(world.agent, items)
    assert [needed(answer.operation) for answer in answers if isinstance(answer, actions.Done)] == [1, 1, 1, 2]


def test_a_denied_item_of_a_batch_adds_nothing(world, rules):
    rules(RULE + "deny = true")
    answers = actions.submit_many(world.agent, [{"channel": "crm", "payload": refund(n)} for n in (600, 601, 300)])
    assert [answer.operation.state for answer in answers] == ["pending", "rejected", "pending"]


def test_a_revision_replaces_its_own_amount(world, submit):
    revised = world.revise(submit(600), refund(700))
    assert [needed(revised), needed(submit(300)), needed(submit(1))] == [1, 1, 2]


def test_an_edit_that_passes_the_limit_is_not_approved_unseen(world, rules, submit):
    rules(RULE)
    first, _ = submit(100), submit(800)
    edited = world.decide(first, payload=refund(900))
    assert (edited.state, policy_of(edited.current).rules) == ("pending", ("Split",))


def test_edits_in_one_batch_count_each_other(world, submit):
    edits = [{"id": str(submit(1).id), "version": 1, "decision": "approve", "payload": refund(n)} for n in (600, 601)]
    assert [answer.operation.state for answer in actions.decide_many(world.admin, edits)] == ["approved", "pending"]


def test_a_rule_that_is_added_later_counts_what_is_in_its_window(world, rules, submit, monkeypatch):
    monkeypatch.setattr(totals, "AT_ONCE", 2)
    rules()
    age(world.reaches(world.decide(submit(999)), "sent"), days=2)
    world.reaches(world.decide(submit(500)), "sent")
    world.decide(submit(999), "reject")
    submit(400)
    rules(STRICT)
    assert [needed(submit(100)), needed(submit(1))] == [1, 2]


def test_while_that_takes_long_only_its_own_submissions_are_asked_to_come_back(world, rules, monkeypatch):
    monkeypatch.setattr(import_module("approvals.actions.submit"), "CATCH_UP_PATIENCE", 0)
    items = [{"channel": "crm", "payload": refund(1)}, {"channel": "mail", "payload": mail()}]
    waits, taken = actions.submit_many(world.agent, items)
    assert (waits.status, taken.created) == (503, True)
    world.run_jobs(starters=True)
    assert actions.submit(world.agent, items[0]).created


def test_it_also_counts_those_of_a_channel_that_is_gone(world, rules, receiver):
    rules(http_channel(receiver, name="old"))
    world.submit("old", refund(999))
    rules(f"[[policies]]\n{TOTAL}\nquorum = 2")
    assert needed(world.submit("crm", refund(999))) == 2


def test_what_was_open_when_it_was_added_is_judged_in_its_order(world, rules, submit, receiver):
    rules()
    first, second = (world.decide(submit(999)) for _ in range(2))
    rules(STRICT)
    world.reaches(first, "sent")
    assert needed(world.reaches(second, "pending")) == 2


def test_what_was_submitted_while_the_rule_was_gone_counts_when_it_is_back(rules, submit):
    submit(500)
    rules()
    submit(500)
    rules(STRICT)
    assert needed(submit(1)) == 2


def test_one_that_catching_up_passed_over_is_counted_before_it_is_approved(world, rules, submit):
    """On PostgreSQL, a process with the older rules may commit late."""
    rules()
    late = submit(999)
    rules(STRICT)
    submit(1, "p2")
    Tally.objects.filter(operation=late).delete()
    submit(999)
    assert refused(world.decide, late).code == "stale"


def test_an_unrelated_change_does_not_hold_the_first_for_the_seconds_sake(world, rules, submit):
    first = world.decide(submit(999))
    submit(999)
    rules(STRICT, '[[policies]]\nchannel = "mail"\nquorum = 2')
    world.reaches(first, "sent")


def test_a_purge_removes_the_amount_and_lets_nothing_slip(world, submit):
    first = world.reaches(world.decide(submit(987)), "sent")
    retention.purge([first.id], SET_UP)
    assert list(Tally.objects.values_list("amount", "others_total")) == [(None, "0")]
    assert needed(submit(999)) == 2


def test_the_reviewer_sees_why(world, submit):
    first, second = submit(600), submit("602.50")
    page = signed_in(world.admin).get(url(second))
    assert "json.amount totals more than 1,000 within 1 day with the same json.payment" in words_of(page)
    assert "The sum is 1,202.50, of which 600 is from 1 other operation" in words_of(page)
    assert url(first) in page.text


def test_a_replay_gives_what_the_rule_would_have_demanded(world, rules, submit):
    rules()
    past = [submit(999), submit(999), submit(1, "p2")]
    rules(STRICT)
    replay, channel = totals.Replay(config()), config().routes["crm"]
    found = [replay.policy_for(channel, each, channel.adapter.thaw(each.current.payload)) for each in past]
    assert ([policy.quorum for policy in found], Tally.objects.count()) == ([1, 2, 1], 0)


def test_a_channel_without_such_a_rule_reads_no_total_and_no_cover(world, rules):
    with CaptureQueriesContext(connection) as queries:
        world.reaches(world.approved("mail", mail()), "sent")
    tables = ("approvals_tally", "approvals_counter", "approvals_cover")
    assert [query["sql"] for query in queries if any(table in query["sql"] for table in tables)] == []


@pytest.mark.parametrize(
    ("test", "path"),
    [("total = { within = 60, over = 1 }", "total.field"), ("count = { within = 0, over = 1 }", "count.within")],
)
def test_a_faulty_limit_is_named(rules, test, path):
    with pytest.raises(intake.Invalid, match=path):
        rules(f"[[policies]]\n{test}")


def test_it_holds_for_several_agents_at_once(transactional_db, world, rules):
    agents = [world.add_agent(f"agent{n}") for n in range(6)]
    start = threading.Barrier(len(agents))

    def submit_all(agent):
        try:
            start.wait()
            return [needed(world.submit("crm", refund(400, f"p{n}"), by=agent)) for n in range(4)]
        finally:
            connection.close()

    with ThreadPoolExecutor(len(agents)) as pool:
        by_payment = zip(*pool.map(submit_all, agents), strict=True)
    assert [found.count(1) for found in by_payment] == [2] * 4
