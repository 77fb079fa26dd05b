"""The SQL that the ORM has no words for: locks, snapshots, bulk copies, clean-up, wake-ups and full-text search."""

import fcntl
import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from django.core.management.color import no_style
from django.db import Error, connection, transaction
from django.db.models import Model
from django.utils import timezone

from ledger.config import config
from ledger.sql import rows

logger = logging.getLogger(__name__)

# With anything less than FULL, a power cut can undo a committed attempt, and the send would be repeated.
# Without secure_delete, every update leaves a copy of the old row that no purge could reach.
SQLITE_PRAGMAS = "PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864; PRAGMA secure_delete=ON"

_TOPIC = "sendoff"
_SQLITE_POLL = 0.01
_MIGRATION_LOCK = 0x53454E44
_SEARCH_INDEXES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"


def _execute(sql: str, *params: Any) -> Any:
    """Returns the first value of the result, if there is one."""
    with connection.cursor() as cursor:
        cursor.execute(sql, params or None)
        return cursor.fetchone()[0] if cursor.description else None


def _quoted(*names: str) -> str:
    return ", ".join(map(connection.ops.quote_name, names))


def sqlite_path() -> Path:
    return Path(connection.settings_dict["NAME"])


def use_write_ahead_log() -> None:
    if connection.vendor == "sqlite":
        _execute("PRAGMA journal_mode=WAL")  # lasts in the file


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads inside see the database as it was at one moment, and keep no writer waiting."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield
    else:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock
            try:
                yield
            finally:
                connection.connection.rollback()


@contextmanager
def migration_lock() -> Iterator[None]:
    """Keeps commands on other machines from migrating meanwhile."""
    if connection.vendor == "postgresql":
        _execute("SELECT pg_advisory_lock(%s)", _MIGRATION_LOCK)
    try:
        yield
    finally:
        connection.close()


