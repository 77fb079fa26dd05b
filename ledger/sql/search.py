"""The reads that the ORM cannot express: a skip scan, and the full-text table.

The table web_words is FTS5 on SQLite, and has a GIN index on PostgreSQL. Each word is stored with the number of its
row's segment in front, so that a search for a common word reads one segment instead of all of them.
"""

from collections.abc import Collection, Mapping, Sequence

from django.db import connection, transaction

from ledger.sql import rows
from ledger.states import State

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
