import re
from html import unescape

import pytest
from django.test import Client

from approvals import actions
from tests.helpers import http_channel, mail, smtp_channel

LOCAL_CHANNELS = '[channels.tools]\nadapter = "agent"\n[channels.reports]\nadapter = "file"\nroot = "reports"\n'
FINANCE = '[[policies]]\nname = "Refunds"\nchannel = "refunds"\nreviewers = "finance"\nquorum = 2\n'
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def channels(mailbox, receiver):
    return [
        smtp_channel(mailbox),
        http_channel(receiver),
        http_channel(receiver, name="refunds"),
        LOCAL_CHANNELS,
        FINANCE,
    ]


@pytest.fixture
def office(world, mailbox, receiver):
    """A world with a channel of each kind, of which `refunds` takes two people from finance."""
    world.configure(*channels(mailbox, receiver))
    return world


@pytest.fixture
def mira(office, client):
    """A client signed in as the admin."""
    client.force_login(office.admin.who)
    return client


def signed_in(caller):
    client = Client()
    client.force_login(caller.who)
    return client


def url(operation, rest=""):
    return f"/operations/{operation.id}/{rest}"


def press(client, operation, action, rest="", **fields):
    """Post the form of a page that showed `operation` as it is given here."""
    shown = {"version": operation.version, "review_round": operation.review_round, "attempts": operation.attempts}
    shown["seen"] = actions.review_mark(operation)
    return client.post(url(operation, rest), shown | {"action": action} | fields)


def form_of(client, operation, rest=""):
    """Open a page. Returns the hidden fields that its form would post."""
    return hidden_fields(client.get(url(operation, rest)).text)


def hidden_fields(page):
    return dict(re.findall(r'<input type="hidden" name="(version|seen|review_round|attempts)" value="([^"]*)"', page))


def words_of(response):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def listed(client, path="/", **query):
    response = client.get(path, query)
    assert response.status_code == 200
    return response.context["found"].operations


def unknown(world, subject="Invoice"):
    return world.reaches(world.approved("mail", mail(f"{subject} [drop]")), "unknown")
