"""Bringing the database up to date before a command uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from approvals.configuration import revisions
from ledger import processes
from ledger.models import Control
from ledger.sql.database import migration_lock, use_write_ahead_log
from sendoff import home


def prepare() -> None:
    """Migrate if needed, check that this home's key belongs to this database, and take up its configuration."""
    if lacks_database_url():
        raise ImproperlyConfigured(
            f"This home uses PostgreSQL, but DATABASE_URL is not set. To use SQLite instead, delete {_mark()}"
        )
    if _is_behind():
        with exclusive_access():
            use_write_ahead_log()
            if _is_behind():
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    Control.objects.get_or_create(id=1)
    processes.check_key()
    remember_kind()
    revisions.take_up(quietly=True)


def _mark() -> Path:
    return settings.SENDOFF.home / home.POSTGRESQL_MARK


def lacks_database_url() -> bool:
    """Without DATABASE_URL, a command would pause, revoke in or back up an empty SQLite file, and report success."""
    return connection.vendor == "sqlite" and _mark().exists()


def remember_kind() -> None:
    if connection.vendor == "sqlite":
        _mark().unlink(missing_ok=True)
    elif not _mark().exists():
        _mark().touch(0o600)


def _is_behind() -> bool:
    loader = MigrationLoader(connection)
    applied = set(loader.applied_migrations)
    if any(app in ("ledger", "approvals") for app, _ in applied - loader.disk_migrations.keys()):
        raise ImproperlyConfigured("A newer release of Sendoff has changed this database. Upgrade this installation.")
    return not applied.issuperset(loader.graph.leaf_nodes())


@contextmanager
def exclusive_access() -> Iterator[None]:
    """No other command sets up this home or migrates this database meanwhile."""
    with home.lock(settings.SENDOFF.home), migration_lock():
        yield
