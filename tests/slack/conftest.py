import pytest

from tests.fakes.slack import Slack


@pytest.fixture
def slack():
    with Slack() as slack:
        yield slack


@pytest.fixture
def office(world, slack, mailbox, receiver, client, monkeypatch):
    """Clicks are handled in the test's own thread, and calls to Slack are not paced."""
    from approvals.slack import publishing, receiving
    from tests.slack.office import Office

    monkeypatch.setattr(receiving, "_start", receiving._handle)
    monkeypatch.setattr(publishing, "LIMITS", {})
    office = Office(world, slack, mailbox, receiver, client)
    yield office
    office.close()
    assert [fault for fault in slack.errors if " " in fault] == []  # no limit of Block Kit was ever broken
