"""The backup file: a zip of one JSONL file for each table, and a manifest that names the migrations they follow."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from io import BufferedReader, BufferedWriter
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from ledger.models import Control, Event
from ledger.seals import own_key_check
from ledger.sql.database import snapshot
from sendoff.backups import tables
from sendoff.home import replace_durably

FORMAT = 1
MANIFEST = "sendoff-backup.json"
# Sessions and one-time links may have been ended since, and the rest describes processes that will be gone.
LEFT_OUT = frozenset(
    {"django_session", "signin_link", "signin_cacheentry", "signin_submission"}
    | {"ledger_process", "django_q_ormq", "django_q_task"}
)

_BUFFER = 2**20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError, ValueError, OSError)

# Takes what is being copied, and how many rows are done.
Progress = Callable[[str, int], None]


class BackupError(Exception):
    """Its message is for the operator."""


class Contents(msgspec.Struct):
    columns: list[str]
    rows: int = 0


class Manifest(msgspec.Struct):
    """Fields may be added, with defaults. Any other change needs a new `format`, and a reader for this one."""

    format: int
    release: str
    taken_at: datetime
    migrations: list[tuple[str, str]]
    key_check: str
    secret_key: str | None
    newest_event: str
    tables: dict[str, Contents]


def write(path: Path, *, with_key: bool, progress: Progress) -> Manifest:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        _require_own_backup(path)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:100]}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, snapshot():
                manifest = _fill(archive, with_key, progress)
            file.flush()
            os.fsync(descriptor)
        replace_durably(Path(draft), path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return manifest


def _require_own_backup(path: Path) -> None:
    """A command that lacks SENDOFF_HOME gets a new, empty home, whose backup must not replace the real one."""
    key_check = None
    if path.is_file():
        with suppress(*_DAMAGE, TypeError), zipfile.ZipFile(path) as archive:
            key_check = msgspec.json.decode(archive.read(MANIFEST))["key_check"]
    if key_check is None:
        raise BackupError(f"{path} exists and is not a Sendoff backup, so it was not replaced.")
    if key_check != own_key_check():
        raise BackupError(f"{path} is a backup of another home than {settings.SENDOFF.home}, so it was not replaced.")


def _fill(archive: zipfile.ZipFile, with_key: bool, progress: Progress) -> Manifest:
    loader = MigrationLoader(connection)
    applied = sorted(loader.applied_migrations)
    require_known(applied, loader, "This database")
    key_check = Control.objects.values_list("key_check", flat=True).first() or ""
    manifest = Manifest(
        format=FORMAT,
        release=version("sendoff"),
        taken_at=timezone.now(),
        migrations=applied,
        key_check=key_check,
        secret_key=settings.SECRET_KEY if with_key and key_check == own_key_check() else None,
        newest_event=Event.objects.values_list("hash", flat=True).last() or "",
        tables={},
    )
    state = loader.project_state([key for key in applied if key in loader.graph.nodes])
    for name, table in tables.of_state(state).items():
        if name in LEFT_OUT:
            continue
        contents = manifest.tables[name] = Contents(list(tables.columns(table)))
        with BufferedWriter(archive.open(f"{name}.jsonl", "w", force_zip64=True), _BUFFER) as entry:
            for line in tables.dump(table):
                entry.write(line)
                contents.rows += 1
                progress(name, contents.rows)
    archive.writestr(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
    return manifest


def require_known(migrations: list[tuple[str, str]], loader: MigrationLoader, subject: str) -> None:
    if any(key[0] in loader.migrated_apps and key not in loader.disk_migrations for key in migrations):
        raise BackupError(f"{subject} comes from a newer release of Sendoff. Upgrade this installation first.")


class Backup:
    """A file whose every byte of content has been checked."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        described = archive.read(MANIFEST)
        if msgspec.json.decode(described)["format"] != FORMAT:
            raise BackupError("The backup comes from a newer release of Sendoff. Upgrade this installation first.")
        self.manifest = msgspec.json.decode(described, type=Manifest)
        require_known(self.manifest.migrations, MigrationLoader(None), "The backup")
        for name, contents in self.manifest.tables.items():
            if sum(1 for _ in self.lines(name)) != contents.rows:  # reading to the end checks the checksum
                raise ValueError(f"rows of {name} are missing")

    def lines(self, table: str) -> Iterator[bytes]:
        with BufferedReader(self._archive.open(f"{table}.jsonl"), _BUFFER) as entry:  # type: ignore[type-var]
            yield from entry


@contextmanager
def opened(path: Path) -> Iterator[Backup]:
    with path.open("rb") as file:
        try:
            backup = Backup(zipfile.ZipFile(file))
        except _DAMAGE as error:
            raise BackupError(f"{path} is damaged, or is not a Sendoff backup: {error}.") from None
        yield backup
