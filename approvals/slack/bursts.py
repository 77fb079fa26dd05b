"""Folds the cards of a group, and any other flood of cards, into one summary.

The agent that floods is folded first, so others keep their cards.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.utils import timezone

from approvals.groups import finding
from approvals.groups.models import Member
from approvals.slack.models import GROUP, Card, Topic
from approvals.slack.tracking import AT_ONCE, GATHER_FOR, open_cards

MAX_BACKLOG = 20  # in one channel: about as many seconds of posting
SAME_BURST = timedelta(seconds=2)  # the longest pause within one
SUMMARY_TAKES_MORE_FOR = timedelta(minutes=10)

_Group = list[tuple[UUID, datetime]]


def fold() -> None:
    _fold_groups()
    _fold_floods()


def _fold_groups() -> None:
    # Asking for the topic would tempt the database to read every card that there has ever been.
    due = Card.objects.filter(due_at__isnull=False, version__gt=0).untried()
    unposted = list(due.values_list("id", "topic", "channel", "operation_id"))
    group_of = finding.groups_of(operation for *_, operation in unposted)
    found = defaultdict(list)
    for id, topic, channel, operation in unposted:
        if topic == Topic.REVIEW and operation in group_of:
            found[channel, group_of[operation]].append(id)
    for (channel, group), ids in found.items():
        about = {"topic": Topic.SUMMARY, "channel": channel, "text": f"{GROUP}{group}"}
        summary = Card.objects.filter(live=True, **about).order_by("created_at").last()
        summary = summary or Card(key=uuid4().hex, **about)
        _put_under(summary, ids)
        _take_back_first_cards(summary, group)


def _take_back_first_cards(summary: Card, group: UUID) -> None:
    """A few were posted before there was a group. The publisher deletes them."""
    members = Member.objects.filter(group_id=group).values("operation_id")
    posted = Card.objects.filter(operation_id__in=members, channel=summary.channel, tried_at=None).exclude(ts="")
    ids = [
        card.id
        for card in posted.filter(created_at__gt=timezone.now() - SUMMARY_TAKES_MORE_FOR).select_related("operation")
        if card.summary_id is None and (card.topic, card.key) in open_cards(card.operation)
    ]
    Card.objects.filter(id__in=ids).update(summary=summary, due_at=timezone.now())


def _fold_floods() -> None:
    backlogs: dict[tuple[str, str], dict[int, _Group]] = defaultdict(lambda: defaultdict(list))
    unposted = Card.objects.filter(due_at__isnull=False, version__gt=0).untried()
    # The operation's own time, since a busy worker makes the cards of one burst at long intervals.
    columns = ("channel", "topic", "operation__agent_id", "id", "operation__updated_at")
    for channel, topic, agent, id, at in unposted.values_list(*columns):
        backlogs[channel, topic][agent].append((id, at))
    for (channel, topic), groups in backlogs.items():
        recent = timezone.now() - SUMMARY_TAKES_MORE_FOR
        summaries = Card.objects.filter(topic=Topic.SUMMARY, channel=channel, text=topic, created_at__gt=recent)
        summary = summaries.filter(live=True).order_by("created_at").last()
        left = sum(map(len, groups.values()))
        folded: list[UUID] = []
        for agent, group in sorted(groups.items(), key=lambda entry: -len(entry[1])):
            if left > MAX_BACKLOG or (summary and _continues(summary, agent, group)):
                left -= len(group)
                folded += [id for id, _ in group]
        if folded:
            _put_under(summary or Card(topic=Topic.SUMMARY, key=uuid4().hex, channel=channel, text=topic), folded)


def _continues(summary: Card, agent: int, group: _Group) -> bool:
    since = min(at for _, at in group) - SAME_BURST
    return Card.objects.filter(summary=summary, operation__agent_id=agent, operation__updated_at__gte=since).exists()


@transaction.atomic
def _put_under(summary: Card, ids: list[UUID]) -> None:
    Card.objects.bulk_create([summary], ignore_conflicts=True)
    for start in range(0, len(ids), AT_ONCE):
        Card.objects.filter(id__in=ids[start : start + AT_ONCE]).update(summary=summary, due_at=None)
    Card.objects.filter(id=summary.id).touch(GATHER_FOR)
