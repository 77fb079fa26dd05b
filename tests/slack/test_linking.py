import re

import pytest
from django.test import Client

from approvals.slack import linking
from approvals.surfaces import handles_of
from tests.helpers import PASSWORD


@pytest.fixture
def joon(office):
    return office.world.add_person("joon").who


def offered_link(office, user):
    user.press(office.slack.messages[0] if office.slack.messages else office.propose()[1], "Approve")
    return user.whispers[-1].links["Sign in to link"].removeprefix("http://127.0.0.1:8000")


def signed_in(person, **options):
    client = Client(headers={"Host": "127.0.0.1"}, **options)
    client.force_login(person)
    return client


def code_on(response):
    return re.search(r'id="code"[^>]*>([^<]+)', response.text)[1]


def enter(user, code):
    user.press(user.whispers[-1], "Enter code")
    return user.submit({"Code": code})


def slack_id(person):
    return handles_of(person)["slack_id"]


def test_signing_in_links_a_slack_user_with_the_same_address(office, joon):
    office.slack.emails["UJOON"] = "Joon@example.test"
    path = offered_link(office, user := office.user("UJOON"))
    assert Client().post(path).status_code == 302
    assert signed_in(joon, enforce_csrf_checks=True).post(path).status_code == 403
    assert [method(path).status_code for method in (signed_in(joon).get, signed_in(joon).head)] == [200, 200]
    assert slack_id(joon) == ""
    assert "is linked" in signed_in(joon).post(path).text
    user.press(office.slack.messages[0], "Approve")
    office.sync()
    assert "Approved by joon@example.test" in office.slack.messages[0].words


def test_with_another_address_a_code_finishes_the_link(office, joon):
    user = office.user("UJOON")
    code = code_on(signed_in(joon).post(offered_link(office, user)))
    assert slack_id(joon) == "" and list(enter(user, "AAAAA-AAAAA")) == ["Code"]
    assert enter(user, f" {code.lower().replace('-', ' ')} ") == {} and slack_id(joon) == "UJOON"


def test_a_link_sent_by_a_colleague_links_nothing(office, joon):
    office.slack.emails["UMALLORY"] = "mallory@example.test"
    page = signed_in(joon).post(offered_link(office, office.user("UMALLORY")))
    assert "Give this code to nobody" in page.text
    offered_link(office, own := office.user("UJOON"))
    assert list(enter(own, code_on(page))) == ["Code"] and slack_id(joon) == ""


def test_an_old_or_altered_link_is_refused(office, joon, monkeypatch):
    office.slack.emails["UJOON"] = joon.email
    path = offered_link(office, office.user("UJOON"))
    assert signed_in(joon).post(path[:-3]).status_code == 400
    monkeypatch.setattr(linking, "LINK_LIFETIME", -1)
    assert signed_in(joon).post(path).status_code == 400 and slack_id(joon) == ""


def test_a_slack_user_of_another_account_cannot_be_taken(office, joon):
    path = offered_link(office, office.user("USORA"))
    office.colleague("sora")
    assert signed_in(joon).post(path).status_code == 409 and slack_id(joon) == ""


def test_the_link_leads_through_signing_in_and_back(office, joon):
    path = offered_link(office, office.user("UJOON"))
    client = Client(headers={"Host": "127.0.0.1"})
    page = client.post(client.get(path).url, {"login": joon.email, "password": PASSWORD}, follow=True)
    assert "Link my Slack user" in page.text


def test_fetching_every_link_on_a_card_decides_nothing(office):
    operation, card = office.propose()
    for client in (Client(), signed_in(office.world.admin.who)):
        for url in card.links.values():
            assert {client.get(url).status_code, client.head(url).status_code} <= {200, 302}
    assert office.state(operation) == "pending"
