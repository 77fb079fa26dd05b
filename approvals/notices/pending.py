"""What waits for a person now, and for whom."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from hashlib import blake2b
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q

from approvals import open_reviews, permissions, waits
from approvals.config import absolute, config
from approvals.configuration.models import Proposal
from approvals.models import Cover, Person
from approvals.policies import quorum
from approvals.policies.rules import policy_of
from approvals.surfaces import all_surfaces
from ledger.models import Control, Event, Operation, Upstream

MARK_SIZE = 8
# How far back a breaker or a quota is still news, if the outage is over.
_RECENT_EVENTS, _RECENT = 5000, timedelta(days=3)


class Topic(StrEnum):
    HANDOVER = "handover"
    BREAKER = "breaker"
    QUOTA = "quota"
    SURFACE = "surface"  # cards that a chat service refuses
    STALLED = "stalled"  # a hand-over with no operation, such as a workflow's failed read
    POLICY = "policy"
    COVER = "cover"
    PROPOSAL = "proposal"  # a change that waits for a second admin
    PROPOSAL_DECIDED = "proposal_decided"
    ESCALATED = "escalated"
    REVIEW = "review"


class PendingItem(NamedTuple):
    since: datetime
    operation: UUID | None = None
    state: str = ""


@dataclass
class ItemGroup:
    """Items that concern the same people in the same way, so that a long queue is judged once."""

    topic: Topic
    people: Sequence[Person]
    items: dict[bytes, PendingItem]  # by mark; a new mark is news
    text: str = ""  # a sentence or, for hand-overs, the channel
    quote: str = ""  # what a remote said, to follow the sentence
    source: str = ""  # the surface that it is about
    reminds: bool = True
    remind_after: float | None = None  # the policy's own


def _mark(*parts: object) -> bytes:
    return blake2b(" ".join(map(str, parts)).encode(), digest_size=MARK_SIZE).digest()


def _admins(people: Sequence[Person]) -> list[Person]:
    return [person for person in people if person.is_admin]


def needing_attention(people: Sequence[Person], now: datetime) -> list[ItemGroup]:
    return [*_handovers(people), *_outages(people, now), *_stalled(people, now), *_surface_failures(people, now)]


def everything(people: Sequence[Person], now: datetime) -> list[ItemGroup]:
    return [
        *needing_attention(people, now),
        *_unsatisfiable_rules(people),
        *_covers(people),
        *_proposals(people, now),
        *_reviews(people, now),
    ]


def _handovers(people: Sequence[Person]) -> Iterator[ItemGroup]:
    by_channel: dict[str, dict[bytes, PendingItem]] = defaultdict(dict)
    waiting = Operation.objects.filter(needs_attention_since__isnull=False)
    for id, channel, state, since in waiting.values_list("id", "channel", "state", "needs_attention_since").iterator():
        by_channel[channel][_mark(Topic.HANDOVER, id.int, since)] = PendingItem(since, id, state)
    for channel, found in sorted(by_channel.items()):
        yield ItemGroup(Topic.HANDOVER, waits.owners(channel, people), found, channel)


def _recent(kind: str, now: datetime) -> list[Event]:
    recent = Event.objects.filter(operation=None, seq__gt=Control.objects.get().seq - _RECENT_EVENTS)
    return list(recent.filter(kind=kind, at__gt=now - _RECENT).order_by("seq"))


def _stalled(people: Sequence[Person], now: datetime) -> Iterator[ItemGroup]:
    """The same problem again is one sentence, which links to its latest case."""
    for event in {event.facts["subject"]: event for event in _recent("trouble.handed_over", now)}.values():
        text = f"{event.facts['subject'].replace('://', '[://]')} {absolute(event.facts['path'])}"
        item = {_mark(Topic.STALLED, event.seq): PendingItem(event.at)}
        yield ItemGroup(Topic.STALLED, waits.owners(event.facts["channel"] or "", people), item, text, reminds=False)


def _outages(people: Sequence[Person], now: datetime) -> Iterator[ItemGroup]:
    in_use = {*config().channels, *(f"model:{name}" for name in config().models)}
    upstreams = list(Upstream.objects.filter(name__in=in_use).order_by("name"))
    for topic in (Topic.BREAKER, Topic.QUOTA):
        began = {event.facts["upstream"]: event.at for event in _recent(waits.BEGINS[topic], now)}
        for upstream in upstreams:
            name = upstream.name
            at = began.get(name)
            item = {_mark(topic, name, at): PendingItem(at or now - _RECENT)}
            owners = waits.owners(name, people)
            if upstream.trouble == topic:
                yield ItemGroup(topic, owners, item, waits.describe(upstream), quote=upstream.detail)
            elif at and not upstream.trouble:
                yield ItemGroup(topic, owners, item, waits.describe_past(name, topic), reminds=False)


def _surface_failures(people: Sequence[Person], now: datetime) -> Iterator[ItemGroup]:
    """News again each day, for as long as it lasts."""
    for surface in all_surfaces():
        for failure in surface.failures():
            item = {_mark(surface.label.lower(), failure.key, now.date()): PendingItem(failure.since)}
            yield ItemGroup(Topic.SURFACE, _admins(people), item, failure.text, reminds=False, source=surface.label)


def _unsatisfiable_rules(people: Sequence[Person]) -> Iterator[ItemGroup]:
    """Told once, before any operation is caught by them."""
    for name, sentence in permissions.unsatisfiable_rules(people):
        item = {_mark(Topic.POLICY, name, sentence): PendingItem(max(person.created_at for person in people))}
        yield ItemGroup(Topic.POLICY, _admins(people), item, f"{name}: {sentence}", reminds=False)


def _covers(people: Sequence[Person]) -> Iterator[ItemGroup]:
    """The two are told once. Admins are reminded for as long as it needs their consent."""
    for cover in Cover.objects.unended():
        lacking = cover.awaiting_consent_in_words
        item = {_mark(Topic.COVER, cover.id, lacking): PendingItem(cover.created_at)}
        start, end = (f"{moment:%-d %B, %H:%M} UTC" for moment in (cover.starts_at, cover.ends_at))
        text = f"{cover.colleague} covers for {cover.absent} from {start} until {end}."
        if lacking:
            text += f" To decide for {lacking}, they need an admin's consent."
        text += f" {absolute('/cover/')}"
        pair = [person for person in people if person in (cover.absent, cover.colleague)]
        yield ItemGroup(Topic.COVER, pair, item, text, reminds=False)
        if lacking:
            yield ItemGroup(Topic.COVER, [admin for admin in _admins(people) if admin != cover.colleague], item, text)


def _proposals(people: Sequence[Person], now: datetime) -> Iterator[ItemGroup]:
    """The other admins hear that one waits, and its proposer what became of it. Only the page says what it is."""
    recent = Proposal.objects.filter(Q(state=Proposal.State.OPEN) | Q(decided_at__gt=now - _RECENT))
    for proposal in recent.exclude(state=Proposal.State.WITHDRAWN).select_related("proposer", "decided_by"):
        url = absolute(f"/console/changes/proposed/{proposal.id}/")
        item = {
            _mark(Topic.PROPOSAL, proposal.id, proposal.state): PendingItem(proposal.decided_at or proposal.created_at)
        }
        if proposal.state == Proposal.State.OPEN:
            others = [admin for admin in _admins(people) if admin != proposal.proposer]
            yield ItemGroup(Topic.PROPOSAL, others, item, f"{proposal.proposer} proposes a change: {url}")
        else:
            text = f"{proposal.decided_by} has {proposal.state} your change: {url}"
            yield ItemGroup(Topic.PROPOSAL_DECIDED, [proposal.proposer], item, text, reminds=False)


def _reviews(people: Sequence[Person], now: datetime) -> Iterator[ItemGroup]:
    for review in open_reviews.everywhere(now):
        terms = policy_of(review.sample)
        found = {_mark(id.int, number, round): PendingItem(since, id) for id, number, round, since in review.items}
        awaited = review.to_tell(people, now)
        from_the_start = [person for person in awaited if review.awaits(person, now, escalations=False)]
        yield ItemGroup(Topic.REVIEW, from_the_start, found, remind_after=terms.remind_after)
        escalated = [person for person in awaited if person not in from_the_start]
        if escalated:
            yield ItemGroup(Topic.ESCALATED, escalated, found, remind_after=terms.remind_after)
        for sentence in quorum.unsatisfiable(review.unmet, people):
            text = f"{', '.join(terms.rules) or 'The default policy'}: {sentence}"
            stuck = {_mark(Topic.POLICY, mark, sentence): item for mark, item in found.items()}
            yield ItemGroup(Topic.POLICY, _admins(people), stuck, text)
