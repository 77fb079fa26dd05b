"""What Sendoff shows in Slack. Each drawing is made from the present state alone."""

from typing import Any

from approvals.config import absolute, operation_url
from approvals.slack import tracking
from approvals.slack.blocks import Drawing
from approvals.slack.models import Card, Topic
from approvals.slack.rendering import announcements, attention, closed, review
from ledger.models import Operation


def draw(card: Card) -> Drawing:
    drawing = _draw(card)
    if not card.text_only:
        return drawing
    if card.operation_id is None:
        return drawing.as_text(absolute("/"))
    return drawing.as_text(operation_url(Operation(id=card.operation_id)))


def _draw(card: Card) -> Drawing:
    if card.operation_id is None:
        return announcements.draw(card)
    [operation] = Operation.objects.load(id=[card.operation_id])
    if (card.topic, card.key) not in tracking.open_cards(operation):
        return closed.draw(card, operation)
    if card.topic == Topic.REVIEW:
        return review.card(operation, card.brief)
    return attention.card(operation, card.brief)


def as_home(drawing: Drawing) -> dict[str, Any]:
    return {"type": "home", "blocks": drawing.blocks}
