"""The history, and changes that wait for a second admin."""

import pytest
from django.utils import timezone

from approvals.actions import configure, invitations, login_links, people
from approvals.configuration import voiding
from approvals.models import Person
from sendoff.config import config
from tests.helpers import post
from tests.setup.conftest import PASSWORD, server_fields, set_up, stored
from tests.setup.tabs import Tab
from tests.world import refused

STRICT = [{"name": "Two", "quorum": 2}]


@pytest.fixture
def ana(world, mailbox):
    place = {"host": "127.0.0.1", "port": mailbox.port, "security": "none", "sender": "sendoff@example.test"}
    set_up(world, policies=STRICT, notices=place | {"gather": 0, "spacing": 0})
    return Tab(world.add_person("ana", "admin"))


@pytest.fixture
def proposal(tab, ana):
    """The address of Mira's proposal to loosen the rule."""
    tab.open("/console/policies/1/").press("Preview", {"quorum": "1"})
    return tab.press("Ask another admin", {"note": "Short of people"}).url


def test_a_looser_rule_waits_until_the_other_admin_approves(tab, ana, proposal):
    assert stored("policies") == STRICT
    assert "Approve the change" not in tab.text
    assert "1 change to Sendoff itself waits for your approval" in ana.open("/").text
    assert "Short of people" in ana.open(proposal).text
    ana.press("Approve the change")
    assert config().policies[0].quorum == 1
    assert "By mira@example.test, approved by ana@example.test" in tab.open("/console/changes/").text


@pytest.mark.database
def test_the_other_admin_is_mailed_and_then_the_proposer(world, mailbox, ana, proposal):
    world.run_jobs(starters=True)
    [asked] = mailbox.about("1 change to approve")
    assert (asked.recipients, proposal in asked.text) == (["ana@example.test"], True)
    ana.open(proposal).press("Refuse", {"comment": "No"})
    world.run_jobs(early=True)
    assert [told.recipients for told in mailbox.about("your change was decided")] == [["mira@example.test"]]


def test_a_refusal_changes_nothing_and_says_why(tab, ana, proposal):
    ana.open(proposal).press("Refuse", {"comment": "Not in May"})
    assert "Refused by ana@example.test: “Not in May”" in tab.open(proposal).text
    assert stored("policies") == STRICT


def test_the_proposer_cannot_approve_it_but_can_withdraw_it(tab, ana, proposal):
    ana.open(proposal)
    tab.client.post(proposal, {"do": "approve", "version": configure.current().number})
    tab.press("Withdraw")
    assert "already been withdrawn" in ana.press("Approve the change").text
    assert stored("policies") == STRICT


def test_an_approval_given_on_an_outdated_page_is_asked_for_again(world, ana, proposal):
    ana.open(proposal)
    set_up(world, notices=stored("notices") | {"gather": 1})
    assert "changed after you opened this page" in ana.press("Approve the change").text
    assert stored("policies") == STRICT


def test_an_overtaken_proposal_can_only_be_refused(world, ana, proposal):
    set_up(world, policies=[{"name": "Two", "quorum": 3}])
    assert "It can no longer be approved." in ana.open(proposal).text
    assert "Approve the change" not in ana.text


def test_an_overtaken_proposal_is_made_again_without_retyping(tab, world, ana, proposal):
    added = {"name": "First", "agent": ["other"], "quorum": 5}
    set_up(world, policies=[added, *STRICT])
    again = tab.open(proposal).press("Ask another admin").url
    assert "Short of people" in ana.open(again).text
    ana.press("Approve the change")
    assert stored("policies") == [added, {"name": "Two", "quorum": 1}]
    assert not configure.open_proposals()


def test_removing_the_second_admin_is_put_to_them(tab, ana):
    person = Person.objects.get(email="ana@example.test")
    tab.open(f"/console/people/{person.pk}/").press("Deactivate")
    ana.open(f"/console/changes/proposed/{configure.open_proposals().get().pk}/").press("Refuse")
    assert "Refused by ana@example.test" in ana.text


def test_a_new_channel_is_shown_to_the_second_admin_without_its_password(tab, ana, locked_mailbox):
    tab.open("/console/new/channel/?preset=smtp").press("Save", server_fields(locked_mailbox)).press("Ask another")
    assert "127.0.0.1" in ana.open(tab.url).text
    assert PASSWORD not in ana.html
    ana.press("Approve the change")
    assert "It works." in ana.open("/console/channels/mail/").press("Test").text


