"""One transaction over a set of operations. One operation is a set of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection, models, transaction
from tenacity import retry, retry_if_exception, stop_after_attempt

from adapters import exact
from ledger import seals
from ledger.config import config, one_configuration, take_up
from ledger.models import Control, Event, Operation, Upstream
from ledger.sql import database, rows
from ledger.states import FINAL, LOOKED_UP, State, may_move

M = TypeVar("M", bound=models.Model)
T = TypeVar("T")

SYSTEM = "system"
_DEADLOCK = "40P01"


class IllegalMove(Exception):
    pass


class Superseded(Exception):
    """There is a newer revision of the configuration. `transact` takes it up, and starts again."""


class Change:
    """Tracks locked rows and buffers writes, so that a whole set costs a handful of statements.

    Whatever is changed on a tracked row is saved. Take locks in the order agents, upstreams, operations, runs.
    No network call belongs inside.
    """

    def __init__(self) -> None:
        self.now = datetime.now(UTC)
        self.moved = False  # whether the worker and waiting agents should look again
        self._tracked: dict[type[models.Model], dict[Any, Any]] = defaultdict(dict)
        self._stored: dict[models.Model, rows.Snapshot] = {}
        self._new: dict[type[models.Model], list[Any]] = {Operation: []}  # parents are written first
        self._system_events: list[Event] = []
        self._tampered: set[UUID] = set()
        self._awaited: list[UUID] = []  # they have just become final, and others wait `after` them

    def later(self, seconds: float) -> datetime:
        return self.now + timedelta(seconds=seconds)

    @cached_property
    def control(self) -> Control:
        return Control.objects.load(id=[1])[0]

    def require_current_config(self) -> None:
        """Call it before deciding or sending."""
        if self.control.revision != config().revision:
            raise Superseded

    def lock(self, queryset: models.QuerySet[M]) -> list[M]:
        return self.track(queryset.select_for_update(no_key=True, of=["self"]))

    def track(self, locked: Iterable[M]) -> list[M]:
        """A row that is tracked already comes back as that instance, with its changes."""
        found = []
        for row in locked:
            tracked = self._tracked[type(row)]
            if row.pk not in tracked:
                tracked[row.pk] = row
                self._stored[row] = rows.snapshot(row)
                if isinstance(row, Operation) and row.seal != seals.of_operation(row):
                    self._tampered.add(row.id)
            found.append(tracked[row.pk])
        return found

    def operations(self, ids: Iterable[UUID]) -> dict[UUID, Operation]:
        """Lock these operations."""
        wanted = set(ids)
        tracked = self._tracked[Operation]
        self.track(Operation.objects.load(id=wanted - tracked.keys(), lock=True))
        return {id: tracked[id] for id in wanted if id in tracked}

    def operation(self, id: UUID) -> Operation:
        return self.operations([id])[id]

    def upstreams(self, names: Iterable[str]) -> dict[str, Upstream]:
        """Lock these upstreams, creating those that are new."""
        wanted = set(names)
        tracked = self._tracked[Upstream]
        self.track(Upstream.objects.load(name=wanted - tracked.keys(), lock=True))
        missing = sorted(wanted - tracked.keys())
        if missing:
            Upstream.objects.bulk_create([Upstream(name=name) for name in missing], ignore_conflicts=True)
            self.track(Upstream.objects.load(name=missing, lock=True))
        return {name: tracked[name] for name in wanted}

    def upstream(self, name: str) -> Upstream:
        return self.upstreams([name])[name]

    def lock_control(self) -> Control:
        return self.lock(Control.objects.all())[0]

    def is_intact(self, operation: Operation) -> bool:
        """Whether the row, as it was read, is as a transition left it."""
        return operation.id not in self._tampered

    def add(self, row: models.Model) -> None:
        self._new.setdefault(type(row), []).append(row)
        if isinstance(row, Operation):
            self._tracked[Operation][row.id] = row

    def move(self, operation: Operation, target: State, kind: str, actor: str, **facts: Any) -> None:
        """Change the state, clear what belonged to the old one, and record why."""
        if not may_move(operation.state, target):
            raise IllegalMove(f"{operation.state} cannot become {target}")
        operation.state = target.value
        operation.updated_at = self.now
        operation.next_attempt_at = operation.lease_until = operation.needs_attention_since = None
        operation.holds_slot = operation.retrying = operation.resend_asked = False
        if target == State.APPROVED:
            operation.next_attempt_at = operation.start_from(self.now)
        if target in (State.FAILED, State.UNKNOWN):
            operation.needs_attention_since = self.now
        if target not in LOOKED_UP:
            operation.look_up_at = None
        if target in FINAL and operation.has_followers:
            self._awaited.append(operation.id)
        self.moved = True
        self.note(operation, kind, actor, **facts)

    def note(self, operation: Operation, kind: str, actor: str, **facts: Any) -> None:
        """Add an event to the operation's chain. `facts` must not hold content, which a purge could not remove."""
        self._link(operation, self._event(operation.id, operation.state, operation.version, kind, actor, facts))

    def note_system(self, kind: str, actor: str, **facts: Any) -> None:
        """Add an event that concerns no single operation: a pause, a new token, a refused click."""
        self._system_events.append(self._event(None, "", 0, kind, actor, facts))

    def _event(self, id: UUID | None, state: str, version: int, kind: str, actor: str, facts: Any) -> Event:
        # In the order of its fields, which takes a third of the time that keywords do.
        return Event(None, id, 0, kind, state, version, actor, self.now, exact.canonical(facts), "")

    def _link(self, chain: Operation | Control, event: Event) -> None:
        chain.seq = event.seq = chain.seq + 1
        chain.head = event.hash = seals.of_event(event, chain.head)
        self.add(event)

    def flush(self) -> None:
        """Write what is buffered, so that later queries of this transaction see it."""
        rows.write([*self._inserts(), *self._updates(), *self._releases()])

    def _inserts(self) -> Iterator[rows.Statement]:
        for model, new in self._new.items():
            if new:
                yield from rows.insert(model, [self._store(row) for row in new])
                new.clear()

    def _updates(self) -> Iterator[rows.Statement]:
        for model, tracked in self._tracked.items():
            changed = [row for row in tracked.values() if rows.snapshot(row) != self._stored[row]]
            yield from rows.update(model, [(self._stored[row], self._store(row)) for row in changed])

    def _releases(self) -> Iterator[rows.Statement]:
        while self._awaited:
            yield rows.release_followers(self._awaited.pop())

    def _store(self, row: models.Model) -> rows.Snapshot:
        """A seal that was found broken stays broken, or the next transition would hide the tampering."""
        if isinstance(row, Operation) and self.is_intact(row):
            row.seal = seals.of_operation(row)
        values = rows.snapshot(row)
        if row.pk in self._tracked.get(type(row), ()):
            self._stored[row] = values
        return values

    def finish(self) -> None:
        if self._system_events:
            control = self.lock_control()  # taken last and held briefly, since all processes share it
            for event in self._system_events:
                self._link(control, event)
        statements = [*self._inserts(), *self._updates(), *self._releases()]
        if self.moved:
            statements += database.announcing()
        rows.write(statements)


def _lost_a_deadlock(error: BaseException) -> bool:
    """Inside a caller's transaction, all of that is lost, so only the caller could start again."""
    return getattr(error.__cause__, "sqlstate", None) == _DEADLOCK and not connection.in_atomic_block


def transact(work: Callable[[Change], T]) -> T:
    """Run `work` in one transaction, under one configuration."""
    with one_configuration():
        while True:
            try:
                return _transact(work)
            except Superseded:
                take_up()


@retry(retry=retry_if_exception(_lost_a_deadlock), stop=stop_after_attempt(3), reraise=True)
@transaction.atomic
def _transact(work: Callable[[Change], T]) -> T:
    change = Change()
    result = work(change)
    change.finish()
    return result
