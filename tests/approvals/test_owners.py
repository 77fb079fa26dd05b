"""A rule under which the agent's owner decides."""

import pytest
from django.core.management import CommandError, call_command

from approvals import listing
from approvals.actions import people
from approvals.permissions import Caller
from content import intake
from ledger.models import Agent
from tests.helpers import mail, smtp_channel
from tests.web.conftest import signed_in, url, words_of
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
RULE = "[[policies]]\nowner_decides = true\n"


@pytest.fixture
def joon(world, mailbox):
    """The agent's owner."""
    world.configure(smtp_channel(mailbox), RULE)
    owner = world.add_person("joon")
    people.set_owner(SET_UP, world.agent.who, owner.who)
    return owner


def waiting_for(caller):
    person = type(caller.who).objects.get(pk=caller.who.pk)
    return listing.waiting_for(Caller(person, "api"), 10)


def test_only_the_owner_approves(world, joon):
    operation = world.submit("mail", mail())
    others = [world.admin, world.add_person("hana"), world.add_person("sora", groups=["Owner:reporter"])]
    assert [refused(world.decide, operation, by=other).status for other in others] == [403] * 3
    world.reaches(world.decide(operation, by=joon), "sent")


def test_it_waits_in_the_inbox_of_its_own_agents_owner(world, joon):
    hana, other = world.add_person("hana"), world.add_agent("other")
    people.set_owner(SET_UP, other.who, hana.who)
    his, hers = world.submit("mail", mail()), world.submit("mail", mail(), by=other)
    assert [waiting_for(person) for person in (joon, hana, world.admin)] == [[his], [hers], []]
    assert signed_in(hana).get(url(his)).status_code == 404


@pytest.mark.parametrize("how", ["none", "deactivated", "auditor"])
def test_without_an_owner_who_can_decide_nobody_approves_and_the_page_says_so(world, joon, how):
    if how == "none":
        people.set_owner(SET_UP, world.agent.who, None)
    else:
        people.change_person(SET_UP, joon.who, **({"role": "auditor"} if how == "auditor" else {"is_active": False}))
    operation = world.submit("mail", mail())
    assert [refused(world.decide, operation, by=person).status for person in (joon, world.admin)] == [403, 403]
    assert "must give reporter an active owner" in words_of(signed_in(world.admin).get(url(operation)))


def test_a_new_owner_takes_over_what_is_unsent(world, joon):
    hana = world.add_person("hana")
    operation = world.decide(world.submit("mail", mail()), by=joon)
    people.set_owner(SET_UP, world.agent.who, hana.who)
    reopened = world.get(operation)
    assert (reopened.state, reopened.approvals) == ("pending", [])
    assert world.decide(reopened, by=hana).state == "approved"


def test_the_gate_checks_the_owner_again(world, joon, mailbox):
    operation = world.decide(world.submit("mail", mail()), by=joon)
    world.tamper(world.agent.who, owner=None)
    world.reaches(operation, "pending")
    assert mailbox.mails == []


def test_an_owner_who_asked_for_it_can_be_excluded(world, joon, mailbox):
    world.configure(smtp_channel(mailbox), f"{RULE}exclude_requester = true")
    assert refused(world.decide, world.submit("mail", mail(), requested_by="joon@example.test"), by=joon).status == 403


@pytest.mark.parametrize("more", ["quorum = 2", 'reviewers = "finance"'])
def test_the_owner_is_one_person(world, more):
    with pytest.raises(intake.Invalid, match="leave out reviewers and quorum"):
        world.configure(RULE + more)


def test_the_command_sets_and_clears_an_owner(world, joon):
    call_command("agent", "add", "coder", "--owner", " Joon@example.test")
    assert Agent.objects.get(name="coder").owner == joon.who
    call_command("agent", "change", "coder", "--owner", "")
    assert Agent.objects.get(name="coder").owner is None


def test_a_mistyped_owner_adds_no_agent(world):
    with pytest.raises(CommandError, match="has no account"):
        call_command("agent", "add", "coder", "--owner", "nobody@example.test")
    assert not Agent.objects.filter(name="coder").exists()


def test_the_console_sets_an_owner(world, joon):
    browser = signed_in(world.admin)
    browser.post("/console/agents/", {"do": "add", "name": "coder", "owner": joon.who.pk})
    browser.post("/console/agents/reporter/", {"do": "owner", "owner": world.admin.who.pk})
    assert dict(Agent.objects.values_list("name", "owner")) == {"coder": joon.who.pk, "reporter": world.admin.who.pk}


def test_an_admin_with_a_colleague_cannot_take_an_agent_over(world, joon):
    world.add_person("hana", "admin")
    world.submit("mail", mail())
    assert refused(people.set_owner, world.admin.actor, world.agent.who, world.admin.who).code == "own_access"
