"""Compares one operation's rows with what its chain of events says about them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID

from django.db import models
from django.db.models import Sum
from django.db.models.functions import Cast, Coalesce, Length

from ledger import seals
from ledger.models import Attempt, Event, Operation, Version
from ledger.transitions import purging, sending

M = TypeVar("M", bound=models.Model)

PORTION_CHARACTERS = 8_000_000


def by_operation(found: Iterable[M]) -> dict[UUID, list[M]]:
    grouped = defaultdict(list)
    for row in found:
        grouped[row.operation_id].append(row)  # type: ignore[attr-defined]
    return grouped


def broken_links(events: Iterable[Event], seq: int = 0, head: str = "") -> Iterator[str]:
    """`events` are in order, and follow the link `seq` whose hash is `head`."""
    for event in events:
        if event.seq > seq + 1:
            yield missing("event", seq + 1, event.seq - 1)
        elif event.seq <= seq or event.hash != seals.of_event(event, head):
            yield f"event {event.seq} ({event.kind}) was altered"
        seq, head = event.seq, event.hash


def missing(noun: str, first: int, last: int) -> str:
    return f"{noun} {first} was removed" if first == last else f"{noun}s {first} to {last} were removed"


def loose_end(events: Sequence[Event], seq: int, head: str) -> Iterator[str]:
    """`seq` and `head` say where the chain should end."""
    last, hash = 0, ""
    if events:
        last, hash = events[-1].seq, events[-1].hash
    if last < seq:
        yield missing("event", last + 1, seq)
    elif (last, hash) != (seq, head):
        yield "the record of where its events end was altered"


@dataclass
class History:
    operation: Operation
    events: list[Event]
    attempts: list[Attempt]
    purge: Event | None = field(init=False)

    def __post_init__(self) -> None:
        self.events.sort(key=lambda event: event.seq)
        self.purge = next((event for event in reversed(self.events) if event.kind == purging.PURGED), None)

    def is_purged(self, event: Event) -> bool:
        """Whether what this event sealed is meant to be gone. A late result may have come after the purge."""
        return self.purge is not None and event.seq < self.purge.seq

    def chain_faults(self) -> list[str]:
        """While there are any, the events cannot vouch for the other rows."""
        return [*broken_links(self.events), *loose_end(self.events, self.operation.seq, self.operation.head)]

    def row_faults(self, versions: Iterable[Version]) -> Iterator[str]:
        operation = self.operation
        if self.events and operation.state != self.events[-1].state:
            yield f"its state was altered: it reads {operation.state}, but its events end in {self.events[-1].state}"
        elif operation.seal != seals.of_operation(operation):
            yield "its row was altered"
        if any(event.kind == purging.PURGED and event.facts.get("altered") for event in self.events):
            yield "it had been altered before it was purged"
        yield from self._version_faults(versions)
        yield from self._attempt_faults()

    def _version_faults(self, versions: Iterable[Version]) -> Iterator[str]:
        made = {event.version: event for event in self.events if "terms" in event.facts and "digest" in event.facts}
        for version in versions:
            if event := made.pop(version.number, None):
                yield from (f"{version}: {fault}" for fault in self._faults_of_version(version, event))
            else:
                yield f"{version} was added: no event made it"
        yield from (f"version {number} was removed" for number in made)

    def _faults_of_version(self, version: Version, event: Event) -> Iterator[str]:
        sealed, stored = event.facts, seals.of_version(version)
        if self.is_purged(event):
            if version.payload or version.precondition or version.sources:
                yield "content was put back after the purge"
        elif seals.content_digest(version) != sealed["digest"]:
            yield "its payload, basis or destination was altered" if version.payload else "its payload was erased"
        elif stored.get("sources") != sealed.get("sources"):
            yield "its sources were altered"
        if stored["terms"] != sealed["terms"]:
            yield "its terms were altered"
        if (version.digest, version.author, version.created_at) != (sealed["digest"], event.actor, event.at):
            yield "its digest, author or time was altered"

    def _attempt_faults(self) -> Iterator[str]:
        started = {event.facts["attempt"]: event for event in self.events if event.kind == "attempt.started"}
        ended = {e.facts["attempt"]: e for e in self.events if {"attempt", "verdict", "result"} <= e.facts.keys()}
        for attempt in self.attempts:
            if (start := started.pop(attempt.number, None)) is None:
                yield f"{attempt} was added: no event started it"
            elif (attempt.version, attempt.started_at) != (start.version, start.at) or not has_facts(
                start, seals.of_attempt(attempt)
            ):
                yield f"{attempt} was altered"
            elif not self._ended_so(attempt, ended.get(attempt.number)):
                yield f"{attempt}: its result was altered"
        yield from (f"attempt {number} was removed" for number in started)
        if self.purge and not started:
            purged = (row for row in self.attempts if row.number in ended and self.is_purged(ended[row.number]))
            if seals.of_results(purged) != self.purge.facts["kept"]:
                yield "an attempt's result was altered after the purge"

    def _ended_so(self, attempt: Attempt, end: Event | None) -> bool:
        words = attempt.detail or attempt.reply
        if end is None:
            return not (attempt.ended_at or attempt.verdict or attempt.stage or attempt.remote_id or words)
        if (attempt.ended_at, attempt.verdict) != (end.at, end.facts["verdict"]):
            return False
        return not words if self.is_purged(end) else sending.result_digest(attempt) == end.facts["result"]


def has_facts(event: Event, facts: dict[str, Any]) -> bool:
    return facts.items() <= event.facts.items()


def histories(operations: Sequence[Operation], attempts: Iterable[Attempt]) -> list[History]:
    events = by_operation(Event.objects.load(operation_id=[operation.id for operation in operations]))
    made = by_operation(attempts)
    return [History(operation, events[operation.id], made[operation.id]) for operation in operations]


def in_portions(ids: Sequence[UUID]) -> Iterator[list[UUID]]:
    """Split these operations so that each portion's content fits in memory, however large the payloads are."""
    receipt = Coalesce(Length(Cast("operation__receipt", models.TextField())), 0)
    size = Sum(Length("payload") + Length("sources") + Length("precondition") + receipt)
    sizes = dict(Version.objects.filter(operation__in=ids).values_list("operation").annotate(size=size))
    portion: list[UUID] = []
    total = 0
    for id in ids:
        if portion and total + sizes.get(id, 0) > PORTION_CHARACTERS:
            yield portion
            portion, total = [], 0
        portion.append(id)
        total += sizes.get(id, 0)
    yield portion