def test_a_revision_is_brought_back_after_a_preview(tab, world):
    number = set_up(world, policies=STRICT).number
    set_up(world, policies=[{"name": "Three", "quorum": 3}])
    assert "any 2 reviewers" in tab.open(f"/console/changes/{number}/?return").text
    assert f"Back to revision {number}." in tab.press("Save this change").text
    assert stored("policies") == STRICT


def test_bringing_back_a_looser_revision_needs_the_second_admin(tab, world, ana):
    number = configure.current().number
    set_up(world, policies=[{"name": "Two", "quorum": 3}])
    tab.open(f"/console/changes/{number}/?return").press("Ask another admin")
    assert config().policies[0].quorum == 3


def test_bringing_back_a_channel_says_which_secret_to_type_again(tab, world, locked_mailbox):
    number = set_up(world, channels__mail={"adapter": "smtp"} | server_fields(locked_mailbox)).number
    set_up(world, channels__mail=None)
    assert (
        "typed again before they can be used: channels.mail.password"
        in tab.open(f"/console/changes/{number}/?return").text
    )
    assert "Cannot be used" in tab.press("Save this change").open("/console/channels/").text
    tab.open("/console/channels/mail/").press("Save", {"password": PASSWORD})
    assert config().unusable == {}


@pytest.fixture
def rotation(tab, world, locked_mailbox):
    """The address of Mira's proposal of another sender and password, and Ana's tab."""
    set_up(world, channels__mail={"adapter": "smtp"} | server_fields(locked_mailbox, "the-old-one-1234"))
    ana = Tab(world.add_person("ana", "admin"))
    tab.open("/console/channels/mail/").press("Save", {"sender": "news@example.test", "password": PASSWORD})
    return tab.press("Ask another admin").url, ana


def test_an_overtaken_proposal_about_a_channel_keeps_its_secret(tab, rotation):
    proposal, ana = rotation
    ana.open("/console/channels/mail/").press("Save", {"undo": "5 s"})
    again = tab.open(proposal).press("Ask another admin").url
    ana.open(again).press("Approve the change")
    assert (stored("channels.mail")["sender"], stored("channels.mail")["undo"]) == ("news@example.test", 5)
    assert "It works." in ana.open("/console/channels/mail/").press("Test").text


def test_its_secret_does_not_follow_the_other_admins_change_of_host(tab, rotation):
    proposal, ana = rotation
    ana.open("/console/channels/mail/").press("Save", {"host": "localhost", "password": "anas-own-5678"})
    tab.open(ana.press("Ask another admin").url).press("Approve the change")
    assert "It cannot be joined" in tab.open(proposal).text
    assert "Ask another admin" not in tab.text


def test_a_link_to_a_reviewers_account_ends_when_they_become_an_admin(world, ana):
    joon = world.add_person("joon").who
    Person.objects.filter(pk=joon.pk).update(last_login=timezone.now())
    link = invitations.invite_again(world.admin.actor, joon)
    people.change_person(world.admin.actor, joon, role="admin")
    ana.open(f"/console/changes/proposed/{configure.open_proposals().get().pk}/").press("Approve the change")
    assert login_links.find(link.split("/")[-2]) is None


def test_an_admin_with_a_password_cannot_be_taken_over_before_their_first_sign_in(world):
    joon = people.add_person("operator", "joon@example.test", PASSWORD, role="admin")
    assert refused(invitations.recover, world.admin.actor, joon).code == "other_admin"


def test_a_count_of_voided_approvals_that_is_cut_short_says_so(tab, world, receiver, monkeypatch):
    set_up(world, channels__crm={"adapter": "http", "base_url": receiver.url}, policies=STRICT)
    for text in ("one", "two"):
        world.decide(world.submit("crm", post(text)), by=world.admin)
    monkeypatch.setattr(voiding, "MAX_FOR_A_PAGE", 0)
    assert "At least 1 approval will be voided" in tab.open("/console/policies/1/").press("Preview", {"quorum": 3}).text


def test_removing_a_channel_warns_of_its_open_operations(tab, world, receiver):
    set_up(world, channels__crm={"adapter": "http", "base_url": receiver.url})
    world.submit("crm", post())
    assert "crm has open operations" in tab.open("/console/channels/crm/").press("Remove").text
