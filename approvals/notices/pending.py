"""What stands open now, and whom it concerns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from django.db.models import F

from approvals import links, outages
from approvals.config import config
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.results import policy_of, thaw
from approvals.surfaces import all_surfaces
from ledger.models import Control, Event, Operation, Upstream, Version
from ledger.states import State

MARK_SIZE = 8
# How far back a breaker or a quota is still news, if its trouble is over.
_RECENT_EVENTS, _RECENT = 5000, timedelta(days=3)


class Topic(StrEnum):
    HANDOVER = "handover"
    BREAKER = "breaker"
    QUOTA = "quota"
    SURFACE = "surface"  # cards that a chat service refuses
    STALLED = "stalled"  # a hand-over with no operation, such as a workflow's failed read
    POLICY = "policy"
    ESCALATED = "escalated"
    REVIEW = "review"


class Matter(NamedTuple):
    since: datetime
    operation: UUID | None = None
    state: str = ""


@dataclass
class Lot:
    """Matters that concern the same people in the same way, so that a long queue is judged once."""

    topic: Topic
    people: Sequence[Person]
    matters: dict[bytes, Matter] = field(default_factory=dict)  # by mark; a new mark is news
    words: str = ""  # a sentence or, for hand-overs, the channel
    quote: str = ""  # what a remote said, to follow the sentence
    source: str = ""  # the surface that it is about
    reminds: bool = True
    remind_after: float | None = None  # the policy's own


def _mark(*parts: object) -> bytes:
    return blake2b(" ".join(map(str, parts)).encode(), digest_size=MARK_SIZE).digest()


def _admins(everyone: Sequence[Person]) -> list[Person]:
    return [person for person in everyone if person.is_admin]


def trouble(everyone: Sequence[Person], now: datetime) -> list[Lot]:
    return [*_handovers(everyone), *_outages(everyone, now), *_stalled(everyone, now), *_refused_cards(everyone, now)]


def everything(everyone: Sequence[Person], now: datetime) -> list[Lot]:
    return [*trouble(everyone, now), *_hopeless_rules(everyone), *_reviews(everyone, now)]


def _handovers(everyone: Sequence[Person]) -> Iterator[Lot]:
    by_channel: dict[str, dict[bytes, Matter]] = defaultdict(dict)
    troubled = Operation.objects.filter(needs_attention_since__isnull=False)
    for id, channel, state, since in troubled.values_list("id", "channel", "state", "needs_attention_since").iterator():
        by_channel[channel][_mark(Topic.HANDOVER, id.int, since)] = Matter(since, id, state)
    for channel, found in sorted(by_channel.items()):
        yield Lot(Topic.HANDOVER, outages.owners(channel, everyone), found, channel)


def _recent(kind: str, now: datetime) -> list[Event]:
    recent = Event.objects.filter(
        operation=None, seq__gt=Control.objects.current().seq - _RECENT_EVENTS, at__gt=now - _RECENT
    )
    return list(recent.filter(kind=kind).order_by("seq"))


def _stalled(everyone: Sequence[Person], now: datetime) -> Iterator[Lot]:
    """The same trouble again is one sentence, which links to its latest case."""
    for event in {event.facts["subject"]: event for event in _recent("trouble.handed_over", now)}.values():
        words = f"{event.facts['subject'].replace('://', '[://]')} {links.absolute(event.facts['path'])}"
        matter = {_mark(Topic.STALLED, event.seq): Matter(event.at)}
        yield Lot(Topic.STALLED, outages.owners(event.facts["channel"] or "", everyone), matter, words, reminds=False)


def _outages(everyone: Sequence[Person], now: datetime) -> Iterator[Lot]:
    in_use = {*config().channels, *(f"model:{name}" for name in config().models)}
    upstreams = list(Upstream.objects.filter(name__in=in_use).order_by("name"))
    for topic in (Topic.BREAKER, Topic.QUOTA):
        began = {event.facts["upstream"]: event.at for event in _recent(outages.BEGINS[topic], now)}
        for upstream in upstreams:
            name, at = upstream.name, began.get(upstream.name)
            matter = {_mark(topic, name, at): Matter(at or now - _RECENT)}
            owners = outages.owners(name, everyone)
            if upstream.trouble == topic:
                yield Lot(topic, owners, matter, outages.describe(upstream), quote=upstream.detail)
            elif at and not upstream.trouble:
                yield Lot(topic, owners, matter, outages.describe_past(name, topic), reminds=False)


def _refused_cards(everyone: Sequence[Person], now: datetime) -> Iterator[Lot]:
    """News again each day, for as long as it lasts."""
    for surface in all_surfaces():
        for failure in surface.failures():
            matter = {_mark(surface.label.lower(), failure.key, now.date()): Matter(failure.since)}
            yield Lot(Topic.SURFACE, _admins(everyone), matter, failure.text, reminds=False, source=surface.label)


def _hopeless_rules(everyone: Sequence[Person]) -> Iterator[Lot]:
    """Told once, before any operation is caught by them."""
    for name, sentence in quorum.unsatisfiable_rules(everyone):
        matter = {_mark(Topic.POLICY, name, sentence): Matter(max(person.created_at for person in everyone))}
        yield Lot(Topic.POLICY, _admins(everyone), matter, f"{name}: {sentence}", reminds=False)


def _reviews(everyone: Sequence[Person], now: datetime) -> Iterator[Lot]:
    current = Operation.objects.filter(versions__number=F("version"), expires_at__gt=now).values_list(
        "id", "version", "review_round", "approvals", "versions__terms", "versions__created_at", "needs_attention_since"
    )
    resends = current.filter(needs_attention_since__isnull=False, resend_asked=True)
    alike: dict[tuple[str, tuple[str, ...], tuple[bool, ...]], tuple[Version, dict[bytes, Matter]]] = {}
    for id, number, review_round, voters, terms, created_at, troubled in chain(
        current.filter(state=State.PENDING).iterator(), resends
    ):
        age = (now - created_at).total_seconds()
        kind = (terms, tuple(voters), tuple(age >= need.escalate_after for need in thaw(terms).needs))
        if kind not in alike:
            alike[kind] = (Version(terms=terms, created_at=created_at), {})
        alike[kind][1][_mark(id.int, number, review_round)] = Matter(troubled or created_at, id)
    for (_, voters, _), (sample, found) in alike.items():
        yield from _ask(sample, voters, found, everyone, now)


def _ask(
    version: Version, voters: Sequence[str], found: dict[bytes, Matter], everyone: Sequence[Person], now: datetime
) -> Iterator[Lot]:
    """The people whose vote would bring these operations closer to their quorum."""
    terms = policy_of(version)
    unmet = quorum.missing(terms, version, [quorum.Vote(p, now) for p in everyone if p.email in voters])

    def needed(at: datetime) -> list[Person]:
        able = (p for p in everyone if any(quorum.counts_toward(need, p, version, at) for need in unmet))
        return [person for person in able if person.email not in voters]

    from_the_start = needed(version.created_at)
    yield Lot(Topic.REVIEW, from_the_start, found, remind_after=terms.remind_after)
    if escalated := [person for person in needed(now) if person not in from_the_start]:
        yield Lot(Topic.ESCALATED, escalated, found, remind_after=terms.remind_after)
    for sentence in quorum.unsatisfiable(unmet, everyone):
        words = f"{', '.join(terms.rules) or 'The default policy'}: {sentence}"
        stuck = {_mark(Topic.POLICY, mark, sentence): matter for mark, matter in found.items()}
        yield Lot(Topic.POLICY, _admins(everyone), stuck, words)
