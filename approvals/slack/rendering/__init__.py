"""What Sendoff shows in Slack. Each drawing is made from the present state alone."""

from typing import Any

from approvals.config import absolute, operation_url
from approvals.slack import tracking
from approvals.slack.blocks import Drawing
from approvals.slack.models import Card, Topic
from approvals.slack.rendering import announcements, attention, closed, review
from ledger.models import Operation


def draw(card: Card) -> Drawing:
    if card.operation_id is None:
        drawing = announcements.draw(card)
        url = absolute("/")
    else:
        [operation] = Operation.objects.load(id=[card.operation_id])
        url = operation_url(operation)
        if (card.topic, card.key) not in tracking.open_cards(operation):
            drawing = closed.draw(card, operation)
        elif card.topic == Topic.REVIEW:
            drawing = review.card(operation, card.brief)
        else:
            drawing = attention.card(operation, card.brief)
    if card.text_only:
        return drawing.as_text(url)
    return drawing


def as_home(drawing: Drawing) -> dict[str, Any]:
    return {"type": "home", "blocks": drawing.blocks}
