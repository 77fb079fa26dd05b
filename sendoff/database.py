"""Connecting to the database, and bringing it up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dj_database_url
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from content import masking
from sendoff import home

_MIGRATION_LOCK = 0x53454E44


def settings_for(environment: home.Environment, folder: Path, lease: float) -> dict[str, Any]:
    if environment.database_url is None:
        # With anything less than FULL, a power cut can undo a committed attempt, and the send would be repeated.
        # Without secure_delete, every update leaves a copy of the old row that no purge could reach.
        pragmas = "PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864; PRAGMA secure_delete=ON"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas}
        name = folder / home.DATABASE_FILE
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": options, "CONN_MAX_AGE": None}
    url = environment.database_url.get_secret_value()
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgresql://. Unset it to use SQLite.")
    if not find_spec("psycopg"):
        raise ImproperlyConfigured(
            "DATABASE_URL is set, but the driver is missing. Install Sendoff's `postgres` extra."
        )
    try:
        found: dict[str, Any] = dict(dj_database_url.parse(url, conn_max_age=None))
    except ValueError:
        raise ImproperlyConfigured("DATABASE_URL cannot be read. Percent-encode special characters in it.") from None
    masking.remember([found["PASSWORD"]] if found.get("PASSWORD") else [])
    # A frozen or cut-off process must not keep its locks for longer than its lease, nor wait for ever.
    patience = int(lease * 1000)
    session = f"-c idle_in_transaction_session_timeout={patience} -c synchronous_commit=on -c jit=off"
    given = found.get("OPTIONS", {})
    network = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
    return found | {"OPTIONS": network | given | {"options": f"{session} {given.get('options', '')}".strip()}}


def prepare() -> None:
    """Migrate if needed, and check that this home's key belongs to this database."""
    from django.core.management import call_command

    from ledger import processes
    from ledger.models import Control
    from ledger.sql import rows

    if is_forsaking_postgresql():
        raise ImproperlyConfigured(
            f"This home uses PostgreSQL, but DATABASE_URL is not set. To use SQLite instead, delete {_mark()}"
        )
    if _is_behind():
        with alone():
            if connection.vendor == "sqlite":
                rows.query("PRAGMA journal_mode=WAL")  # lasts in the file
            if _is_behind():
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    Control.objects.get_or_create(id=1)
    processes.check_key()
    remember_kind()


def _mark() -> Path:
    return settings.SENDOFF.home / home.POSTGRESQL_MARK


def is_forsaking_postgresql() -> bool:
    """Without DATABASE_URL, a command would pause, revoke in or back up an empty SQLite file, and report success."""
    return connection.vendor == "sqlite" and _mark().exists()


def remember_kind() -> None:
    if connection.vendor == "sqlite":
        _mark().unlink(missing_ok=True)
    elif not _mark().exists():
        _mark().touch(0o600)


def _is_behind() -> bool:
    from django.db.migrations.loader import MigrationLoader

    loader = MigrationLoader(connection)
    applied, known = set(loader.applied_migrations), set(loader.disk_migrations)
    if any(app in loader.migrated_apps and app in ("ledger", "approvals") for app, _ in applied - known):
        raise ImproperlyConfigured("A newer release of Sendoff has changed this database. Upgrade this installation.")
    return not applied.issuperset(loader.graph.leaf_nodes())


@contextmanager
def alone() -> Iterator[None]:
    """No other command sets up this home or migrates this database meanwhile."""

    with home.lock(settings.SENDOFF.home):
        if connection.vendor != "postgresql":
            yield
            return
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            connection.close()
