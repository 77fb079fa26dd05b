"""Walks the whole trail in short reads, so that it needs little memory and can run beside Sendoff."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db import models

from adapters import exact
from ledger.audit import checkpoints, history
from ledger.audit.history import OF_OPERATIONS, History
from ledger.audit.models import Checkpoint
from ledger.models import Attempt, Control, Event, Operation, Version
from ledger.sql import rows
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
    page = f"SELECT id FROM ledger_operation {{}} ORDER BY id LIMIT {AT_ONCE}"
    found = rows.query(page.format(""))
    while found:
        try:
            for portion in history.in_portions([UUID(str(id)) for (id,) in found]):
                yield from _of_portion(portion, further)
        except ValueError:
            yield Fault(f"operations {found[0][0]} to {found[-1][0]}", "one of their ids was altered")
        done += len(found)
        progress("operations", done, max(done, total))
        found = rows.query(page.format("WHERE id > %s"), found[-1][0])


def _of_portion(ids: list[UUID], further: FurtherCheck) -> list[Fault]:
    try:
        with snapshot():
            found = history.histories(Operation.objects.load(id=ids), rows.select(Attempt, OF_OPERATIONS, ids))
            faults = of_histories(found, rows.select(Version, OF_OPERATIONS, ids), further)
            return [Fault(_subject(id), detail) for id, detail in faults]
    except (ValueError, TypeError, AttributeError) as error:  # SQLite lets any value into any column
        if len(ids) == 1:
            return [Fault(_subject(ids[0]), f"one of its rows was altered and cannot be read ({type(error).__name__})")]
    return [fault for id in ids for fault in _of_portion([id], further)]


def of_histories(
    found: Sequence[History], versions: Iterable[Version], further: FurtherCheck
) -> Iterator[tuple[UUID, str]]:
    stored, sound = history.by_operation(versions), []
    for each in found:
        id, broken = each.operation.id, each.chain_faults()
        sound += [] if broken else [each]
        yield from ((id, detail) for detail in broken or each.row_faults(stored[id]))
    yield from further(sound)


def of_orphans(*further: type[models.Model]) -> Iterator[Fault]:
    """Rows whose operation is gone. With foreign keys off, a database allows that."""
    sql = """SELECT DISTINCT t.operation_id FROM {} t WHERE t.operation_id IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM ledger_operation o WHERE o.id = t.operation_id) LIMIT 1000"""
    children: list[type[models.Model]] = [Event, Version, Attempt, *further]
    for model in children:
        for (id,) in rows.query(sql.format(model._meta.db_table)):
            yield Fault(f"operation {id}", f"it was removed, but its {model._meta.verbose_name_plural} remain")


def of_system_chain() -> Iterator[Fault]:
    chain = Event.objects.filter(operation=None).order_by("seq", "id")
    with snapshot():
        control, count, end = Control.objects.current(), chain.count(), chain.last()
    faults, seq, head = list(history.loose_end([end] if end else [], control.seq, control.head)), 0, ""
    while end and (events := list(chain.filter(seq__gt=seq, seq__lte=end.seq)[:AT_ONCE])):
        yield from (Fault(_subject(None), detail) for detail in history.broken_links(events, seq, head))
        seq, head, count = events[-1].seq, events[-1].hash, count - len(events)
    yield from (Fault(_subject(None), detail) for detail in faults + ["events were added"] * (count > 0))


def of_checkpoints(progress: Progress) -> Iterator[Fault]:
    with snapshot():
        begun, newest = checkpoints.have_begun(), checkpoints.newest()
    if newest is None:
        yield from [Fault("checkpoints", "all were removed")] * begun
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
    links, ids = "SELECT operation_id, seq, hash FROM ledger_event WHERE ", [UUID(id) for id in heads if id]
    found = rows.query(links + "operation_id IN %s", ids) if ids else []
    if "" in heads:
        found += rows.query(links + "operation_id IS NULL AND seq = %s", heads[""][0])
    hashes = {(id.hex if isinstance(id, UUID) else id or "", seq): str(hash) for id, seq, hash in found}
    for id, (seq, start) in heads.items():
        if (hash := hashes.get((id, seq))) is None:
            gone = id and not Operation.objects.filter(id=id).exists()
            yield Fault(_subject(id), f"{'it' if gone else f'event {seq}'} was removed; {checkpoint} lists it")
        elif not hash.startswith(start):
            yield Fault(_subject(id), f"event {seq} is not the one that {checkpoint} lists")


def of_anchor(anchor: str) -> Iterator[Fault]:
    """`anchor` is as `Checkpoint.anchor` gives it."""
    checkpoint = Checkpoint.objects.filter(number=int(anchor.partition(":")[0])).first()
    if checkpoint is None or checkpoint.anchor != anchor:
        yield Fault(f"anchor {anchor}", "it is not in this trail: the database was rolled back, restored or replaced")
