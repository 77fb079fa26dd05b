"""Makes purged content leave SQLite's files. PostgreSQL reuses the space in its own time."""

import sqlite3
from contextlib import closing

from django.db import connection


def scrub(*, patience: float) -> bool:
    """False if a reader needed the journal for longer than `patience` seconds, during which writers wait."""
    if connection.vendor != "sqlite":
        return True
    with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=patience)) as database:
        busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not busy
