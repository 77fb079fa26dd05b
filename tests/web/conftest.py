import pytest

from tests.helpers import http_channel, smtp_channel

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
