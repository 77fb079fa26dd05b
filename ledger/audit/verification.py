"""Walks the whole trail in short reads, so that it needs little memory and can run beside Sendoff."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID

from django.db import models
from django.db.models import Exists, OuterRef, Sum
from django.db.models.functions import Cast, Coalesce, Length

from adapters import exact
from ledger import seals
from ledger.audit import checkpoints
from ledger.audit.models import Checkpoint
from ledger.models import Attempt, Control, Event, Operation, Version
from ledger.models.base import Record
from ledger.models.operations import sharing_sources
from ledger.sql.database import snapshot
from ledger.transitions import purging, sending

M = TypeVar("M", bound=models.Model)

PORTION_CHARACTERS = 8_000_000
AT_ONCE = 500

# Takes what is being checked, how many are done, and how many there are.
Progress = Callable[[str, int, int], None]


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

    def row_faults(self, versions: Sequence[Version]) -> Iterator[str]:
        operation = self.operation
        if self.events and operation.state != self.events[-1].state:
            yield f"its state was altered: it reads {operation.state}, but its events end in {self.events[-1].state}"
        elif operation.seal != seals.of_operation(operation):
            yield "its row was altered"
        if any(event.kind == purging.PURGED and event.facts.get("altered") for event in self.events):
            yield "it had been altered before it was purged"
        yield from self._version_faults(versions)
        yield from self._attempt_faults()

    def _version_faults(self, versions: Sequence[Version]) -> Iterator[str]:
        made = {event.version: event for event in self.events if "terms" in event.facts and "digest" in event.facts}
        stored = {version.number for version in versions}
        # First, since later versions may have shared its sources.
        yield from (f"version {number} was removed" for number in made if number not in stored)
        for version in versions:
            if event := made.pop(version.number, None):
                yield from (f"{version}: {fault}" for fault in self._faults_of_version(version, event))
            else:
                yield f"{version} was added: no event made it"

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
    size = Sum(Length("payload") + Length("own_sources") + Length("precondition") + receipt)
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


# Checks the rows that a higher layer keeps. Takes histories whose chains are sound; gives operation ids with faults.
FurtherCheck = Callable[[Sequence[History]], Iterable[tuple[UUID, str]]]


@dataclass(frozen=True)
class Fault:
    subject: str
    detail: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


def _subject(id: object) -> str:
    return f"operation {UUID(str(id))}" if id else "system events"


def of_operations(further: FurtherCheck, progress: Progress) -> Iterator[Fault]:
    total, done = Operation.objects.count(), 0
    found = Operation.objects.stored_ids(None, AT_ONCE)
    while found:
        try:
            for portion in in_portions([UUID(str(id)) for id in found]):
                yield from of_some(portion, further)
        except ValueError:
            yield Fault(f"operations {found[0]} to {found[-1]}", "one of their ids was altered")
        done += len(found)
        progress("operations", done, max(done, total))
        found = Operation.objects.stored_ids(found[-1], AT_ONCE)


def of_some(ids: list[UUID], further: FurtherCheck) -> list[Fault]:
    try:
        with snapshot():
            found = histories(Operation.objects.load(id=ids), Attempt.objects.load(operation_id=ids))
            faults = of_histories(found, Version.objects.load(operation_id=ids), further)
            return [Fault(_subject(id), detail) for id, detail in faults]
    except (ValueError, TypeError, AttributeError) as error:  # SQLite lets any value into any column
        if len(ids) == 1:
            return [Fault(_subject(ids[0]), f"one of its rows was altered and cannot be read ({type(error).__name__})")]
    return [fault for id in ids for fault in of_some([id], further)]


def of_histories(
    found: Sequence[History], versions: Iterable[Version], further: FurtherCheck
) -> Iterator[tuple[UUID, str]]:
    stored = by_operation(sharing_sources(versions))
    intact = []
    for each in found:
        broken = each.chain_faults()
        if not broken:
            intact.append(each)
        for detail in broken or each.row_faults(stored[each.operation.id]):
            yield each.operation.id, detail
    yield from further(intact)


def of_orphans(*further: type[Record]) -> Iterator[Fault]:
    """Rows whose operation is gone. With foreign keys off, a database allows that."""
    has_operation = Exists(Operation.objects.filter(id=OuterRef("operation_id")))
    children: list[type[Record]] = [Event, Version, Attempt, *further]
    for model in children:
        orphans = model.objects.filter(~has_operation, operation__isnull=False)
        for id in orphans.values_list(Cast("operation_id", models.TextField()), flat=True).distinct()[:1000]:
            yield Fault(f"operation {id}", f"it was removed, but its {model._meta.verbose_name_plural} remain")


def of_system_chain() -> Iterator[Fault]:
    chain = Event.objects.filter(operation=None).order_by("seq", "id")
    with snapshot():
        control = Control.objects.get()
        unchecked = chain.count()
        last = list(chain.reverse()[:1])
    seq, head = 0, ""
    while last and (events := list(chain.filter(seq__gt=seq, seq__lte=last[0].seq)[:AT_ONCE])):
        yield from (Fault(_subject(None), detail) for detail in broken_links(events, seq, head))
        seq, head = events[-1].seq, events[-1].hash
        unchecked -= len(events)
    yield from (Fault(_subject(None), detail) for detail in loose_end(last, control.seq, control.head))
    if unchecked > 0:
        yield Fault(_subject(None), "events were added")


def of_checkpoints(progress: Progress) -> Iterator[Fault]:
    with snapshot():
        begun, newest = checkpoints.have_begun(), checkpoints.newest()
    if newest is None:
        if begun:
            yield Fault("checkpoints", "all were removed")
        return
    if newest.last != newest.mark_of_last():
        yield Fault("checkpoints", f"those after {newest} were removed, or it was altered")
    number, previous = 0, ""
    ordered = Checkpoint.objects.filter(number__lte=newest.number).order_by("number")
    while found := list(ordered.filter(number__gt=number)[:50]):
        for checkpoint in found:
            if checkpoint.number > number + 1:
                yield Fault("checkpoints", missing("checkpoint", number + 1, checkpoint.number - 1))
            elif checkpoint.hash != checkpoint.chained_to(previous) or (checkpoint.last and checkpoint != newest):
                yield Fault(str(checkpoint), "it was altered")
            else:
                yield from _of_heads(checkpoint)
            number, previous = checkpoint.number, checkpoint.hash
        progress("checkpoints", number, newest.number)


def _of_heads(checkpoint: Checkpoint) -> Iterator[Fault]:
    heads = exact.loads(checkpoint.heads)
    links = Event.objects.values_list("operation_id", "seq", "hash")
    hashes = {(id.hex, seq): hash for id, seq, hash in links.filter(operation__in=list(filter(None, heads)))}
    if "" in heads:
        hashes |= {("", seq): hash for _, seq, hash in links.filter(operation=None, seq=heads[""][0])}
    for id, (seq, start) in heads.items():
        if (id, seq) in hashes:
            if not str(hashes[id, seq]).startswith(start):
                yield Fault(_subject(id), f"event {seq} is not the one that {checkpoint} lists")
        elif id and not Operation.objects.filter(id=id).exists():
            yield Fault(_subject(id), f"it was removed; {checkpoint} lists it")
        else:
            yield Fault(_subject(id), f"event {seq} was removed; {checkpoint} lists it")


def of_anchor(anchor: str) -> Iterator[Fault]:
    """`anchor` is as `Checkpoint.anchor` gives it."""
    checkpoint = Checkpoint.objects.filter(number=int(anchor.partition(":")[0])).first()
    if checkpoint is None or checkpoint.anchor != anchor:
        yield Fault(f"anchor {anchor}", "it is not in this trail: the database was rolled back, restored or replaced")
