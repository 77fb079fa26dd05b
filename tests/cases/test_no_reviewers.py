from approvals.models import Person
from ledger.models import Event
from tests.slack.conftest import office, slack  # noqa: F401


def test_with_nobody_to_review_a_signed_click_still_decides_nothing(office):  # noqa: F811
    operation, card = office.propose()
    Person.objects.update(is_active=False)
    for user in (office.user("USTRANGER"), office.mira):
        user.press(card, "Approve")
    assert office.state(operation) == "pending" and Event.objects.filter(kind="slack.refused").count() == 2
