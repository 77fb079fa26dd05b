"""What a card and a page say of calls that the agent performs itself."""

import pytest

from approvals.actions import perform

PLACE = {"directory": "/srv/staging", "host": "build-7", "conversation": "one"}
COMMAND = {"tool": "Bash", "arguments": {"command": 'make deploy NOTE="a b"'}} | PLACE
CONFIRMATION = {"tool": "confirm", "arguments": {"question": "Publish the list?"}}


@pytest.fixture
def performed(office):
    def performed(payload, outcome="done"):
        office.configure('[channels.tools]\nadapter = "agent"')
        world, nonce = office.world, {"nonce": "0123456789"}
        operation = world.submit("tools", payload)
        office.sync()
        card = office.slack.messages[-1]
        world.decide(operation)
        perform.claim(world.agent, operation.id, nonce | {"version": 1})
        perform.report_outcome(world.agent, operation.id, nonce | {"outcome": outcome})
        office.later()
        return operation, card

    return performed


@pytest.mark.parametrize(
    ("payload", "outcome", "on_card", "badge", "in_history"),
    [
        (COMMAND, "done", "✅ It ran.", "Done", "ran it"),
        (COMMAND, "error", "❌ It ran, with an error.", "Ran, with an error", "saw that it ran, with an error"),
        (CONFIRMATION, "done", "✅ Confirmed.", "Confirmed", "fetched the answer"),
    ],
)
def test_each_ending_has_its_own_words(office, client, performed, payload, outcome, on_card, badge, in_history):
    operation, card = performed(payload, outcome)
    assert on_card in card.words
    client.force_login(office.world.admin.who)
    page = client.get(f"/operations/{operation.id}/").text
    assert f">{badge}</span>" in page
    assert in_history in page
