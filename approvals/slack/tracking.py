"""Turns the ledger's events, and time passing, into cards that are due. It never calls Slack."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Count, F, Q
from django.utils import timezone

from adapters.fields import count
from adapters.slack.api import escape
from approvals import run_context, waits
from approvals.config import absolute
from approvals.groups import finding
from approvals.models import Person
from approvals.permissions import Caller
from approvals.policies import quorum
from approvals.policies.rules import Requirement, policy_of
from approvals.slack import members, workspace
from approvals.slack.models import Card, Topic
from ledger import jobs
from ledger.models import Event, Operation, Upstream, Version
from ledger.states import State

EXAMINED = 500  # operations, for one person's lists
PUBLISH = "slack.publish"
AT_ONCE = 500
# Summaries and Home tabs change with every decision, so they wait for several.
GATHER_FOR = 3.0
HOME_STAYS_LIVE = timedelta(minutes=15)
OUTAGE_SETTLES_IN = timedelta(minutes=15)
_OUTAGE_EVENTS = {*waits.BEGINS.values(), *waits.ENDS.values()}
_CHANGE_WAITS = {*_OUTAGE_EVENTS, "delivery.paused", "delivery.resumed"}
QUIET_FOR = timedelta(minutes=1)  # between two reminders in one channel
DAY = timedelta(days=1)


def awaits_review(operation: Operation) -> bool:
    return operation.state == State.PENDING or operation.resend_asked


def open_cards(operation: Operation) -> Iterator[tuple[str, str]]:
    """The topic and key of each card that should have buttons now."""
    if awaits_review(operation):
        yield Topic.REVIEW, f"{operation.id} {operation.version} {operation.review_round}"
    if operation.needs_attention_since:
        yield Topic.ATTENTION, f"{operation.id} {operation.version} {operation.attempts} {operation.final:d}"


def channel_for(topic: str, version: Version) -> str:
    """Without a `trouble_channel`, all cards follow the policy, since a subject may be meant for few eyes."""
    slack = workspace.settings()
    if topic == Topic.ATTENTION and slack.trouble_channel:
        return slack.trouble_channel
    return policy_of(version).surface_options.get("slack_channel") or slack.channel


def escalated(version: Version) -> list[Requirement]:
    age = (timezone.now() - version.created_at).total_seconds()
    return [need for need in policy_of(version).needs if need.escalate_to and age >= need.escalate_after]


def next_reminder(version: Version, after: datetime) -> datetime | None:
    terms = policy_of(version)
    delays = [terms.remind_after, *(need.escalate_after for need in terms.needs)]
    moments = (version.created_at + timedelta(seconds=delay) for delay in delays if delay)
    return min((moment for moment in moments if moment > after), default=None)


def with_terms(operations: Sequence[Operation]) -> Sequence[Operation]:
    """Load `current` for all of them, but for the payload, which may be megabytes."""
    by_id = {operation.id: operation for operation in operations}
    newest = Version.objects.filter(operation_id__in=by_id, number=F("operation__version"))
    for version in newest.only("operation_id", "number", "terms", "created_at"):
        if by_id[version.operation_id].version == version.number:
            by_id[version.operation_id].current = version
    return operations


def to_settle(caller: Caller) -> list[Operation]:
    """Oldest first."""
    if not caller.is_admin:
        return []
    unsettled = Operation.objects.filter(needs_attention_since__isnull=False).order_by("needs_attention_since")
    return list(unsettled.defer("reason", "warnings")[:EXAMINED])


def follow(events: list[Event]) -> None:
    track({event.operation_id for event in events if event.operation_id})
    for name in {event.facts["upstream"] for event in events if event.kind in _OUTAGE_EVENTS}:
        _track_outage(name)
    if any(event.kind in _CHANGE_WAITS for event in events):  # these cards say why they wait
        approved = Operation.objects.filter(state=State.APPROVED)
        Card.objects.filter(operation__in=approved, summary=None).touch(GATHER_FOR)
    for event in events:
        if event.kind == "trouble.handed_over" and event.at > timezone.now() - timedelta(days=3):
            _track_stalled(event)
    if any(event.kind != "slack.refused" for event in events):
        Card.objects.filter(topic=Topic.HOME, created_at__gt=timezone.now() - HOME_STAYS_LIVE).touch(GATHER_FOR)
        Card.objects.filter(topic=Topic.BREAKER, live=True, refused_at=None).touch(GATHER_FOR)  # they count sends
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
    # Everything that waits, or that Slack may show as waiting, whatever events there have been.
    ids = set(Operation.objects.filter(state=State.PENDING).values_list("id", flat=True))
    ids.update(Operation.objects.filter(needs_attention_since__isnull=False).values_list("id", flat=True))
    ids.update(Card.objects.filter(live=True).exclude(operation=None).values_list("operation_id", flat=True))
    track(ids)
    for name in Upstream.objects.values_list("name", flat=True):
        _track_outage(name)
    wake()


def track(ids: Iterable[UUID]) -> None:
    ordered = sorted(ids)
    for start in range(0, len(ordered), AT_ONCE):
        _track(Operation.objects.load(id=ordered[start : start + AT_ONCE]))


def _track(operations: list[Operation]) -> None:
    wanted = {item: operation for operation in operations for item in open_cards(operation)}
    cards = Card.objects.filter(operation_id__in=[operation.id for operation in operations])
    if not wanted and not cards.exists():
        return
    with_terms(list(wanted.values()))
    naming_them = [other for other in run_context.on_other_channels(operations) if awaits_review(other)]
    finding.sort([operation.id for operation in wanted.values()])  # now, or each would get a card first
    with transaction.atomic():
        Card.objects.filter(operation__in=naming_them, topic=Topic.REVIEW, summary=None).touch(GATHER_FOR)
        # Touched first: from here on, the publisher cannot drop one of them on an older reading.
        cards.filter(summary=None).touch()
        known = {(topic, key): id for topic, key, id in cards.values_list("topic", "key", "id")}
        _drop([id for item, id in known.items() if item not in wanted])
        new = [_new_card(*item, op) for item, op in wanted.items() if item not in known]
        Card.objects.bulk_create(new, ignore_conflicts=True)


def _drop(ids: list[UUID]) -> None:
    """What was settled before its card was posted needs none."""
    unposted = Card.objects.filter(id__in=ids).untried()
    summaries = set(unposted.exclude(summary=None).values_list("summary_id", flat=True))
    Card.objects.filter(id__in=summaries).touch(GATHER_FOR)
    unposted.delete()


def _new_card(topic: str, key: str, operation: Operation) -> Card:
    version = operation.current
    return Card(
        topic=topic,
        key=key,
        operation_id=operation.id,
        version=operation.version,
        channel=channel_for(topic, version),
        remind_at=next_reminder(version, version.created_at) if operation.state == State.PENDING else None,
    )


def _track_stalled(event: Event) -> None:
    """A hand-over with no operation, such as a workflow's failed read. The same one is posted at most every 15 min."""
    subject = event.facts["subject"]
    text = f"⚠️ {escape(subject)} <{absolute(event.facts['path'])}|Open it>"
    Card.objects.add_notice(f"{subject} {event.at.timestamp() // 900}", workspace.settings().attention_channel, text)


