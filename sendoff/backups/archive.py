"""The backup file: a zip of one JSONL file for each table, and a manifest that names the migrations they follow."""

import base64
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from io import BufferedReader, BufferedWriter
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from django.conf import settings
from django.core.management import CommandError
from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState
from django.utils import timezone

from ledger.models import Control, Event
from ledger.seals import own_key_check
from ledger.sql import database
from ledger.sql.database import snapshot
from sendoff.home import private_replacement

Table = type[models.Model]

FORMAT = 1
MANIFEST = "sendoff-backup.json"
# Sessions and one-time links may have been ended since, and the rest describes processes that will be gone.
# A backup may hold the secret key, so it holds nothing that the key alone decrypts.
LEFT_OUT = frozenset(
    {"django_session", "signin_link", "signin_cacheentry", "signin_submission"}
    | {"ledger_process", "django_q_ormq", "django_q_task"}
    | {"configuration_typedsecret"}
)

_BUFFER = 2**20
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, RuntimeError, ValueError, OSError)

# Takes what is being copied, and how many rows are done.
Progress = Callable[[str, int], None]


def _sqlite_time(text: str) -> str:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return str(moment)


# With these, each database takes what the other one gave. A test lists the types of field for which that holds.
_READERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "sqlite": {
        "BinaryField": base64.b64decode,
        "DateTimeField": _sqlite_time,
        "UUIDField": lambda text: text.replace("-", ""),
    },
    "postgresql": {"BinaryField": base64.b64decode},  # its sessions are in UTC, and it reads both kinds of UUID
}


def of_state(state: ProjectState) -> dict[str, Table]:
    """The tables of every app, as its migrations had shaped them at that point."""
    found = state.apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in found if model._meta.managed and not model._meta.proxy}


def columns(table: Table) -> dict[str, str]:
    """Each column with the type of its field."""
    return {str(field.column): _type_of(field) for field in table._meta.local_concrete_fields}


def _type_of(field: models.Field) -> str:
    if isinstance(field, models.ForeignKey):
        return _type_of(field.target_field)
    return field.get_internal_type()


def dump(table: Table, source: Any = connection) -> Generator[bytes, None, None]:
    with closing(database.copy_out(table._meta.db_table, columns(table), source)) as rows:
        for row in rows:
            yield msgspec.json.encode(row) + b"\n"


def load(table: Table, names: Sequence[str], lines: Iterable[bytes]) -> None:
    """`names` are the columns, in the order of the lines' values."""
    types = columns(table)
    known = _READERS[connection.vendor]
    readers = [(n, known[types[name]]) for n, name in enumerate(names) if types[name] in known]

    def read(line: bytes) -> list[Any]:
        row = msgspec.json.decode(line)
        for n, reader in readers:
            if row[n] is not None:
                row[n] = reader(row[n])
        return row

    database.copy_in(table._meta.db_table, names, map(read, lines))


class BackupError(CommandError):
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
    with private_replacement(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive, snapshot():
        return _fill(archive, with_key, progress)


def _require_own_backup(path: Path) -> None:
    """A command that lacks SENDOFF_HOME gets a new, empty home, whose backup must not replace the real one."""
    key_check = None
    if path.is_file():
        with suppress(*_DAMAGE, TypeError), ZipFile(path) as archive:
            key_check = msgspec.json.decode(archive.read(MANIFEST))["key_check"]
    if key_check is None:
        raise BackupError(f"{path} exists and is not a Sendoff backup, so it was not replaced.")
    if key_check != own_key_check():
        raise BackupError(f"{path} is a backup of another home than {settings.SENDOFF.home}, so it was not replaced.")


def _fill(archive: ZipFile, with_key: bool, progress: Progress) -> Manifest:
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
    for name, table in of_state(state).items():
        if name in LEFT_OUT:
            continue
        contents = manifest.tables[name] = Contents(list(columns(table)))
        with BufferedWriter(archive.open(f"{name}.jsonl", "w", force_zip64=True), _BUFFER) as entry:
            for line in dump(table):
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

    def __init__(self, archive: ZipFile) -> None:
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
            backup = Backup(ZipFile(file))
        except _DAMAGE as error:
            raise BackupError(f"{path} is damaged, or is not a Sendoff backup: {error}.") from None
        yield backup
