"""Puts an empty database in the place of the present one, provided that the `with` block fills it without an error."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.db import connection, transaction

from sendoff.backups.archive import BackupError
from sendoff.home import replace_durably

_BESIDE = ("-wal", "-shm", "-journal")
_WITHOUT_A_MODEL = ("django_migrations", "web_words")


def own_tables() -> list[str]:
    """By their whole names, since another program's `audit_log` or `account_balance` is not ours to drop."""
    own = {*connection.introspection.django_table_names(), *_WITHOUT_A_MODEL}
    return [name for name in connection.introspection.table_names() if name in own]


@contextmanager
def on_postgresql() -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        cursor.execute("SET LOCAL lock_timeout = '20s'")
        if names := own_tables():
            cursor.execute(f"DROP TABLE {', '.join(map(connection.ops.quote_name, names))}")
        yield
        cursor.execute(f"ANALYZE {', '.join(map(connection.ops.quote_name, own_tables()))}")


@contextmanager
def on_sqlite(*, keep_as: Path | None) -> Iterator[None]:
    """With `keep_as`, the present file stays under that name."""
    live = Path(connection.settings_dict["NAME"])
    draft = live.with_name(f".{live.name}.restoring")
    connection.close()
    _remove(draft)
    draft.touch(0o600)
    connection.settings_dict["NAME"] = draft
    try:
        yield
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode=WAL")
        connection.close()
        require_unused(live)
        for suffix in ("", *_BESIDE):
            if keep_as and Path(f"{live}{suffix}").exists():
                os.link(f"{live}{suffix}", f"{keep_as}{suffix}")
        _remove(live, _BESIDE)  # the old file's journal would corrupt the new one
        replace_durably(draft, live)
    finally:
        connection.close()
        connection.settings_dict["NAME"] = live
        _remove(draft)


def _remove(path: Path, suffixes: tuple[str, ...] = ("", *_BESIDE)) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def require_unused(path: Path) -> None:
    """Unlike a heartbeat, SQLite's own lock also shows a frozen process. Taking it empties the journal."""
    with closing(sqlite3.connect(path, timeout=1)) as database:
        try:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.DatabaseError as error:  # a file too damaged to open is in nobody's use
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise BackupError(f"Another process is using {path}. Stop Sendoff first.") from None
