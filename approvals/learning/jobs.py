"""Keeps the index of reviews. An operation's row says how it has been counted, so an event may come twice."""

from collections import Counter
from datetime import UTC
from operator import attrgetter

from django.db import transaction

from approvals.judge.models import Advice
from approvals.learning import outcomes
from approvals.learning.models import DailyCount, Review
from ledger.jobs import event_consumer
from ledger.jobs.consumers import BATCH, newest_event
from ledger.models import Cursor, Event

CONSUMER = "learning.index"
KINDS = ("operation.approved", "operation.rejected", "operation.changes_requested", "approval.revoked")
_ALIKE = ("day", "agent_id", "channel", "outcome", "score")
_class_of = attrgetter(*_ALIKE)


@event_consumer(CONSUMER, kinds=KINDS, pause=5, low_priority=True)
def index(events: list[Event]) -> None:
    days = {event.operation_id: event.at.astimezone(UTC).date() for event in events if event.operation_id}
    judged = Advice.objects.filter(operation__in=days).values_list("operation_id", "version", "scores")
    lowest = {(id, version): min(each["score"] for each in scores) for id, version, scores in judged if scores}
    before = Review.objects.in_bulk(days)
    after = []
    for id, ending in outcomes.endings(days).items():
        known = before[id].score if id in before else 0  # a purge deletes the advice
        review = Review(
            operation_id=id,
            agent_id=ending.agent_id,
            channel=ending.channel,
            day=days[id],
            outcome=ending.outcome.value,
            score=lowest.get((id, ending.proposed), known),
            commented=ending.commented,
        )
        after.append(review)
    changes = Counter(map(_class_of, after))
    changes.subtract(map(_class_of, before.values()))
    with transaction.atomic():
        Review.objects.filter(pk__in=before).delete()
        Review.objects.bulk_create(after)
        for values, change in changes.items():
            alike = dict(zip(_ALIKE, values, strict=True))
            counted, _ = DailyCount.objects.get_or_create(defaults={"number": 0}, **alike)
            counted.number += change
            counted.save(update_fields=["number"])


def is_behind() -> bool:
    """By more than it takes in at once, as after an upgrade."""
    position = Cursor.objects.filter(name=CONSUMER).values_list("position", flat=True).first() or 0
    return newest_event() - position > BATCH
