"""Walks the whole trail in short reads, so that it needs little memory and can run beside Sendoff."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import models
from django.db.models import Exists, OuterRef
from django.db.models.functions import Cast

from adapters import exact
from ledger.audit import checkpoints, history
from ledger.audit.history import History
from ledger.audit.models import Checkpoint
from ledger.models import Attempt, Control, Event, Operation, Version
from ledger.models.base import Record
from ledger.sql import queries
from ledger.sql.database import snapshot

AT_ONCE = 500

# Takes what is being checked, how many are done, and how many there are.
Progress = Callable[[str, int, int], None]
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
    found = queries.stored_ids(None, AT_ONCE)
    while found:
        try:
            for portion in history.in_portions([UUID(str(id)) for id in found]):
                yield from _of_portion(portion, further)
        except ValueError:
            yield Fault(f"operations {found[0]} to {found[-1]}", "one of their ids was altered")
        done += len(found)
        progress("operations", done, max(done, total))
        found = queries.stored_ids(found[-1], AT_ONCE)


def _of_portion(ids: list[UUID], further: FurtherCheck) -> list[Fault]:
    try:
        with snapshot():
            found = history.histories(Operation.objects.load(id=ids), Attempt.objects.load(operation_id=ids))
            faults = of_histories(found, Version.objects.load(operation_id=ids), further)
            return [Fault(_subject(id), detail) for id, detail in faults]
    except (ValueError, TypeError, AttributeError) as error:  # SQLite lets any value into any column
        if len(ids) == 1:
            return [Fault(_subject(ids[0]), f"one of its rows was altered and cannot be read ({type(error).__name__})")]
    return [fault for id in ids for fault in _of_portion([id], further)]


def of_histories(
    found: Sequence[History], versions: Iterable[Version], further: FurtherCheck
) -> Iterator[tuple[UUID, str]]:
    stored = history.by_operation(versions)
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
    for model in (Event, Version, Attempt, *further):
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
        yield from (Fault(_subject(None), detail) for detail in history.broken_links(events, seq, head))
        seq, head = events[-1].seq, events[-1].hash
        unchecked -= len(events)
    yield from (Fault(_subject(None), detail) for detail in history.loose_end(last, control.seq, control.head))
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
                yield Fault("checkpoints", history.missing("checkpoint", number + 1, checkpoint.number - 1))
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
