"""The SQL that is here for speed: sets of rows for the transitions, the worker's polling, and lists.

The ORM takes longer to build one of these statements than the database takes to run it, and `bulk_update` takes
a millisecond for each row. docs/performance.md has the figures.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, models

from ledger.states import FINAL, LOOKED_UP, State

M = TypeVar("M", bound=models.Model)
Snapshot = list[Any]

MAX_ID = UUID(int=2**128 - 1)
RANGES_AT_ONCE = 100
_SQLITE_VARIABLES = 999
_json = msgspec.json.Encoder(enc_hook=str)


class LostRace(Exception):
    """A row was not as it had been read. Rows are locked before they change, so this is a bug or tampering."""


class Statement(NamedTuple):
    sql: str
    params: Sequence[Any]  # on SQLite, one sequence for each time that it runs
    rows: int | None = None  # how many it must touch


@lru_cache(maxsize=64)  # the rows of one transaction share a few times
def _sqlite_time(value: datetime) -> str:
    return str(value.astimezone(UTC).replace(tzinfo=None))


_READERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "postgresql": {"JSONField": msgspec.json.decode},
    "sqlite": {
        "BooleanField": bool,
        "DateTimeField": lambda naive: datetime.combine(naive, naive.time(), UTC),
        "DecimalField": lambda number: round(Decimal(str(number)), 6),
        "JSONField": msgspec.json.decode,
        "UUIDField": UUID,
    },
}
_SQLITE_WRITERS: dict[str, Callable[[Any], Any]] = {
    "DateTimeField": _sqlite_time,
    "DecimalField": str,
    "JSONField": lambda encoded: bytes(encoded).decode(),
    "UUIDField": attrgetter("hex"),
}


class _Table:
    """What the statements need to know of a model. Columns are known by their position."""

    def __init__(self, model: type[models.Model]) -> None:
        fields = list(model._meta.concrete_fields)
        kinds = [getattr(field, "target_field", field).get_internal_type() for field in fields]
        readers = _READERS[connection.vendor]
        self.name = model._meta.db_table
        self.on_postgresql = connection.vendor == "postgresql"
        self.attributes = [field.attname for field in fields]
        self.values = attrgetter(*self.attributes)
        self.columns = [connection.ops.quote_name(str(field.column)) for field in fields]
        self.types = [field.db_type(connection) for field in fields]
        self.readers = [(n, readers[kind]) for n, kind in enumerate(kinds) if kind in readers]
        self.writers = [_SQLITE_WRITERS.get(kind) for kind in kinds]
        self.json = [n for n, kind in enumerate(kinds) if kind == "JSONField"]
        self.pk = fields.index(model._meta.pk)
        self.inserted = [n for n, field in enumerate(fields) if not isinstance(field, models.AutoField)]
        self.select = f"SELECT {', '.join(f't.{column}' for column in self.columns)} FROM {self.name} t"

    def for_sqlite(self, positions: Sequence[int], rows: list[list[Any]]) -> list[list[Any]]:
        writers = [(at, writer) for at, n in enumerate(positions) if (writer := self.writers[n])]
        for row in rows:
            for at, writer in writers:
                if row[at] is not None:
                    row[at] = writer(row[at])
        return rows

    def for_postgresql(self, positions: Sequence[int], rows: list[list[Any]]) -> tuple[str, str]:
        """A FROM item with the columns c0, c1, …, and its parameter. One statement is planned once for all rows."""
        names = [f"c{at}" for at in range(len(positions))]
        typed = ", ".join(f"{name} {self.types[n]}" for name, n in zip(names, positions, strict=True))
        records = _json.encode([dict(zip(names, row, strict=True)) for row in rows]).decode()
        return f"json_to_recordset(%s) AS s({typed})", records


_table = cache(_Table)


def _postgresql_param(value: Any) -> Any:
    """The driver takes longer to spell out a list of ids than the server to find their rows."""
    if isinstance(value, list) and value and isinstance(value[0], UUID):
        return "{" + ",".join(id.hex for id in value) + "}"
    return value


def _sqlite_param(value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    if isinstance(value, datetime):
        return _sqlite_time(value)
    return value


def _read_times_natively(cursor: Any) -> None:
    """Django's reader of times is written in Python, and an operation has a dozen. The session's zone is UTC."""
    driver = connection.Database  # type: ignore[attr-defined]
    oid = driver.adapters.types["timestamptz"].oid
    cursor.adapters.register_loader(oid, driver.adapters.get_loader(oid, driver.pq.Format.TEXT))


def query(sql: str, *params: Any) -> list[tuple[Any, ...]]:
    """Run a SELECT. `IN %s` takes a list. Values come back as the driver gives them."""
    if connection.vendor == "postgresql":
        sql = sql.replace("IN %s", "= ANY(%s)")
        values = [_postgresql_param(param) for param in params]
    else:
        marks, values = [], []
        for param in params:
            if isinstance(param, list):
                marks.append(f"({', '.join(['%s'] * len(param))})")
                values += map(_sqlite_param, param)
            else:
                marks.append("%s")
                values.append(_sqlite_param(param))
        sql %= tuple(marks)
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            _read_times_natively(cursor)
        cursor.execute(sql, values)
        return cursor.fetchall()


def select(model: type[M], clause: str, *params: Any, lock: bool = False) -> list[M]:
    """The rows of `model`, known as `t`, that `clause` picks. SQLite needs no lock: its writers take turns."""
    table = _table(model)
    if lock and table.on_postgresql:
        clause += " FOR NO KEY UPDATE OF t"
    found = []
    for row in query(f"{table.select} {clause}", *params):
        values = list(row)
        for n, read in table.readers:
            if values[n] is not None:
                values[n] = read(values[n])
        found.append(model.from_db(DEFAULT_DB_ALIAS, table.attributes, values))
    return found


class LoadManager(models.Manager[M]):
    def load(self, *, lock: bool = False, **columns: Iterable[Any]) -> list[M]:
        """As `list(filter(column__in=...))` for a fraction of the cost. For the paths that every operation takes."""
        lists = [list(values) for values in columns.values()]
        if not all(lists):
            return []
        clause = "WHERE " + " AND ".join(f"t.{column} IN %s" for column in columns)
        if lock:
            clause += f" ORDER BY t.{self.model._meta.pk.column}"  # one order for all, so that locks do not cross
        return select(self.model, clause, *lists, lock=lock)


def snapshot(row: models.Model) -> Snapshot:
    """JSON is encoded, so a later change inside a list or a dict shows too."""
    table = _table(type(row))
    values = list(table.values(row))
    for n in table.json:
        if values[n] is not None:
            values[n] = msgspec.Raw(_json.encode(values[n]))
    return values


def insert(model: type[models.Model], snapshots: Iterable[Snapshot]) -> Iterator[Statement]:
    """Adds the rows in order. An automatic id is not read back."""
    table = _table(model)
    rows = [[values[n] for n in table.inserted] for values in snapshots]
    into = f"INSERT INTO {table.name} ({', '.join(table.columns[n] for n in table.inserted)})"
    if table.on_postgresql:
        source, records = table.for_postgresql(table.inserted, rows)
        yield Statement(f"{into} SELECT * FROM {source}", [records])
        return
    marks = f"({', '.join(['%s'] * len(table.inserted))})"
    size = _SQLITE_VARIABLES // len(table.inserted)
    for start in range(0, len(rows), size):
        some = table.for_sqlite(table.inserted, rows[start : start + size])
        yield Statement(f"{into} VALUES {', '.join([marks] * len(some))}", [list(chain.from_iterable(some))])


def update(model: type[models.Model], changes: Iterable[tuple[Snapshot, Snapshot]]) -> Iterator[Statement]:
    """Writes the columns that differ. A row that has an event chain must still end at the same `seq`."""
    table = _table(model)
    keys = [table.pk]
    if "seq" in table.attributes:
        keys.append(table.attributes.index("seq"))
    by_columns = defaultdict(list)
    for before, after in changes:
        changed = tuple([n for n, value in enumerate(after) if value is not before[n] and value != before[n]])
        by_columns[changed].append([after[n] for n in changed] + [before[n] for n in keys])
    for changed, rows in by_columns.items():
        positions = [*changed, *keys]
        if table.on_postgresql:
            pairs = [f"{table.columns[n]} = s.c{at}" for at, n in enumerate(positions)]
            source, records = table.for_postgresql(positions, rows)
            where = f"FROM {source} WHERE {table.columns[table.pk]} = ANY(%s) AND"  # or the join may scan the table
            params: Sequence[Any] = [records, _postgresql_param([row[len(changed)] for row in rows])]
        else:
            pairs = [f"{table.columns[n]} = %s" for n in positions]
            where, params = "WHERE", table.for_sqlite(positions, rows)
        assignments, tests = ", ".join(pairs[: len(changed)]), " AND ".join(pairs[len(changed) :])
        yield Statement(f"UPDATE {table.name} SET {assignments} {where} {tests}", params, len(rows))


def write(statements: Sequence[Statement]) -> None:
    """PostgreSQL gets them all in one round trip."""
    if not statements:
        return
    counts = []
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("; ".join(s.sql for s in statements), [param for s in statements for param in s.params])
            counts.append(cursor.rowcount)
            while cursor.nextset():
                counts.append(cursor.rowcount)
        else:
            for statement in statements:
                cursor.executemany(statement.sql, statement.params)
                counts.append(cursor.rowcount)
    for statement, count in zip(statements, counts, strict=True):
        if statement.rows not in (None, count):
            raise LostRace(statement.sql)


# What follows a send waits for so many follow-ups of it, in which most late failures show.
FIRST_FOLLOW_UPS = 3
_FOLLOW_UP_PATIENCE = timedelta(minutes=5)  # its channel may be gone


def _listed(states: Iterable[str]) -> str:
    return "(" + ", ".join(f"'{state}'" for state in sorted(states)) + ")"


# Takes `_start_times`. Adding '' keeps SQLite off the indexes of states.
_MAY_START = f"""t.next_attempt_at <= %s AND (t.after_id IS NULL OR EXISTS (
    SELECT 1 FROM ledger_operation p WHERE p.id = t.after_id AND p.state || '' IN {_listed(FINAL)}
        AND (p.look_up_at IS NULL OR p.lookups >= {FIRST_FOLLOW_UPS} OR p.look_up_at < %s)))"""


# Spelled so that both databases read the queue's index in order, and pass over none that wait for another.
_IN_QUEUE = "t.waits_for IS NULL"
_QUEUE_ORDER = "t.waits_for, t.next_attempt_at"


def release_followers(id: UUID) -> Statement:
    """Thousands may wait for one operation. The column is not sealed, so their rows need not be read."""
    sql = "UPDATE ledger_operation SET waits_for = NULL WHERE waits_for = %s"
    return Statement(sql, [id] if connection.vendor == "postgresql" else [[id.hex]])


def _start_times(now: datetime) -> tuple[datetime, datetime]:
    return now, now - _FOLLOW_UP_PATIENCE


def _as_id(value: UUID | str) -> UUID:
    """SQLite gives ids as text."""
    return UUID(str(value))


class Workload(NamedTuple):
    route: str
    send_due: bool
    retry_due: bool
    slots: int
    in_flight: int
    look_up_due: bool
    follow_up_due: bool


# Steps from one distinct value of the index to the next. DISTINCT would read every row.
_AUDIENCES = """WITH RECURSIVE seen(state, audience) AS (
        SELECT column1, (SELECT min(audience) FROM ledger_operation WHERE state = column1) FROM (VALUES {}) states
        UNION ALL
        SELECT state, (SELECT min(audience) FROM ledger_operation o
            WHERE o.state = seen.state AND o.audience > seen.audience) FROM seen WHERE audience IS NOT NULL
    ) SELECT state, audience FROM seen WHERE audience IS NOT NULL"""


class Range(NamedTuple):
    """The operations that agree in the first two columns of an index which ends in `id`.

    With twenty audiences, a query for each range made the inbox two to three times as slow as one for all of them.
    """

    columns: tuple[str, str]
    values: tuple[Any, Any]


def _newest(
    part: Range, limit: int, before: UUID, channels: Sequence[str] = (), without_groups: Sequence[UUID] = ()
) -> tuple[str, list[Any]]:
    first, second = part.columns
    # Given two equalities, PostgreSQL may walk the primary key instead, past a million rows of other states.
    sql = f"SELECT id FROM ledger_operation WHERE {first} = %s AND {second} >= %s AND ({second}, id) < (%s, %s)"
    params = [*part.values, part.values[1], before]
    if channels:
        sql += " AND channel IN %s"
        params.append(list(channels))
    if without_groups:
        sql += " AND NOT EXISTS (SELECT 1 FROM groups_member WHERE operation_id = id AND group_id IN %s)"
        params.append(list(without_groups))
    return f"{sql} ORDER BY {second} DESC, id DESC LIMIT {limit:d}", params


def _union(queries: Sequence[tuple[str, list[Any]]], ending: str = "") -> list[tuple[Any, ...]]:
    union = " UNION ALL ".join(f"SELECT * FROM ({sql}) part{n}" for n, (sql, _) in enumerate(queries))
    return query(f"{union} {ending}", *(param for _, params in queries for param in params))


class OperationManager(LoadManager[Any]):
    """The worker's polling, and the reads behind lists."""

    def lock_due(
        self,
        route: str,
        now: datetime,
        count: int,
        *,
        retrying: bool | None = None,
        only: UUID | None = None,
        small: bool = False,
    ) -> list[Any]:
        """The approved operations whose attempt may start, longest due first."""
        if count <= 0:
            return []
        tests = ["t.route = %s", _MAY_START]
        params: list[Any] = [route, *_start_times(now)]
        if retrying is not None:
            tests.append("t.retrying" if retrying else "NOT t.retrying")
        order = "t.next_attempt_at"
        if not retrying:
            tests.append(_IN_QUEUE)
            order = _QUEUE_ORDER
        if small:
            tests.append("t.weight IS NULL")
        if only:
            tests.append("t.id = %s")
            params.append(only)
        clause = f"WHERE {' AND '.join(tests)} ORDER BY {order} LIMIT %s"
        return select(self.model, clause, *params, count, lock=True)

    def slots(self, route: str) -> list[tuple[str, int]]:
        """The state and the weight of each operation that holds one of the channel's slots."""
        return query("SELECT state, coalesce(weight, 0) FROM ledger_operation WHERE route = %s AND holds_slot", route)

    def workloads(self, now: datetime) -> list[Workload]:
        of_route = "FROM ledger_operation t WHERE t.route = u.name"
        sql = f"""SELECT u.name,
            (SELECT 1 {of_route} AND {_IN_QUEUE} AND {_MAY_START} ORDER BY {_QUEUE_ORDER} LIMIT 1),
            (SELECT 1 {of_route} AND t.retrying AND t.next_attempt_at <= %s ORDER BY t.next_attempt_at LIMIT 1),
            (SELECT count(*) {of_route} AND t.holds_slot),
            (SELECT count(*) {of_route} AND t.holds_slot AND NOT t.retrying),
            (SELECT 1 {of_route} AND t.state IN {_listed(LOOKED_UP)} AND t.look_up_at <= %s LIMIT 1),
            (SELECT 1 {of_route} AND t.state = 'sent' AND t.look_up_at <= %s LIMIT 1)
            FROM ledger_upstream u"""
        return [Workload(*row) for row in query(sql, *_start_times(now), now, now, now)]

    def moved_on(
        self, ids: Collection[UUID], held: Iterable[str], agent_routes: Collection[str], now: datetime
    ) -> set[UUID]:
        """Those that have left the `held` states, or are approved on one of these routes and wait for no time."""
        sql = f"""SELECT id FROM ledger_operation WHERE id IN %s
            AND (state NOT IN {_listed(held)} OR ((state || route) IN %s
                AND (send_at IS NULL OR send_at <= %s) AND (undo_until IS NULL OR undo_until <= %s)))"""
        approved = [f"approved{route}" for route in agent_routes] or [""]
        return {_as_id(id) for (id,) in query(sql, list(ids), approved, now, now)}

    def due_for_purge(self, before: datetime, count: int) -> list[UUID]:
        # Left to itself, SQLite reads every final operation through the index of states.
        hint = "INDEXED BY operation_unpurged" if connection.vendor == "sqlite" else ""
        sql = f"""SELECT id FROM ledger_operation {hint}
            WHERE purged_at IS NULL AND state IN {_listed(FINAL)} AND updated_at <= %s ORDER BY updated_at LIMIT %s"""
        return [_as_id(id) for (id,) in query(sql, before, count)]

    def stored_ids(self, after: Any, count: int) -> list[Any]:
        """Operations' ids as they are stored, even those that tampering has made unreadable to the ORM."""
        if after is None:
            found = query("SELECT id FROM ledger_operation ORDER BY id LIMIT %s", count)
        else:
            found = query("SELECT id FROM ledger_operation WHERE id > %s ORDER BY id LIMIT %s", after, count)
        return [id for (id,) in found]

    def audiences(self, states: Collection[str]) -> list[tuple[str, str]]:
        """Each of these states with each audience that its operations have."""
        return query(_AUDIENCES.format(", ".join(f"('{State(state)}')" for state in states)))

    def newest(
        self,
        ranges: Sequence[Range],
        limit: int,
        before: UUID,
        channels: Sequence[str],
        without_groups: Sequence[UUID] = (),
    ) -> list[UUID]:
        """Ids among which are the newest `limit` of all these ranges."""
        found = []
        for start in range(0, len(ranges), RANGES_AT_ONCE):
            some = ranges[start : start + RANGES_AT_ONCE]
            queries = [_newest(part, limit, before, channels, without_groups) for part in some]
            found += _union(queries, f"ORDER BY 1 DESC LIMIT {limit:d}")
        return [_as_id(id) for (id,) in found]

    def newest_to(self, ranges: Sequence[Range], recipients: Collection[str], examined: int) -> list[tuple[Any, ...]]:
        """Of the newest `examined` of each range, those with one of these `recipients`, newest first.

        Each is its id, as text on SQLite, and its state, channel, recipients and summary.
        """
        queries = []
        for part in ranges:
            recent, params = _newest(part, examined, MAX_ID)
            sql = f"""SELECT id, state, channel, recipients, summary
                FROM ({recent}) recent JOIN ledger_operation USING (id) WHERE recipients IN %s"""
            queries.append((sql, [*params, list(recipients)]))
        return _union(queries, "ORDER BY 1 DESC")

    def with_content(self, hashes: Collection[str], limit: int) -> set[UUID]:
        """The operations of the newest `limit` versions that have each of these content hashes."""
        if not hashes:
            return set()
        sql = f"SELECT operation_id FROM ledger_version WHERE content_hash = %s ORDER BY id DESC LIMIT {limit:d}"
        return {_as_id(id) for (id,) in _union([(sql, [hash]) for hash in hashes])}
