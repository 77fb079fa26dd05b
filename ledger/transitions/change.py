"""One transaction over a set of operations. One operation is a set of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID

from django.db import OperationalError, models, transaction

from adapters import exact
from ledger import wakeups
from ledger.audit import seals
from ledger.models import Control, Event, Operation, Upstream
from ledger.sql import rows
from ledger.states import State, may_move

M = TypeVar("M", bound=models.Model)
T = TypeVar("T")

SYSTEM = "system"
_DEADLOCK = "40P01"
_WAITS_TO_EXPIRE = {State.PENDING, State.CHANGES_REQUESTED, State.FAILED}


class IllegalMove(Exception):
    pass


class Change:
    """Holds locked rows and buffers writes, so that a whole set costs a handful of statements.

    Take locks in the order agents, upstreams, operations, runs. No network call belongs inside.
    """

    def __init__(self) -> None:
        self.now = datetime.now(UTC)
        self.moved = False
        self._held: dict[type[models.Model], dict[Any, Any]] = defaultdict(dict)
        self._new: dict[type[models.Model], list[Any]] = {Operation: []}  # parents are written first
        self._system_events: list[Event] = []
        self._sealed: dict[UUID, tuple[Any, ...]] = {}  # what each held operation's seal should stand for

    def later(self, seconds: float) -> datetime:
        return self.now + timedelta(seconds=seconds)

    @cached_property
    def control(self) -> Control:
        return Control.objects.current()

    def hold(self, model: type[M], clause: str, *params: Any) -> list[M]:
        """Lock the rows that `clause` picks. Whatever is assigned to them is written by `flush`."""
        held = self._held[model]
        found = [held.setdefault(row.pk, row) for row in rows.select(model, clause, *params, lock=True)]
        if model is Operation:
            for row in found:
                if row.pk not in self._sealed:
                    self._sealed[row.pk] = seals.standing(row)
        return found

    def operations(self, ids: Iterable[UUID]) -> dict[UUID, Operation]:
        return self._by_key(Operation, "id", ids)

    def upstreams(self, names: Iterable[str]) -> dict[str, Upstream]:
        wanted = set(names)
        if missing := wanted - self._by_key(Upstream, "name", wanted).keys():
            Upstream.objects.bulk_create([Upstream(name=name) for name in sorted(missing)], ignore_conflicts=True)
        return self._by_key(Upstream, "name", wanted)

    def _by_key(self, model: type[M], column: str, keys: Iterable[Any]) -> dict[Any, M]:
        wanted, held = set(keys), self._held[model]
        if missing := wanted - held.keys():
            self.hold(model, f"WHERE t.{column} IN %s ORDER BY t.{column}", list(missing))
        return {key: held[key] for key in wanted if key in held}

    def is_intact(self, operation: Operation) -> bool:
        """Whether the row, as it was read, is as a transition left it."""
        as_read = self._sealed.get(operation.id)
        return as_read is None or operation.seal == seals.seal(as_read)

    def add(self, row: models.Model) -> None:
        self._new.setdefault(type(row), []).append(row)
        if isinstance(row, Operation):
            self._held[Operation][row.id] = row

    def move(self, operation: Operation, target: State, kind: str, actor: str, **facts: Any) -> None:
        """Change the state and record why. The caller sets `due_at` afterwards if the new state has a timer."""
        if not may_move(operation.state, target):
            raise IllegalMove(f"{operation.state} cannot become {target}")
        operation.state, operation.updated_at = target.value, self.now
        operation.due_at = operation.expires_at if target in _WAITS_TO_EXPIRE else None
        operation.needs_attention_since = self.now if target in (State.FAILED, State.UNKNOWN) else None
        operation.holds_slot = operation.retrying = operation.resend_asked = False
        if target not in _WAITS_TO_EXPIRE:  # in those states, only a restore has anything looked up
            operation.look_up_at = None
        self.moved = True
        self.note(operation, kind, actor, **facts)

    def note(self, operation: Operation, kind: str, actor: str, **facts: Any) -> None:
        """Add an event to the operation's chain. `facts` must not hold content, which a purge could not remove."""
        self._link(operation, self._event(operation.id, operation.state, operation.version, kind, actor, facts))

    def note_system(self, kind: str, actor: str, **facts: Any) -> None:
        """Add an event that concerns no single operation: a pause, a new token, a refused click."""
        self._system_events.append(self._event(None, "", 0, kind, actor, facts))

    def _event(
        self, subject: UUID | None, state: str, version: int, kind: str, actor: str, facts: dict[str, Any]
    ) -> Event:
        data = exact.canonical(facts)
        return rows.new(
            Event, operation_id=subject, kind=kind, state=state, version=version, actor=actor, at=self.now, data=data
        )

    def _link(self, chain: Operation | Control, event: Event) -> None:
        chain.seq = event.seq = chain.seq + 1
        chain.head = event.hash = event.chained_to(chain.head)
        self.add(event)

    def flush(self) -> None:
        """Write what is buffered, so that later queries of this transaction see it."""
        rows.write(self._writes())

    def _writes(self) -> Iterator[rows.Statement]:
        self._reseal()
        for new in filter(None, self._new.values()):
            yield from rows.inserting(new)
            new.clear()
        for held in filter(None, self._held.values()):
            yield from rows.updating(list(held.values()), guard="seq")

    def _reseal(self) -> None:
        """A seal that was found broken stays broken, or the next transition would hide the tampering."""
        for id, operation in self._held[Operation].items():
            now = seals.standing(operation)
            if now != self._sealed.get(id) and self.is_intact(operation):
                operation.seal, self._sealed[id] = seals.seal(now), now

    def finish(self) -> None:
        if self._system_events:
            [control] = self.hold(Control, "")  # taken last and held briefly, since all processes share it
            for event in self._system_events:
                self._link(control, event)
        rows.write([*self._writes(), *(wakeups.announcing() if self.moved else ())])


def transact(work: Callable[[Change], T], *, tries: int = 3) -> T:
    """Run `work` in one transaction. It runs again if PostgreSQL chose it as the victim of a deadlock."""
    try:
        with transaction.atomic():
            change = Change()
            result = work(change)
            change.finish()
            return result
    except OperationalError as error:
        if tries == 1 or getattr(error.__cause__, "sqlstate", None) != _DEADLOCK:
            raise
    return transact(work, tries=tries - 1)
