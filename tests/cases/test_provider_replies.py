"""What a remote answered, as the agent and a person get it."""

import html

import pytest

from tests.fakes.http import Answer
from tests.helpers import http_channel, mail, post, smtp_channel

CREDENTIAL = "opaque-crm-credential"


@pytest.fixture(autouse=True)
def _channels(world, receiver, mailbox, client):
    rooms = ["success = { result.ok = true }", 'no_effect = [{ when = { error = "no_such_room" } }]']
    world.configure(http_channel(receiver), http_channel(receiver, *rooms, name="rooms"), smtp_channel(mailbox))
    client.force_login(world.admin.who)


def agents_view(world, client, operation):
    token = world.token(world.agent)
    return client.get(f"/api/v1/operations/{operation.id}", headers={"Authorization": f"Bearer {token}"})


def page_of(client, operation):
    return html.unescape(client.get(f"/operations/{operation.id}/").text)


def test_the_agent_gets_the_json_reply_exactly(world, receiver, client):
    body = '{"status":"pending","amount":1250.50,"id":18446744073709551617}'
    receiver.script("/call", Answer(200, body.encode()))
    operation = world.reaches(world.approved("crm", post()), "sent")
    assert f'"result":{body}' in agents_view(world, client, operation).text


def test_a_secret_in_a_reply_is_stored_and_shown_nowhere(world, receiver, client, caplog):
    receiver.script("/call", Answer(200, {"id": 7, "api_key": CREDENTIAL}))
    operation = world.reaches(world.approved("crm", post()), "sent")
    assert CREDENTIAL not in str(operation.receipt)
    assert CREDENTIAL not in agents_view(world, client, operation).text
    assert CREDENTIAL not in page_of(client, operation)
    assert CREDENTIAL not in caplog.text


def test_a_failing_200_is_unknown_and_everyone_reads_why(world, receiver, client):
    receiver.script("/call", Answer(200, {"ok": False, "error": "no_such_room"}))
    operation = world.reaches(world.approved("crm", post()), "unknown")
    assert "no_such_room" in agents_view(world, client, operation).json()["message"]
    assert "no_such_room" in page_of(client, operation)


def test_a_failure_that_promises_no_effect_goes_back_to_the_agent(world, receiver, client):
    receiver.script("/call", Answer(200, {"error": "no_such_room"}), Answer(200, {"result": {"ok": True}}))
    operation = world.reaches(world.approved("rooms", post()), "failed")
    assert "revise" in agents_view(world, client, operation).json()["message"]
    world.reaches(world.decide(world.revise(operation, post(json={"name": "other"}))), "sent")


def test_a_mail_servers_words_reach_the_agent_and_the_page(world, mailbox, client):
    words = "550 5.7.30 Basic authentication is not supported"
    mailbox.script("MAIL", words)
    operation = world.reaches(world.approved("mail", mail()), "failed")
    assert words in agents_view(world, client, operation).json()["message"]
    assert words in page_of(client, operation)
