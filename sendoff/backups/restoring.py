"""Restores a backup, all or nothing: build the schema it was taken with, fill it, migrate, and make it safe."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.utils import ConnectionHandler
from django.utils import timezone

from approvals.actions import controls
from approvals.commands import OPERATOR
from approvals.configuration.models import TypedSecret
from approvals.search.cursor import CONSUMER
from ledger import processes
from ledger.models import Control, Cursor, Operation, StoredSecret
from ledger.seals import own_key_check
from ledger.sql.database import refilling, sqlite_path
from sendoff import database, home
from sendoff.backups import archive, replacing
from sendoff.backups.archive import Backup, BackupError, Manifest, Progress
from sendoff.config import config

# Their tables exist in one database only and have no model. Without its cursor, a consumer fills them anew.
REBUILT_BY = (CONSUMER,)


@dataclass
class Restored:
    manifest: Manifest
    kept: list[Path] = field(default_factory=list)  # what it replaced


def restore(path: Path, *, move: bool, progress: Progress) -> Restored:
    """With `move`, the backup is proven to be the last word of this home's SQLite database, so nothing is in doubt."""
    with archive.opened(path) as backup:
        manifest = backup.manifest
        old_key = settings.SECRET_KEY
        key = _key_for(manifest)
        done = Restored(manifest)
        aside = config().home / f"replaced-{timezone.now():%Y%m%dT%H%M%S%fZ}"
        with database.exclusive_access():
            if move:
                _require_movable(backup)
            damaged = _keep_present_database(aside, done, progress)
            rotated = [] if move or damaged else _present_secrets()
            typed = [] if damaged else _typed_secrets("old" if move else "default")
            settings.SECRET_KEY = key
            with ExitStack() as undo, replacing.empty_database(keep_as=damaged):
                _load(backup, progress)
                _settle(manifest, move)
                for secret in [*rotated, *typed]:
                    secret.save(using="default")
                if move:
                    undo.enter_context(_sqlite_retired(aside.with_suffix(".sqlite3"), done))
            database.remember_kind()
            if key != old_key:
                done.kept.append(aside.with_suffix(".key"))
                home.write_private(done.kept[-1], old_key + "\n")
                home.write_private(config().home / home.KEY_FILE, key + "\n")
    return done


def _key_for(manifest: Manifest) -> str:
    if manifest.key_check in ("", own_key_check()):
        return settings.SECRET_KEY
    if home.read_environment().secret_key:
        raise BackupError("The backup belongs to another secret key than SENDOFF_SECRET_KEY.")
    if manifest.secret_key is None:
        raise BackupError(
            "The backup holds no secret key, and this home's is another one. Copy the file secret.key "
            "from the home that it was taken in, or set SENDOFF_SECRET_KEY to its content."
        )
    return manifest.secret_key


def _keep_present_database(aside: Path, done: Restored, progress: Progress) -> Path | None:
    """Back it up. A SQLite file that is too damaged for that is to be kept as it is, under the name returned."""
    sqlite = connection.vendor == "sqlite"
    if sqlite:
        replacing.require_unused(sqlite_path())
    try:
        present = replacing.own_tables()
        if "ledger_control" not in present:
            if present and not sqlite:  # every Django site has some of them
                raise BackupError(f"This database is not Sendoff's, but has a table {present[0]}. Use an empty one.")
            return None
        alive = [str(process) for process in processes.living().only("role", "host", "pid")]
        if alive:
            wait = f"A process that was killed counts for {config().lease:g} seconds more."
            raise BackupError(f"Sendoff is running ({', '.join(alive)}). Stop it first. {wait}")
        archive.write(aside.with_suffix(".backup"), with_key=not home.read_environment().secret_key, progress=progress)
    except DatabaseError:
        if not sqlite:
            raise
        done.kept.append(aside.with_suffix(".sqlite3"))
        return done.kept[-1]
    done.kept.append(aside.with_suffix(".backup"))
    return None