def _track_outage(name: str) -> None:
    """An outage that comes back soon keeps its card. Another kind gets a new one, since only a post notifies anyone."""
    now = timezone.now()
    cards = Card.objects.filter(topic=Topic.BREAKER, text=name)
    current = cards.filter(Q(live=True) | Q(created_at__gt=now - OUTAGE_SETTLES_IN))
    current.touch()
    upstream = Upstream.objects.filter(name=name).first()
    if upstream and upstream.trouble and upstream.trouble not in [card.outage_kind for card in current]:
        key = f"{name} {now.isoformat()} {upstream.trouble}"
        Card.objects.create(topic=Topic.BREAKER, key=key, text=name, channel=workspace.settings().attention_channel)


def remind_reviewers() -> None:
    """At a policy's `remind_after`, and when it escalates."""
    now = timezone.now()
    due = Card.objects.filter(remind_at__lte=now)
    if not due.exists():
        return
    recent = Card.objects.filter(topic=Topic.REMINDER, created_at__gt=now - QUIET_FOR).values_list("channel", flat=True)
    due.filter(Q(channel__in=list(recent)) | Q(ts="", summary=None)).update(remind_at=now + QUIET_FOR)
    cards = list(due.order_by("remind_at")[:AT_ONCE])
    found = with_terms(Operation.objects.load(id={card.operation_id for card in cards if card.operation_id}))
    waiting = {item: operation for operation in found for item in open_cards(operation)}
    by_channel: dict[str, list[tuple[Card, Operation]]] = defaultdict(list)
    for card in cards:
        operation = waiting.get((card.topic, card.key))
        card.remind_at = None
        if operation:
            card.remind_at = next_reminder(operation.current, now)
            by_channel[card.channel].append((card, operation))
    with transaction.atomic():
        Card.objects.bulk_update(cards, ["remind_at"])
        Card.objects.filter(id__in=[card.id for card in cards], summary=None).touch()  # more people may now decide
        Card.objects.bulk_create([_reminder(channel, pairs) for channel, pairs in by_channel.items()])


def _reminder(channel: str, pairs: list[tuple[Card, Operation]]) -> Card:
    linked = members.linked()
    wanted: set[Person] = set()
    escalated_to: set[str] = set()
    cast = quorum.votes([operation for _, operation in pairs])
    for _, operation in pairs:
        able = quorum.deciders(operation.current, linked, cast[operation.id])
        wanted.update(quorum.without_the_covered(able, operation.current, timezone.now()))
        escalated_to.update(str(need.escalate_to) for need in escalated(operation.current))
    thread = pairs[0][0].ts
    text = "This request still waits for review."
    if len(pairs) > 1:
        thread = ""
        text = f"{count(len(pairs), 'request')} still wait for review."
    elif not thread:  # its card is part of a summary
        text = "1 request still waits for review."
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
