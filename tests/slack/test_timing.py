import json
from datetime import UTC, datetime, timedelta


def test_a_scheduled_card_shows_its_time_and_can_be_undone(office):
    time = datetime.now(UTC) + timedelta(days=1)
    operation, card = office.propose(about={"send_at": time.isoformat()})
    assert f"<!date^{int(time.timestamp())}^" in json.dumps(card.blocks)
    office.mira.press(card, "Schedule")
    office.sync()
    office.mira.press(card, "Undo")
    assert office.state(operation) == "pending"
