"""Rules in forms, and the replay before saving."""

import pytest

from sendoff.config import config
from sendoff.setup import replay
from tests.helpers import http_channel, post
from tests.setup.conftest import set_up, stored
from tests.setup.tabs import Tab

NEW = "/console/new/rule/"
POLICIES = "/console/policies/"
LARGE = {"name": "Large", "when.0.field": "json.amount", "when.0.over": "1000", "reviewers": "Finance"}


@pytest.fixture(autouse=True)
def crm(world, receiver):
    world.configure(http_channel(receiver))


def refund(world, amount, **fields):
    return world.submit("crm", post("refunds", json={"amount": amount} | fields))


def names():
    return [rule.name for rule in config().policies]


def test_every_kind_of_test_is_entered_and_put_in_words(tab):
    tests = {"when.0.field": "json.note", "when.0.contains": "urgent\r\nnow", "when.0.glob": "RE-*"}
    total = {"total.field": "json.amount", "total.by": "json.payment", "total.within": "1 day", "total.over": "99.50"}
    count = {"count.within": "2 hours", "count.over": "5"}
    demands = {"owner_decides": "on", "escalate.after": "90 min", "escalate.to": "managers"}
    tab.open(NEW).press("One more row", {"name": "All", "channel": "crm", "agent": "reporter"} | tests | total | count)
    tab.press("Preview", demands | {"when.1.field": "json.code", "when.1.equals": '7\n"7"\ntrue'}).press("Save this")
    for words in (
        'json.note contains "urgent" or "now" and fits the pattern "RE-*"',
        'json.code equals 7 or "7" or true',
        "json.amount totals more than 99.5 within 1 day with the same json.payment",
        "more than 5 operations within 2 hours",
        "the owner of the agent",
        "to managers after 90 minutes",
    ):
        assert words in tab.text
    assert "There was nothing to change." in tab.open(f"{POLICIES}1/").press("Preview").text


@pytest.mark.database
def test_the_replay_counts_what_would_differ_and_what_is_voided(tab, world):
    for amount in (10, 2000, 3000):
        world.reaches(world.decide(refund(world, amount)), "sent")
    world.decide(refund(world, 4000))
    world.decide(refund(world, 20))
    tab.open(NEW).press("Preview", LARGE)
    assert "3 would have needed 1 of finance, instead of any 1 reviewer." in tab.text
    assert "1 would need 1 of finance" in tab.text
    assert "1 approval will be voided" in tab.text
    assert names() == []


def test_the_replay_adds_up_running_totals(tab, world):
    for number, payment in enumerate("aaab"):
        refund(world, 400, payment=payment, number=number)
    total = {"total.field": "json.amount", "total.by": "json.payment", "total.within": "1 day", "total.over": "1000"}
    assert "1 would have been denied" in tab.open(NEW).press("Preview", {"name": "Cap", "deny": "on"} | total).text


@pytest.mark.parametrize(("bound", "value"), [("MAX_RECENT", 2), ("MAX_CHARACTERS", 80)])
def test_the_replay_says_where_it_stopped(tab, world, monkeypatch, bound, value):
    monkeypatch.setattr(replay, bound, value)
    for amount in range(2000, 2005):
        world.decide(refund(world, amount), "reject")
    tab.open(NEW).press("Preview", LARGE)
    assert "Out of 2 operations. That is only the newest, back to" in tab.text


def test_the_replay_leaves_out_what_is_older_than_30_days(tab, world, monkeypatch):
    refund(world, 2000)
    monkeypatch.setattr(replay, "DAYS", -1)
    assert "There was nothing to replay. What is open now 1 would need" in tab.open(NEW).press("Preview", LARGE).text


def test_only_what_was_previewed_is_saved(tab):
    tab.open(NEW).press("Preview", LARGE).press("Save this change", {"when.0.over": "5000"})
    assert names() == []
    assert "json.amount is over 5000" in tab.text


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"name": ""}, "Name is required."),
        ({"when.0.over": ""}, "Give over, at_least"),
        ({"when.0.over": "1,000"}, "Give plain digits"),
        ({"quorum": "0"}, "Approvals needed should be greater than or equal to 1."),
        ({"deny:text": "No"}, "Tick “Deny” too"),
        ({"escalate.to": "managers"}, "After is required."),
        ({"owner_decides": "on"}, "one person decides"),
    ],
)
def test_a_mistake_is_named_and_nothing_typed_is_lost(tab, typed, error):
    assert error in tab.open(NEW).press("Preview", LARGE | typed).text
    assert 'value="json.amount"' in tab.html


def test_rules_are_put_in_order_and_removed(tab, world):
    set_up(world, policies=[{"name": "A"}, {"name": "B", "quorum": 2}])
    tab.open(f"{NEW}?before=2").press("Preview", {"name": "C"}).press("Save this")
    assert names() == ["A", "C", "B"]
    tab.press("Move B up").press("Save this")
    assert names() == ["A", "B", "C"]
    tab.open(f"{POLICIES}1/").press("Remove").press("Save this")
    assert names() == ["B", "C"]


def test_an_edit_finds_its_rule_after_another_admin_has_moved_and_changed_it(tab, world):
    set_up(world, policies=[{"name": "A"}, {"name": "B"}])
    tab.open(f"{POLICIES}2/").press("Preview", {"quorum": "2"})
    set_up(world, policies=[{"name": "B", "reviewers": "finance"}, {"name": "New"}, {"name": "A"}])
    assert 'reviewers is now "finance", and stays so.' in tab.press("Save this").text
    tab.press("Save this")
    assert stored("policies") == [{"name": "B", "reviewers": "finance", "quorum": 2}, {"name": "New"}, {"name": "A"}]


def test_two_rules_added_at_once_both_stay(tab, world):
    other = Tab(world.admin).open(NEW)
    tab.open(NEW).press("Preview", {"name": "A"}).press("Save this")
    other.press("Preview", {"name": "B"}).press("Save this")
    assert names() == ["A", "B"]


def test_the_files_rules_cannot_be_edited(tab, world, receiver):
    world.configure(http_channel(receiver), '[[policies]]\nname = "Bound"\nquorum = 2')
    assert "Set in sendoff.toml" in tab.open(POLICIES).text
    assert tab.open(f"{POLICIES}1/").status == 404


@pytest.mark.parametrize("page", [POLICIES, "/console/people/"])
def test_groups_that_do_not_meet_are_pointed_out(tab, world, page):
    world.add_person("ana", groups=["finanse"])
    assert "Nobody is in the group finance" in tab.open(NEW).press("Preview", LARGE).text
    tab.press("Save this").open(page)
    assert "Nobody is in the group finance, which “Large” names. Is finanse meant?" in tab.text
    assert "No rule names the group finanse" in tab.text
