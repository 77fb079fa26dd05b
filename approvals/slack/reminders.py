"""Mentions the people whom something has been waiting for. Many reminders at once are one message."""

from collections import Counter, defaultdict
from datetime import timedelta
from uuid import uuid4

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from adapters.fields import count
from adapters.slack.api import escape
from approvals.config import config
from approvals.policies import quorum
from approvals.policies.results import policy_of
from approvals.slack import members, pending, workspace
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
    found = pending.with_terms(Operation.objects.load(id={card.operation_id for card in cards if card.operation_id}))
    waiting = {matter: operation for operation in found for matter in pending.open_matters(operation)}
    by_channel: dict[str, list[tuple[Card, Operation]]] = defaultdict(list)
    for card in cards:
        operation = waiting.get((card.topic, card.key))
        card.remind_at = pending.next_reminder(operation.current, now) if operation else None
        if operation:
            by_channel[card.channel].append((card, operation))
    with transaction.atomic():
        Card.objects.bulk_update(cards, ["remind_at"])
        Card.objects.filter(id__in=[card.id for card in cards], summary=None).touch()  # more people may now decide
        Card.objects.bulk_create([_reminder(channel, pairs) for channel, pairs in by_channel.items()])


def _reminder(channel: str, pairs: list[tuple[Card, Operation]]) -> Card:
    linked, now = members.linked(), timezone.now()
    wanted = (
        person
        for _, operation in pairs
        for person in quorum.deciders(operation.current, linked)
        if person.email not in operation.approvals
    )
    widened = {
        need.escalate_to
        for _, operation in pairs
        for need in policy_of(operation.current).needs
        if need.escalate_to and operation.current.created_at + timedelta(seconds=need.escalate_after) <= now
    }
    thread = pairs[0][0].ts if len(pairs) == 1 else ""
    what = "This request" if thread else count(len(pairs), "request")
    text = f"{members.mentions(wanted)} {what} still {'waits' if len(pairs) == 1 else 'wait'} for approval."
    text += f" It has been escalated to {escape(', '.join(sorted(widened)))}." if widened else ""
    return Card(topic=Topic.REMINDER, key=uuid4().hex, channel=channel, thread_ts=thread, text=text.strip())


def forget_old() -> None:
    """These never change once they are posted."""
    Card.objects.filter(topic__in=[Topic.NOTICE, Topic.REMINDER], created_at__lt=timezone.now() - 7 * DAY).delete()


def remind_owners() -> None:
    """Once a day, for as long as a hand-over is unsettled."""
    now, slack = timezone.now(), workspace.settings()
    if Card.objects.filter(topic=Topic.NOTICE, key__startswith="unsettled ", created_at__gt=now - DAY).exists():
        return
    owners: dict[str | None, Counter[str]] = defaultdict(Counter)
    overdue = Operation.objects.filter(needs_attention_since__lt=now - DAY).values_list("channel").annotate(Count("id"))
    for name, number in overdue.order_by():
        owners[channel.owner if (channel := config().channels.get(name)) else None][name] = number
    lines, linked = [], members.linked()
    for owner, numbers in owners.items():
        people = [p for p in linked if owner in p.groups] or [p for p in linked if p.is_admin]
        listed = ", ".join(f"{number:,} on {escape(name)}" for name, number in numbers.most_common(10))
        lines.append(f"{members.mentions(people)} Sends have been unsettled for over a day: {listed}.".strip())
    if lines:
        channel_id, key = slack.trouble_channel or slack.channel, f"unsettled {now.isoformat()}"
        Card.objects.create(topic=Topic.NOTICE, key=key, channel=channel_id, text="\n".join(lines))
