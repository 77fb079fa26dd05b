"""Makes purged content leave SQLite's files. PostgreSQL reuses the space in its own time.

`secure_delete` overwrites what a purge frees. But the journal has the old pages, and when SQLite moves a row between
pages it may leave a copy in unused space. Only rewriting the file removes those.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from django.db import connection

# Writers wait while the file is rewritten. Up to this size that takes about a second.
QUICKLY_REWRITTEN = 128 * 2**20
FRAGMENTS_REMAIN = (
    "The SQLite file is too large to rewrite while Sendoff runs, so its unused space may hold fragments of "
    "purged content. Stop Sendoff and run `sendoff purge` to remove them."
)

_SEARCH_INDEXES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"


def is_large() -> bool:
    return connection.vendor == "sqlite" and Path(connection.settings_dict["NAME"]).stat().st_size > QUICKLY_REWRITTEN


def scrub(*, rewrite: bool, patience: float) -> bool:
    """False if a reader needed the journal for longer than `patience` seconds, during which writers wait."""
    if connection.vendor != "sqlite":
        return True
    with connection.wrap_database_errors, closing(sqlite3.connect(connection.settings_dict["NAME"], 20)) as database:
        database.execute("PRAGMA synchronous=FULL")

        def empty_journal() -> bool:
            database.execute(f"PRAGMA busy_timeout={patience * 1000:.0f}")
            return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

        # Tried first, so that a long reader does not get the file rewritten over and over.
        if (emptied := empty_journal()) and rewrite:
            database.execute("PRAGMA busy_timeout=20000")
            for (index,) in database.execute(_SEARCH_INDEXES).fetchall():  # they keep deleted words until merged
                database.executescript(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
            database.execute("VACUUM")
            return empty_journal()
        return emptied
