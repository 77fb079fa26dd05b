import pytest

from tests.bounces.reports import bounce, recipient
from tests.helpers import mail

pytestmark = pytest.mark.database


@pytest.fixture
def bounced(office):
    operation = office.world.approved("mail", mail(to=["ana@customer.test", "bo@customer.test"]))
    bounce(office.world.reaches(operation, "sent"), recipient("bo@customer.test", said="550 <!channel>"))
    office.sync()
    return office.slack.messages[-1]


def test_the_owners_card_says_who_did_not_get_it(bounced):
    assert "Partly bounced" in bounced.words
    assert "The other got it, as far as is known. It did not reach bo@customer.test" in bounced.words
    assert bounced.labels == ["Dismiss"]


def test_the_next_card_warns(office, bounced):
    office.world.submit("mail", mail("Next", to=["bo@customer.test"]))
    office.sync()
    assert "A mail to bo@customer.test bounced" in office.slack.messages[-1].words
