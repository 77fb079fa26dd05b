"""Mentions the people whom something has been waiting for. Many reminders at once are one message."""

from collections import Counter, defaultdict
from datetime import timedelta
from uuid import uuid4

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from adapters.fields import count
from adapters.slack.api import escape
from approvals import waits
from approvals.models import Person
from approvals.policies import quorum
from approvals.slack import members, tracking, workspace
from approvals.slack.models import Card, Topic
from approvals.slack.tracking import AT_ONCE
from ledger.models import Operation

QUIET_FOR = timedelta(minutes=1)  # between two reminders in one channel
DAY = timedelta(days=1)


def remind_reviewers() -> None:
    """At a policy's `remind_after`, and when it escalates."""
    now = timezone.now()
    due = Card.objects.filter(remind_at__lte=now)
    if not due.exists():
        return
    recent = Card.objects.filter(topic=Topic.REMINDER, created_at__gt=now - QUIET_FOR).values_list("channel", flat=True)
    due.filter(Q(channel__in=list(recent)) | Q(ts="", summary=None)).update(remind_at=now + QUIET_FOR)
    cards = list(due.order_by("remind_at")[:AT_ONCE])
    found = tracking.with_terms(Operation.objects.load(id={card.operation_id for card in cards if card.operation_id}))
    waiting = {item: operation for operation in found for item in tracking.open_cards(operation)}
    by_channel: dict[str, list[tuple[Card, Operation]]] = defaultdict(list)
    for card in cards:
        operation = waiting.get((card.topic, card.key))
        card.remind_at = None
        if operation:
            card.remind_at = tracking.next_reminder(operation.current, now)
            by_channel[card.channel].append((card, operation))
    with transaction.atomic():
        Card.objects.bulk_update(cards, ["remind_at"])
        Card.objects.filter(id__in=[card.id for card in cards], summary=None).touch()  # more people may now decide
        Card.objects.bulk_create([_reminder(channel, pairs) for channel, pairs in by_channel.items()])


def _reminder(channel: str, pairs: list[tuple[Card, Operation]]) -> Card:
    linked = members.linked()
    wanted: set[Person] = set()
    escalated_to: set[str] = set()
    for _, operation in pairs:
        wanted.update(p for p in quorum.deciders(operation.current, linked) if p.email not in operation.approvals)
        escalated_to.update(str(need.escalate_to) for need in tracking.escalated(operation.current))
    thread = pairs[0][0].ts
    text = "This request still waits for approval."
    if len(pairs) > 1:
        thread = ""
        text = f"{count(len(pairs), 'request')} still wait for approval."
    elif not thread:  # its card is part of a summary
        text = "1 request still waits for approval."
    if escalated_to:
        text += f" It has been escalated to {escape(', '.join(sorted(escalated_to)))}."
    text = f"{members.mentions(wanted)} {text}".strip()
    return Card(topic=Topic.REMINDER, key=uuid4().hex, channel=channel, thread_ts=thread, text=text)


def forget_old() -> None:
    """These never change once they are posted."""
    Card.objects.filter(topic__in=[Topic.NOTICE, Topic.REMINDER], created_at__lt=timezone.now() - 7 * DAY).delete()


def remind_owners() -> None:
    """Once a day, for as long as a hand-over is unsettled."""
    now = timezone.now()
    if Card.objects.filter(topic=Topic.NOTICE, key__startswith="unsettled ", created_at__gt=now - DAY).exists():
        return
    linked = members.linked()
    by_owners: dict[str, Counter[str]] = defaultdict(Counter)
    overdue = Operation.objects.filter(needs_attention_since__lt=now - DAY).values_list("channel").annotate(Count("id"))
    for name, number in overdue.order_by():
        by_owners[members.mentions(waits.owners(name, linked))][name] = number
    lines = []
    for mentions, numbers in by_owners.items():
        listed = ", ".join(f"{number:,} on {escape(name)}" for name, number in numbers.most_common(10))
        lines.append(f"{mentions} Sends have been unsettled for over a day: {listed}.".strip())
    if lines:
        channel = workspace.settings().attention_channel
        Card.objects.add_notice(f"unsettled {now.isoformat()}", channel, "\n".join(lines))
