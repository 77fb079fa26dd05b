"""Reads and writes sets of model rows with SQL that is built once.

Building a query costs the ORM more than running it costs the database, and the transitions run
thousands a second. Everything that is not on that path uses the ORM.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

M = TypeVar("M", bound=models.Model)

_STORED_AS_IS = {
    "TextField",
    "CharField",
    "IntegerField",
    "BigIntegerField",
    "BigAutoField",
    "BooleanField",
    "FloatField",
}


class LostRace(Exception):
    """A row was not as it had been read. Rows are locked before they change, so this is a bug or tampering."""


@dataclass(frozen=True)
class _Table:
    name: str
    fields: list[models.Field]
    columns: list[str]
    values: Callable[[Any], tuple[Any, ...]]
    selection: str
    readers: list[tuple[int, Any, Any]]
    converted: frozenset[int]
    pk: int


@cache
def _table(model: type[models.Model]) -> _Table:
    database, meta = _database(), model._meta
    fields = list(meta.concrete_fields)
    columns = [database.ops.quote_name(str(field.column)) for field in fields]
    expressions = [field.get_col(meta.db_table) for field in fields]
    return _Table(
        name=meta.db_table,
        fields=fields,
        columns=columns,
        values=attrgetter(*(field.attname for field in fields)),
        selection=", ".join(f"t.{column}" for column in columns),
        readers=[
            (index, converter, expression)
            for index, expression in enumerate(expressions)
            for converter in database.ops.get_db_converters(expression) + expression.get_db_converters(database)
        ],
        converted=frozenset(n for n, field in enumerate(fields) if field.get_internal_type() not in _STORED_AS_IS),
        pk=fields.index(meta.pk),
    )


def _database() -> BaseDatabaseWrapper:
    return connections[DEFAULT_DB_ALIAS]


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, UUID):
        return value.hex
    return str(value.replace(tzinfo=None)) if isinstance(value, datetime) else value


def query(sql: str, *params: Any) -> list[tuple[Any, ...]]:
    """Run a SELECT. `IN %s` takes a list. Times are in UTC. Values come back as the driver gives them."""
    database = _database()
    if database.vendor == "postgresql":
        sql, flat = sql.replace("IN %s", "= ANY(%s)"), list(params)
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
    table, database = _table(model), _database()
    locking = " FOR NO KEY UPDATE OF t" if lock and database.vendor == "postgresql" else ""
    found = []
    for *values, extra in query(f"SELECT {table.selection}, {also} FROM {table.name} t {clause}{locking}", *params):
        for index, converter, expression in table.readers:
            if values[index] is not None:
                values[index] = converter(values[index], expression, database)
        instance = model.from_db(DEFAULT_DB_ALIAS, (), values)
        instance.__dict__.update(_stored=values, also=extra)
        found.append(instance)
    return found


def _prepared(table: _Table, values: Sequence[Any], indexes: Iterable[int], database: BaseDatabaseWrapper) -> list[Any]:
    return [
        table.fields[n].get_db_prep_save(values[n], database)
        if n in table.converted and values[n] is not None
        else values[n]
        for n in indexes
    ]


def insert(instances: Sequence[models.Model]) -> None:
    """Add rows of one model. An automatic id is not read back."""
    table, database = _table(type(instances[0])), _database()
    indexes = [n for n, field in enumerate(table.fields) if not isinstance(field, models.AutoField)]
    columns = ", ".join(table.columns[n] for n in indexes)
    batch = []
    for instance in instances:
        values = instance.__dict__["_stored"] = table.values(instance)
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
        batch.append(_prepared(table, values, indexes, database))
    with database.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {table.name} ({columns}) VALUES ({', '.join(['%s'] * len(indexes))})", batch)


def update(instances: Sequence[models.Model], guard: str | None = None) -> None:
    """Write the fields that were reassigned since `select`, provided that the column `guard` is still as read."""
    table, database = _table(type(instances[0])), _database()
    keys = [table.pk] + [n for n, field in enumerate(table.fields) if field.name == guard]
    batches = defaultdict(list)
    for instance in instances:
        stored, values = instance.__dict__["_stored"], table.values(instance)
        if changed := tuple(n for n, value in enumerate(values) if value is not stored[n] and value != stored[n]):
            batches[changed].append(
                _prepared(table, values, changed, database) + _prepared(table, stored, keys, database)
            )
            instance.__dict__["_stored"] = values
    for changed, batch in batches.items():
        assignments = ", ".join(f"{table.columns[n]} = %s" for n in changed)
        conditions = " AND ".join(f"{table.columns[n]} = %s" for n in keys)
        with database.cursor() as cursor:
            cursor.executemany(f"UPDATE {table.name} SET {assignments} WHERE {conditions}", batch)
            if cursor.rowcount != len(batch):
                raise LostRace(table.name)
