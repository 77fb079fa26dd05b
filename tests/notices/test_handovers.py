import pytest

from approvals import actions
from approvals.actions import controls
from approvals.config import operation_url
from approvals.explanations import what_happened
from tests.fakes.http import DROP
from tests.helpers import http_channel, post
from tests.notices.tables import notices
from tests.world import SET_UP

pytestmark = pytest.mark.database

HOUR = 3600
OWNED, FRAGILE = 'owner = "finance"', "breaker = { threshold = 2, cooldown = 600 }"


@pytest.fixture
def troubled(world, receiver):
    def make(name, answer, state):
        receiver.script(f"/v1/{name}", answer)
        return world.reaches(world.approved("crm", post(name)), state)

    return make


def test_the_owners_are_told_and_reminded_until_each_is_settled(world, receiver, mailbox, troubled, later):
    world.configure(http_channel(receiver, OWNED), notices(mailbox))
    world.add_person("joon", groups=["finance"])
    unknown, failed = troubled("lost", DROP, "unknown"), troubled("denied", 401, "failed")

    [(name, notice)] = later().items()
    assert (name, notice.subject) == ("joon", "Sendoff: 2 operations to settle")
    assert "May or may not have been delivered" in notice.text and what_happened(failed) in notice.text
    assert not later(3 * HOUR)

    world.resolve(unknown, "delivered")
    reminder = later(4 * HOUR)["joon"]
    assert operation_url(failed) in reminder.text and operation_url(unknown) not in reminder.text
    actions.dismiss(world.admin, failed.id)
    assert not later(24 * HOUR)


@pytest.mark.parametrize("owner", ["", OWNED])
def test_admins_stand_in_for_an_owner_that_is_unset_or_empty(world, receiver, mailbox, troubled, later, owner):
    world.configure(http_channel(receiver, owner), notices(mailbox))
    world.add_person("joon")
    troubled("lost", DROP, "unknown")
    assert later().keys() == {"mira"}


def test_a_resend_that_goes_wrong_too_is_news_again(world, receiver, mailbox, troubled, later):
    world.configure(http_channel(receiver), notices(mailbox))
    operation = troubled("lost", DROP, "unknown")
    later()

    world.reaches(world.resolve(operation, "resend"), "unknown")

    assert "New: " in later()["mira"].text


def test_a_resend_that_needs_the_quorum_again_asks_its_reviewers(world, receiver, mailbox, later):
    world.configure(http_channel(receiver), notices(mailbox), "[[policies]]\nquorum = 2")
    joon = world.add_person("joon")
    receiver.script("/v1/call", DROP)
    operation = world.reaches(world.decide(world.approved("crm", post()), by=joon), "unknown")
    assert later().keys() == {"mira"}

    world.resolve(operation, "resend")

    [(name, notice)] = later().items()
    assert name == "joon" and "An admin asks to resend it" in notice.text


@pytest.mark.parametrize("closes", [False, True])
def test_an_opened_breaker_is_told_and_recalled_while_it_is_open(world, receiver, mailbox, troubled, later, closes):
    world.configure(http_channel(receiver, FRAGILE), notices(mailbox))
    for name in ("first", "second"):
        world.resolve(troubled(name, DROP, "unknown"), "abandon")
    if closes:
        controls.reset_breaker(SET_UP, "crm")

    notice = later()["mira"]

    assert notice.subject == "Sendoff: 1 breaker opened"
    assert ("has closed again" if closes else "is open after 2 failed calls") in notice.text
    assert bool(later(4 * HOUR)) != closes


def test_without_a_mailer_trouble_is_logged_gathered_and_repeated(world, receiver, troubled, later, caplog):
    world.configure(http_channel(receiver, FRAGILE))
    troubled("denied", 401, "failed")
    latest = troubled("lost", DROP, "unknown")

    def logged(seconds):
        caplog.clear()
        later(seconds)
        return caplog.messages

    handover, breaker = logged(10)
    assert all(words in handover for words in ("Channel crm", "1 failed", "1 unknown", operation_url(latest)))
    assert breaker.startswith("The breaker of crm is open")
    assert logged(HOUR) == []
    assert logged(5 * HOUR) == [handover, breaker]
