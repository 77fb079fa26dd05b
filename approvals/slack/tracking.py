"""Turns the ledger's events into cards that are due. It never calls Slack, so it keeps up whatever Slack does."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from adapters.slack.api import escape
from approvals import links, outages
from approvals.slack import pending, workspace
from approvals.slack.models import Card, Topic
from ledger import jobs
from ledger.models import Event, Operation, Upstream
from ledger.states import State

PUBLISH = "slack.publish"
AT_ONCE = 500
# Summaries and Home tabs change with every decision, so they wait for several.
GATHER_FOR = 3.0
HOME_STAYS_LIVE = timedelta(minutes=15)
OUTAGE_SETTLES_IN = timedelta(minutes=15)
_OUTAGE_EVENTS = {*outages.BEGINS.values(), *outages.ENDS.values()}
_CHANGE_WAITS = {*_OUTAGE_EVENTS, "delivery.paused", "delivery.resumed"}


def follow(events: list[Event]) -> None:
    track({event.operation_id for event in events if event.operation_id})
    for name in {event.facts["upstream"] for event in events if event.kind in _OUTAGE_EVENTS}:
        _track_outage(name)
    if any(event.kind in _CHANGE_WAITS for event in events):  # these cards say why they wait
        approved = Operation.objects.filter(state=State.APPROVED)
        Card.objects.filter(operation__in=approved, summary=None).touch(GATHER_FOR)
    for event in events:
        if event.kind == "trouble.handed_over" and event.at > timezone.now() - timedelta(days=3):
            _tell_of(event)
    if any(event.kind != "slack.refused" for event in events):
        Card.objects.filter(topic=Topic.HOME, created_at__gt=timezone.now() - HOME_STAYS_LIVE).touch(GATHER_FOR)
        counting_sends = Card.objects.filter(topic=Topic.BREAKER, live=True, refused_at=None)
        counting_sends.touch(GATHER_FOR)
    wake()


def wake() -> None:
    if Card.objects.filter(due_at__isnull=False).exists():
        jobs.enqueue(PUBLISH)


def start_afresh() -> None:
    """Cards that Slack refused are made anew, for the channel that the configuration now names."""
    unpublished = Card.objects.filter(Q(due_at__isnull=False) | Q(refused_at__isnull=False))
    refused = unpublished.untried().exclude(failure="")
    with transaction.atomic():
        Card.objects.filter(summary__in=list(refused.filter(topic=Topic.SUMMARY))).delete()
        refused.delete()
    unpublished.touch()
    catch_up()


def catch_up() -> None:
    """Look at everything that waits, or that Slack may show as waiting, without the help of events."""
    waiting = [
        Operation.objects.filter(state=State.PENDING),
        Operation.objects.filter(needs_attention_since__isnull=False),
    ]
    ids = {id for found in waiting for id in found.values_list("id", flat=True)}
    track(ids | set(Card.objects.filter(live=True).exclude(operation=None).values_list("operation_id", flat=True)))
    for name in Upstream.objects.values_list("name", flat=True):
        _track_outage(name)
    wake()


def track(ids: Iterable[UUID]) -> None:
    remaining = iter(sorted(ids))
    while batch := list(islice(remaining, AT_ONCE)):
        _track(Operation.objects.load(id=batch))


def _track(operations: list[Operation]) -> None:
    wanted = {matter: operation for operation in operations for matter in pending.open_matters(operation)}
    cards = Card.objects.filter(operation_id__in=[operation.id for operation in operations])
    if not wanted and not cards.exists():
        return
    pending.with_terms(list(wanted.values()))
    with transaction.atomic():
        # Touched first: from here on, the publisher cannot drop one of them on an older reading.
        cards.filter(summary=None).touch()
        known = {(topic, key): id for topic, key, id in cards.values_list("topic", "key", "id")}
        _drop([id for matter, id in known.items() if matter not in wanted])
        new = [_new_card(*matter, op) for matter, op in wanted.items() if matter not in known]
        Card.objects.bulk_create(new, ignore_conflicts=True)


def _drop(ids: list[UUID]) -> None:
    """What was settled before its card was posted needs none."""
    unposted = Card.objects.filter(id__in=ids).untried()
    if summaries := set(unposted.exclude(summary=None).values_list("summary_id", flat=True)):
        Card.objects.filter(id__in=summaries).touch(GATHER_FOR)
    unposted.delete()


def _new_card(topic: str, key: str, operation: Operation) -> Card:
    version = operation.current
    return Card(
        topic=topic,
        key=key,
        operation_id=operation.id,
        version=operation.version,
        channel=pending.channel_for(topic, version),
        remind_at=pending.next_reminder(version, version.created_at) if operation.state == State.PENDING else None,
    )


def _tell_of(event: Event) -> None:
    """A hand-over with no operation, such as a workflow's failed read. The same one is posted at most every 15 min."""
    slack, subject = workspace.settings(), event.facts["subject"]
    text = f"⚠️ {escape(subject)} <{links.absolute(event.facts['path'])}|Open it>"
    key, channel = f"{subject} {event.at.timestamp() // 900}", slack.trouble_channel or slack.channel
    Card.objects.get_or_create(topic=Topic.NOTICE, key=key, defaults={"text": text, "channel": channel})


def _track_outage(name: str) -> None:
    """Trouble that comes back soon keeps its card. Another kind gets a new one, since only a post notifies anyone."""
    now, slack = timezone.now(), workspace.settings()
    cards = Card.objects.filter(topic=Topic.BREAKER, text=name)
    current = cards.filter(Q(live=True) | Q(created_at__gt=now - OUTAGE_SETTLES_IN))
    current.touch()
    upstream = Upstream.objects.filter(name=name).first()
    if upstream and upstream.trouble and upstream.trouble not in [card.trouble for card in current]:
        key = f"{name} {now.isoformat()} {upstream.trouble}"
        Card.objects.create(topic=Topic.BREAKER, key=key, text=name, channel=slack.trouble_channel or slack.channel)
