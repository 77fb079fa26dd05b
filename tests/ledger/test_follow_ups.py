"""A provider may fail a send after taking it, and may have to be asked."""

import pytest

from approvals import runs
from approvals.explanations import message_for
from ledger.models import Run
from tests.audit.conftest import faults
from tests.fakes.twilio import Twilio
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database

NUMBER = "+821012345678"
MESSAGE = {"to": NUMBER, "text": "Your refund is on its way."}


@pytest.fixture
def twilio(world, receiver):
    with Twilio() as twilio:
        keys = f'api_url = "{twilio.url}"\naccount_sid = "{twilio.account_sid}"\nauth_token = "{twilio.auth_token}"'
        channel = f'[channels.chat]\nadapter = "twilio"\nsender = "whatsapp:+15005550006"\n{keys}'
        world.configure(channel, http_channel(receiver))
        yield twilio


def polls(twilio):
    return [request for request in twilio.requests if request.method == "GET"]


def test_a_failure_after_acceptance_is_found_and_stops_what_follows(world, twilio, receiver):
    twilio.window_closed.add(NUMBER)
    message = world.approved("chat", MESSAGE, run="refund")
    follower = world.approved("crm", post(), after=str(message.id))
    world.live_through(30)
    now = world.get(message)
    assert (now.state, now.receipt["failed"]) == ("sent", True)
    assert now.needs_attention_since
    assert "Sent" not in message_for(now)
    assert "63016" in message_for(now)
    assert "Operations: 1 taken by the provider, which then" in runs.summary(Run.objects.get()).sentence
    assert world.get(follower).state == "failed"
    assert not receiver.requests
    assert len(twilio.messages) == 1
    assert faults() == []


def test_a_final_report_ends_the_asking_and_lets_what_follows_go(world, twilio):
    message = world.reaches(world.approved("chat", MESSAGE), "sent")
    follower = world.approved("crm", post(), after=str(message.id))
    twilio.settle(twilio.messages[0], "read")
    world.live_through(2, step=2)
    assert world.get(follower).state == "sent"
    world.live_through(3600, step=600)
    assert world.get(message).receipt["status"] == "read"
    assert len(polls(twilio)) == 1


def test_a_provider_that_never_says_is_asked_for_a_day_and_delays_what_follows_briefly(world, twilio):
    message = world.approved("chat", MESSAGE)
    follower = world.approved("crm", post(), after=str(message.id))
    world.live_through(30)
    assert world.get(follower).state == "sent"
    world.live_through(20 * 86400, step=86400)
    assert len(polls(twilio)) == 11
    assert world.get(message).look_up_at is None
