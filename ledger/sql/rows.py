"""Reads and writes sets of model rows with SQL that is built once.

Building a query or a model instance costs the ORM more than the query costs the database, and the
transitions run thousands a second. Everything that is not on that path uses the ORM.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Convert = Callable[[Any], Any]

_SQLITE_VARIABLES = 999
_json = msgspec.json.Encoder(enc_hook=str)


class LostRace(Exception):
    """A row was not as it had been read. Rows are locked before they change, so this is a bug or tampering."""


def _database() -> BaseDatabaseWrapper:
    return connections[DEFAULT_DB_ALIAS]


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    return _moment(value) if isinstance(value, datetime) else value


@lru_cache(maxsize=64)  # the rows of one transaction share a few times
def _moment(value: datetime) -> str:
    return str(value.astimezone(UTC).replace(tzinfo=None))


def _reader(field: models.Field, database: BaseDatabaseWrapper) -> Convert | None:
    column = field.get_col("t")
    if not (converters := database.ops.get_db_converters(column) + column.get_db_converters(database)):
        return None
    [convert] = converters
    quick: dict[str, Convert] = {
        "BooleanField": bool,
        "DateTimeField": lambda naive: datetime.combine(naive, naive.time(), UTC),
        "JSONField": msgspec.json.decode,
        "UUIDField": UUID,
    }
    return quick.get(column.output_field.get_internal_type(), lambda value: convert(value, column, database))


def _sqlite_writer(field: models.Field) -> Convert | None:
    quick: dict[str, Convert] = {
        "DateTimeField": _moment,
        "DecimalField": str,
        "JSONField": lambda value: _json.encode(value).decode(),
        "UUIDField": attrgetter("hex"),
    }
    return quick.get(field.get_col("t").output_field.get_internal_type())


class _Table:
    def __init__(self, model: type[models.Model]) -> None:
        database, fields = _database(), list(model._meta.concrete_fields)
        self.name, self.postgres = model._meta.db_table, database.vendor == "postgresql"
        self.attributes = [field.attname for field in fields]
        self.values = attrgetter(*self.attributes)
        self.columns = [database.ops.quote_name(str(field.column)) for field in fields]
        self.types = [field.db_type(database) for field in fields]
        self.selection = ", ".join(f"t.{column}" for column in self.columns)
        self.readers = [(n, reader) for n, field in enumerate(fields) if (reader := _reader(field, database))]
        self.writers = [_sqlite_writer(field) for field in fields]
        self.pk = fields.index(model._meta.pk)
        self.inserted = [n for n, field in enumerate(fields) if not isinstance(field, models.AutoField)]
        self.defaults = {field.attname: field.get_default() for field in fields}
        self.factories = [(f.attname, f.default) for f in fields if f.has_default() and callable(f.default)]

    def for_sqlite(self, indexes: Sequence[int], rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
        writers = [self.writers[n] for n in indexes]
        return [[v if w is None or v is None else w(v) for w, v in zip(writers, row, strict=True)] for row in rows]

    def for_postgres(self, indexes: Sequence[int], rows: Sequence[Sequence[Any]]) -> tuple[str, str]:
        """A FROM item with the columns c0, c1, …, and its parameter. One statement is planned once for all rows."""
        names = [f"c{position}" for position in range(len(indexes))]
        typed = ", ".join(f"{name} {self.types[n]}" for name, n in zip(names, indexes, strict=True))
        records = _json.encode([dict(zip(names, row, strict=True)) for row in rows]).decode()
        return f"json_to_recordset(%s) AS s({typed})", records


_table = cache(_Table)


def _instance(model: type[M], values: dict[str, Any]) -> M:
    """As loaded from the database, without the signals and descriptors of `Model.__init__`."""
    instance, state = model.__new__(model), ModelState()
    state.adding, state.db = False, DEFAULT_DB_ALIAS
    values["_state"] = state
    instance.__dict__ = values
    return instance


def new(model: type[M], **values: Any) -> M:
    """A row for `inserting`. Name a relation by its column: `agent_id`."""
    table = _table(model)
    return _instance(model, table.defaults | {name: make() for name, make in table.factories} | values)


def _for_postgres(value: Any) -> Any:
    """The driver takes longer to spell out a list of ids than the server to find their rows."""
    ids = isinstance(value, list) and value and isinstance(value[0], UUID)
    return f"{{{','.join([id.hex for id in value])}}}" if ids else value


def query(sql: str, *params: Any) -> list[tuple[Any, ...]]:
    """Run a SELECT. `IN %s` takes a list. Times are in UTC. Values come back as the driver gives them."""
    database = _database()
    if database.vendor == "postgresql":
        sql, flat = sql.replace("IN %s", "= ANY(%s)"), [_for_postgres(param) for param in params]
    else:
        lists = [param if isinstance(param, list) else [param] for param in params]
        sql %= tuple(f"({', '.join(['%s'] * len(p))})" if isinstance(p, list) else "%s" for p in params)
        flat = [_for_sqlite(value) for values in lists for value in values]
    with database.cursor() as cursor:
        cursor.execute(sql, flat)
        return cursor.fetchall()


def select(model: type[M], clause: str, *params: Any, lock: bool = False, also: str = "NULL") -> list[M]:
    """The rows of `model`, known as `t`, that `clause` picks, each with the value of the expression `also`.

    SQLite needs no lock: its writers take turns.
    """
    table, found = _table(model), []
    locking = " FOR NO KEY UPDATE OF t" if lock and table.postgres else ""
    for *values, extra in query(f"SELECT {table.selection}, {also} FROM {table.name} t {clause}{locking}", *params):
        for index, read in table.readers:
            if values[index] is not None:
                values[index] = read(values[index])
        found.append(
            _instance(model, dict(zip(table.attributes, values, strict=True), _stored=tuple(values), also=extra))
        )
    return found


def load(model: type[M], **columns: Iterable[Any]) -> list[M]:
    tests = " AND ".join(f"t.{column} IN %s" for column in columns)
    return select(model, f"WHERE {tests}", *map(list, columns.values()))


class Statement(NamedTuple):
    sql: str
    params: Sequence[Any]  # on SQLite, one sequence for each time that it runs
    rows: int | None = None  # how many it must touch


def inserting(instances: Sequence[models.Model]) -> Iterator[Statement]:
    """Adds rows of one model, in order. An automatic id is not read back."""
    table, rows = _table(type(instances[0])), []
    for instance in instances:
        values = instance.__dict__["_stored"] = table.values(instance)
        rows.append([values[n] for n in table.inserted])
    into = f"INSERT INTO {table.name} ({', '.join(table.columns[n] for n in table.inserted)})"
    if table.postgres:
        source, records = table.for_postgres(table.inserted, rows)
        yield Statement(f"{into} SELECT * FROM {source}", [records])
        return
    marks, size = f"({', '.join(['%s'] * len(table.inserted))})", _SQLITE_VARIABLES // len(table.inserted)
    for start in range(0, len(rows), size):
        some = table.for_sqlite(table.inserted, rows[start : start + size])
        yield Statement(f"{into} VALUES {', '.join([marks] * len(some))}", [list(chain.from_iterable(some))])


def updating(instances: Sequence[models.Model], guard: str | None = None) -> Iterator[Statement]:
    """Writes the fields that were reassigned since `select`, provided that the column `guard` is still as read."""
    table, sets = _table(type(instances[0])), defaultdict(list)
    keys = [table.pk] + ([table.attributes.index(guard)] if guard in table.attributes else [])
    for instance in instances:
        stored, values = instance.__dict__["_stored"], table.values(instance)
        if values != stored:
            changed = tuple([n for n, value in enumerate(values) if value is not stored[n] and value != stored[n]])
            sets[changed].append([values[n] for n in changed] + [stored[n] for n in keys])
            instance.__dict__["_stored"] = values
    for changed, rows in sets.items():
        indexes = [*changed, *keys]
        pairs = [f"{table.columns[n]} = {f's.c{at}' if table.postgres else '%s'}" for at, n in enumerate(indexes)]
        head, where = f"UPDATE {table.name} SET {', '.join(pairs[: len(changed)])}", " AND ".join(pairs[len(changed) :])
        if table.postgres:
            source, records = table.for_postgres(indexes, rows)
            named = f"{table.columns[table.pk]} = ANY(%s)"  # or the join may scan the table
            ids = _for_postgres([row[len(changed)] for row in rows])
            yield Statement(f"{head} FROM {source} WHERE {where} AND {named}", [records, ids], len(rows))
        else:
            yield Statement(f"{head} WHERE {where}", table.for_sqlite(indexes, rows), len(rows))


def write(statements: Iterable[Statement]) -> None:
    """PostgreSQL gets them all in one round trip."""
    if not (statements := list(statements)):
        return
    database, counts = _database(), list[int]()
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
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
