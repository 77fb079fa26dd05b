"""The reads behind lists and search that the ORM cannot express, or makes too slow.

A list reads one range of an index for each state and audience. With twenty audiences, a query for each range made
the inbox two to three times as slow as one query for all of them.

The table web_words is FTS5 on SQLite, and has a GIN index on PostgreSQL. Each word is stored with the number of its
row's segment in front, so that a search for a common word reads one segment instead of all of them.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, transaction

from ledger.sql import rows
from ledger.states import State

MAX_ID = UUID(int=2**128 - 1)
RANGES_AT_ONCE = 100
SEGMENT = 2**16  # row ids
MAX_BYTES = 900_000  # of one row; PostgreSQL refuses a megabyte

# Steps from one distinct value of the index to the next. DISTINCT would read every row.
_AUDIENCES = """WITH RECURSIVE seen(state, audience) AS (
        SELECT column1, (SELECT min(audience) FROM ledger_operation WHERE state = column1) FROM (VALUES {}) states
        UNION ALL
        SELECT state, (SELECT min(audience) FROM ledger_operation o
            WHERE o.state = seen.state AND o.audience > seen.audience) FROM seen WHERE audience IS NOT NULL
    ) SELECT state, audience FROM seen WHERE audience IS NOT NULL"""

_SQLITE = {
    "delete": "DELETE FROM web_words WHERE rowid = %s",
    "insert": "INSERT INTO web_words (rowid, words) VALUES (%s, %s)",
    "match": "SELECT rowid FROM web_words WHERE web_words MATCH %s AND rowid < %s ORDER BY rowid DESC LIMIT %s",
    "among": "SELECT rowid FROM web_words WHERE rowid IN %s",
    "contains": " AND instr(words, %s) > 0",
    "word": '"{}"',
    "prefix": '"{}"*',
    "and": " AND ",
    "or": " OR ",
}
_POSTGRESQL = {
    "delete": "DELETE FROM web_words WHERE id = %s",
    "insert": "INSERT INTO web_words (id, words) VALUES (%s, array_to_tsvector(string_to_array(%s, ' ')))",
    # Adding 0 keeps it from walking the primary key in the hope of an early match.
    "match": "SELECT id FROM web_words WHERE words @@ %s::tsquery AND id + 0 < %s ORDER BY id + 0 DESC LIMIT %s",
    "among": "SELECT id FROM web_words WHERE id IN %s",
    "contains": " AND strpos(words::text, %s) > 0",
    "word": "'{}'",
    "prefix": "'{}':*",
    "and": " & ",
    "or": " | ",
}
_DIALECTS = {"sqlite": _SQLITE, "postgresql": _POSTGRESQL}


def audiences(states: Collection[str]) -> list[tuple[str, str]]:
    """Each of these states with each audience that its operations have."""
    return rows.query(_AUDIENCES.format(", ".join(f"('{State(state)}')" for state in states)))


class Range(NamedTuple):
    """The operations that agree in the first two columns of an index which ends in `id`."""

    columns: tuple[str, str]
    values: tuple[Any, Any]


def _newest(part: Range, limit: int, before: UUID, channels: Sequence[str] = ()) -> tuple[str, list[Any]]:
    first, second = part.columns
    # Given two equalities, PostgreSQL may walk the primary key instead, past a million rows of other states.
    sql = f"SELECT id FROM ledger_operation WHERE {first} = %s AND {second} >= %s AND ({second}, id) < (%s, %s)"
    params = [*part.values, part.values[1], before]
    if channels:
        sql += " AND channel IN %s"
        params.append(list(channels))
    return f"{sql} ORDER BY {second} DESC, id DESC LIMIT {limit:d}", params


def _union(queries: Sequence[tuple[str, list[Any]]], ending: str = "") -> list[tuple[Any, ...]]:
    union = " UNION ALL ".join(f"SELECT * FROM ({sql}) part{n}" for n, (sql, _) in enumerate(queries))
    return rows.query(f"{union} {ending}", *(param for _, params in queries for param in params))


def newest(ranges: Sequence[Range], limit: int, before: UUID, channels: Sequence[str]) -> list[UUID]:
    """Ids among which are the newest `limit` of all these ranges."""
    found = []
    for start in range(0, len(ranges), RANGES_AT_ONCE):
        queries = [_newest(part, limit, before, channels) for part in ranges[start : start + RANGES_AT_ONCE]]
        found += _union(queries, f"ORDER BY 1 DESC LIMIT {limit:d}")
    return [UUID(str(id)) for (id,) in found]  # SQLite gives text


def newest_to(ranges: Sequence[Range], recipients: Collection[str], examined: int) -> list[tuple[Any, ...]]:
    """Of the newest `examined` of each range, those with one of these `recipients`, newest first.

    Each is its id, as text on SQLite, and its state, channel, recipients and summary.
    """
    queries = []
    for part in ranges:
        recent, params = _newest(part, examined, MAX_ID)
        sql = f"SELECT id, state, channel, recipients, summary FROM ({recent}) recent JOIN ledger_operation USING (id)"
        queries.append((f"{sql} WHERE recipients IN %s", [*params, list(recipients)]))
    return _union(queries, "ORDER BY 1 DESC")


def with_content(hashes: Collection[str], limit: int) -> set[UUID]:
    """The operations of the newest `limit` versions that have each of these content hashes."""
    if not hashes:
        return set()
    sql = f"SELECT operation_id FROM ledger_version WHERE content_hash = %s ORDER BY id DESC LIMIT {limit:d}"
    return {UUID(str(id)) for (id,) in _union([(sql, [hash]) for hash in hashes])}


def _row_text(id: int, words: Sequence[str]) -> str:
    segment = f"{id // SEGMENT}_"
    text = segment + f" {segment}".join(words)
    return text.encode()[:MAX_BYTES].decode(errors="ignore").rstrip()


def store(documents: Mapping[int, Sequence[str]], *, purging: bool) -> None:
    """Replace the words of these rows. When `purging`, the earlier ones must also leave the database's file."""
    sql = _DIALECTS[connection.vendor]
    ids = sorted(documents)
    with connection.cursor() as cursor:
        cursor.executemany(sql["delete"], [(id,) for id in ids])
        cursor.executemany(sql["insert"], [(id, _row_text(id, documents[id])) for id in ids])
        if purging and connection.vendor == "sqlite":  # deleted words stay in the file until a merge
            with transaction.atomic():  # a savepoint makes FTS5 write the deletions out, so that the merge sees them
                cursor.execute("INSERT INTO web_words (web_words, rank) VALUES ('merge', -500)")


def clear() -> None:
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM web_words")


def matches(prefixes: Sequence[str], labels: Sequence[Sequence[str]], below: int, limit: int) -> tuple[list[int], int]:
    """The highest rows under `below` that have all the prefixes and a label of each group, and how far it looked."""
    sql = _DIALECTS[connection.vendor]
    segment = (below - 1) // SEGMENT
    terms = [sql["prefix"].format(f"{segment}_{prefix}") for prefix in prefixes]
    for group in labels:
        any_of = sql["or"].join(sql["word"].format(f"{segment}_{label}") for label in group)
        terms.append(f"({any_of})")
    found = [id for (id,) in rows.query(sql["match"], sql["and"].join(terms), below, limit)]
    if len(found) == limit:
        return found, found[-1]
    return found, segment * SEGMENT


def having(prefixes: Sequence[str], ids: Collection[int]) -> set[int]:
    """Those of these rows that have all the prefixes."""
    if not ids:
        return set()
    sql = _DIALECTS[connection.vendor]
    query = sql["among"] + sql["contains"] * len(prefixes)
    return {id for (id,) in rows.query(query, list(ids), *(f"_{prefix}" for prefix in prefixes))}