@contextmanager
def try_lock(name: str) -> Iterator[bool]:
    """Yields whether this process got the lock, without waiting. It is released if the process dies. Do not nest it."""
    number = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
    if connection.vendor == "postgresql":
        locked = _execute("SELECT pg_try_advisory_lock(%s)", number)
        try:
            yield locked
        finally:
            if locked:
                with suppress(Error):  # a lost connection has released it
                    _execute("SELECT pg_advisory_unlock(%s)", number)
        return
    # SQLite means one machine. Each name locks one byte of an empty file.
    with os.fdopen(os.open(config().home / ".jobs.lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
            locked = True
        except (BlockingIOError, PermissionError):
            locked = False
        yield locked


def poll_jobs() -> tuple[int, bool]:
    """The newest event's id, and whether a job is due. It is most of an idle worker's work, so it skips the ORM."""
    newest_event = "SELECT coalesce(max(id), 0) FROM ledger_event"
    due = "SELECT 1 FROM django_q_schedule WHERE repeats = 1 AND next_run <= %s"
    with connection.cursor() as cursor:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        cursor.execute(f"SELECT ({newest_event}), EXISTS ({due})", [now])
        return cursor.fetchone()


def is_sqlite_in_use(path: Path) -> bool:
    """Unlike a heartbeat, SQLite's own lock also shows a frozen process. Taking it empties the journal."""
    with closing(sqlite3.connect(path, timeout=1)) as database:
        try:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.DatabaseError as error:  # a file too damaged to open is in nobody's use
            return error.sqlite_errorname.startswith("SQLITE_BUSY")
    return False


def scrub(*, vacuum: bool, timeout: float) -> bool:
    """Make deleted content leave SQLite's files. PostgreSQL reuses the space in its own time.

    `secure_delete` overwrites what is freed. But the journal has the old pages, and when SQLite moves a row between
    pages it may leave a copy in unused space. Only a vacuum removes those.
    Returns False if a reader needed the journal for longer than `timeout` seconds, during which writers wait.
    """
    if connection.vendor != "sqlite":
        return True
    with connection.wrap_database_errors, closing(sqlite3.connect(sqlite_path(), 20)) as database:
        database.execute("PRAGMA synchronous=FULL")

        def empty_journal() -> bool:
            database.execute(f"PRAGMA busy_timeout={timeout * 1000:.0f}")
            return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

        emptied = empty_journal()  # first, so that a long reader does not get the file rewritten over and over
        if not (emptied and vacuum):
            return emptied
        database.execute("PRAGMA busy_timeout=20000")
        for (index,) in database.execute(_SEARCH_INDEXES).fetchall():  # they keep deleted words until merged
            database.executescript(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
        database.execute("VACUUM")
        return empty_journal()


def copy_out(table: str, columns: Iterable[str], source: Any = connection) -> Generator[Sequence[Any], None, None]:
    """One row at a time, since a row may hold megabytes. `source` is a connection of Django's."""
    sql = f"SELECT {_quoted(*columns)} FROM {_quoted(table)}"
    with source.cursor() as cursor, source.wrap_database_errors:
        if source.vendor == "postgresql":
            yield from cursor.stream(sql)
        else:
            yield from cursor.execute(sql)


def copy_in(table: str, columns: Sequence[str], values: Iterable[Sequence[Any]]) -> None:
    target = f"{_quoted(table)} ({_quoted(*columns)})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            # Django's cursor would keep every row in memory until the last is in.
            connection.connection.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", values)


@contextmanager
def refilling(models: list[type[Model]]) -> Iterator[None]:
    """Empties these models' tables, for the block to fill them in any order and with ids of its own."""
    with connection.constraint_checks_disabled(), transaction.atomic():
        if connection.vendor == "postgresql":
            # A migration that adds a foreign key makes it immediate for the rest of the transaction.
            _execute("SET CONSTRAINTS ALL DEFERRED")
        for model in models:
            _execute(f"DELETE FROM {_quoted(model._meta.db_table)}")
        yield
        if connection.vendor == "postgresql":
            _execute("SET CONSTRAINTS ALL IMMEDIATE")  # migrations cannot alter a table with deferred checks
            for statement in connection.ops.sequence_reset_sql(no_style(), models):
                _execute(statement)


def drop_tables(names: list[str]) -> None:
    """On PostgreSQL, as the start of a transaction that may take long."""
    _execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    _execute("SET LOCAL lock_timeout = '20s'")
    if names:
        _execute(f"DROP TABLE {_quoted(*names)}")


def analyze(names: list[str]) -> None:
    _execute(f"ANALYZE {_quoted(*names)}")


def announcing() -> list[rows.Statement]:
    """To be written inside the transaction. On SQLite the commit itself is the announcement."""
    return [rows.Statement(f"NOTIFY {_TOPIC}", [])] if connection.vendor == "postgresql" else []


class Listener:
    """Calls `wake` from a thread of its own after commits, while `wanted` is set. A hint only: waiters also poll."""

    def __init__(self, wake: Callable[[], object]) -> None:
        self.wake, self.wanted, self._closed = wake, threading.Event(), False
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self.wanted.set()

    def _listening(self) -> bool:
        return self.wanted.wait() and not self._closed

    def _listen(self) -> None:
        while self._listening():
            try:
                self._on_postgresql() if connection.vendor == "postgresql" else self._on_sqlite()
            except connection.Database.Error as error:  # type: ignore[attr-defined]
                logger.debug("Not listening for changes: %s", error)
                time.sleep(1)

    def _on_postgresql(self) -> None:
        with connection.Database.connect(**connection.get_connection_params(), autocommit=True) as database:  # type: ignore[attr-defined]
            database.execute(f"LISTEN {_TOPIC}")
            # It reads on even when nobody waits, or the server would have to queue the notices.
            while not self._closed:
                if list(database.notifies(timeout=1, stop_after=1)) and self.wanted.is_set():
                    self.wake()

    def _on_sqlite(self) -> None:
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            seen = None
            while self._listening():
                if (version := database.execute("PRAGMA data_version").fetchone()) != seen:
                    seen = version
                    self.wake()
                time.sleep(_SQLITE_POLL)


# The table web_words is FTS5 on SQLite, and has a GIN index on PostgreSQL. Each word is stored with the number of its
# row's segment in front, so that a search for a common word reads one segment instead of all of them.
SEGMENT = 2**16  # row ids
_MAX_ROW_BYTES = 900_000  # PostgreSQL refuses a megabyte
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


def _row_text(id: int, words: Sequence[str]) -> str:
    segment = f"{id // SEGMENT}_"
    text = segment + f" {segment}".join(words)
    return text.encode()[:_MAX_ROW_BYTES].decode(errors="ignore").rstrip()


def store_words(documents: Mapping[int, Sequence[str]], *, purging: bool) -> None:
    """Replace the words of these rows. When `purging`, the earlier ones must also leave the database's file."""
    sql = _DIALECTS[connection.vendor]
    ids = sorted(documents)
    with connection.cursor() as cursor:
        cursor.executemany(sql["delete"], [(id,) for id in ids])
        cursor.executemany(sql["insert"], [(id, _row_text(id, documents[id])) for id in ids])
        if purging and connection.vendor == "sqlite":  # deleted words stay in the file until a merge
            with transaction.atomic():  # a savepoint makes FTS5 write the deletions out, so that the merge sees them
                cursor.execute("INSERT INTO web_words (web_words, rank) VALUES ('merge', -500)")


def clear_words() -> None:
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM web_words")


def match_words(
    prefixes: Sequence[str], labels: Sequence[Sequence[str]], below: int, limit: int
) -> tuple[list[int], int]:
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


def having_words(prefixes: Sequence[str], ids: Collection[int]) -> set[int]:
    """Those of these rows that have all the prefixes."""
    if not ids:
        return set()
    sql = _DIALECTS[connection.vendor]
    query = sql["among"] + sql["contains"] * len(prefixes)
    return {id for (id,) in rows.query(query, list(ids), *(f"_{prefix}" for prefix in prefixes))}
