"""Copies a table's rows out as lines of JSON and back in, in a spelling that belongs to neither database."""

import base64
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import connection, models
from django.db.migrations.state import ProjectState

from ledger.sql import database

Table = type[models.Model]

# Both drivers give these in a form that the other database takes, at most with the help of `_READERS`.
PORTABLE_TYPES = frozenset(
    f"{name}Field"
    for name in (
        *("Text", "Char", "Slug", "Boolean", "Float", "Decimal", "JSON", "UUID", "Date", "DateTime", "Binary"),
        *("Auto", "BigAuto", "Integer", "BigInteger", "SmallInteger"),
        *("PositiveInteger", "PositiveBigInteger", "PositiveSmallInteger"),
    )
)


def _sqlite_time(text: str) -> str:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return str(moment)


_READERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "sqlite": {
        "BinaryField": base64.b64decode,
        "DateTimeField": _sqlite_time,
        "UUIDField": lambda text: text.replace("-", ""),
    },
    "postgresql": {"BinaryField": base64.b64decode},  # its sessions are in UTC, and it reads both kinds of UUID
}


def of_state(state: ProjectState) -> dict[str, Table]:
    """The tables of every app, as its migrations had shaped them at that point."""
    found = state.apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in found if model._meta.managed and not model._meta.proxy}


def columns(table: Table) -> dict[str, str]:
    """Each column with the type of its field."""
    return {str(field.column): _type_of(field) for field in table._meta.local_concrete_fields}


def _type_of(field: models.Field) -> str:
    if isinstance(field, models.ForeignKey):
        return _type_of(field.target_field)
    return field.get_internal_type()


def dump(table: Table, source: Any = connection) -> Generator[bytes, None, None]:
    with closing(database.copy_out(table._meta.db_table, columns(table), source)) as rows:
        for row in rows:
            yield msgspec.json.encode(row) + b"\n"


def load(table: Table, names: Sequence[str], lines: Iterable[bytes]) -> None:
    """`names` are the columns, in the order of the lines' values."""
    types = columns(table)
    known = _READERS[connection.vendor]
    readers = [(n, known[types[name]]) for n, name in enumerate(names) if types[name] in known]

    def read(line: bytes) -> list[Any]:
        row = msgspec.json.decode(line)
        for n, reader in readers:
            if row[n] is not None:
                row[n] = reader(row[n])
        return row

    database.copy_in(table._meta.db_table, names, map(read, lines))