def _present_secrets() -> list[StoredSecret]:
    """These outlive a restore. The backup's refresh tokens have been spent, and using one again may revoke the rest."""
    with suppress(DatabaseError):
        return list(StoredSecret.objects.exclude(value=""))
    return []


def _typed_secrets(alias: str) -> list[TypedSecret]:
    """No backup holds them, so those that the replaced database has need not be typed again."""
    with suppress(DatabaseError), closing(connections[alias]) if alias != "default" else nullcontext():
        return list(TypedSecret.objects.using(alias))
    return []


def _holds_operations() -> bool:
    return "ledger_operation" in replacing.own_tables() and Operation.objects.exists()


def _require_movable(backup: Backup) -> None:
    source = config().home / home.DATABASE_FILE
    if connection.vendor != "postgresql" or not source.exists():
        raise BackupError("--move needs DATABASE_URL, and the home whose SQLite database the backup was taken from.")
    if _holds_operations():
        raise BackupError("--move needs a PostgreSQL database that holds no operations yet.")
    replacing.require_unused(source)
    # Under an alias of its own, since Django looks the connection up by that to read the applied migrations.
    handler = ConnectionHandler({"default": {}, "old": {"ENGINE": "django.db.backends.sqlite3", "NAME": source}})
    old = connections["old"] = handler["old"]
    try:
        with closing(old):
            is_same = _holds_exactly(old, backup)
    except DatabaseError as error:
        raise BackupError(f"{source} cannot be read ({error}). Restore without --move.") from None
    if not is_same:
        raise BackupError("The SQLite database has changed since this backup. With Sendoff stopped, take a new one.")


def _holds_exactly(source: BaseDatabaseWrapper, backup: Backup) -> bool:
    """Every row is compared, because not every change leaves an event."""
    loader = MigrationLoader(source)
    applied = sorted(loader.applied_migrations)
    if applied != backup.manifest.migrations:
        return False
    shaped = archive.of_state(loader.project_state([key for key in applied if key in loader.graph.nodes]))
    for name in backup.manifest.tables:
        with closing(archive.dump(shaped[name], source)) as stored:
            if any(now != then for now, then in zip_longest(stored, backup.lines(name))):
                return False
    return True


@contextmanager
def _sqlite_retired(kept: Path, done: Restored) -> Iterator[None]:
    """Before the commit, so that at no moment could both databases send the same queue."""
    source = config().home / home.DATABASE_FILE
    home.replace_durably(source, kept)
    try:
        yield
    except BaseException:
        # If the commit's answer was lost, it may have taken effect. Then the file has to stay retired.
        if not _holds_operations():
            home.replace_durably(kept, source)
        raise
    done.kept.append(kept)


def _load(backup: Backup, progress: Progress) -> None:
    executor = MigrationExecutor(connection)
    applied = set(backup.manifest.migrations)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    plan = [step for step in everything if (step[0].app_label, step[0].name) in applied]
    shaped = archive.of_state(executor.migrate([], plan))
    with refilling(list(shaped.values())):
        for name, contents in backup.manifest.tables.items():
            if name not in shaped or set(contents.columns) != archive.columns(shaped[name]).keys():
                raise BackupError(f"The backup's table {name} does not fit this release's migrations.")
            archive.load(shaped[name], contents.columns, _counted(name, backup.lines(name), progress))
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def _counted(name: str, lines: Iterator[bytes], progress: Progress) -> Iterator[bytes]:
    for count, line in enumerate(lines, 1):
        progress(name, count)
        yield line


def _settle(manifest: Manifest, move: bool) -> None:
    Control.objects.get_or_create(id=1)
    Cursor.objects.filter(name__in=REBUILT_BY).delete()
    if move:
        controls.note(OPERATOR, "database.moved", taken_at=manifest.taken_at)
    else:
        controls.distrust(OPERATOR, manifest.taken_at)
