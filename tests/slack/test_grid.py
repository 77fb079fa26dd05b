"""On Enterprise Grid, a click may name another workspace than the one that it was made in."""

import pytest

from tests.slack.test_linking import code_on, enter, offered_link, signed_in, slack_id

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def grid(slack):
    slack.enterprise_id = "E0001"


@pytest.mark.parametrize(
    ("named", "organisation", "teams", "state"),
    [
        ("T0002", "E0001", ["T0002", "T0001"], "approved"),
        ("E0001", "E0001", ["T0001"], "approved"),
        ("T0002", "E0001", ["T0002"], "approved"),
        ("T0666", "E0666", ["T0666"], "pending"),
    ],
    ids=["a member", "named by the organisation", "of a sister workspace", "of another organisation"],
)
def test_only_people_of_the_organisation_decide(office, named, organisation, teams, state):
    office.slack.grid_users["UMIRA"] = organisation, teams
    operation, card = office.propose()
    office.user("UMIRA", team=named).press(card, "Approve")
    assert office.state(operation) == state


def test_a_member_links_their_own_slack_user(office):
    office.slack.grid_users["UJOON"] = "E0001", ["T0002", "T0001"]
    joon, user = office.world.add_person("joon").who, office.user("UJOON", team="T0002")
    enter(user, code_on(signed_in(joon).post(offered_link(office, user))))
    assert slack_id(joon) == "UJOON"


def test_nobody_is_let_in_while_slack_cannot_be_asked(office):
    office.slack.grid_users["UMIRA"] = "E0001", ["T0002", "T0001"]
    office.slack.scopes.remove("users:read")
    operation, card = office.propose()
    office.user("UMIRA", team="T0002").press(card, "Approve")
    assert office.state(operation) == "pending"
    assert "lacks the scope users:read" in office.mira.whispers[-1].words
