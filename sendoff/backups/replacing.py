"""Puts an empty database in the place of the present one, provided that the `with` block fills it without an error."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from django.db import connection, transaction

from ledger.sql import database
from sendoff.backups.archive import BackupError
from sendoff.home import replace_durably

_BESIDE = ("-wal", "-shm", "-journal")
_WITHOUT_A_MODEL = ("django_migrations", "web_words")


def own_tables() -> list[str]:
    """By their whole names, since another program's `audit_log` or `account_balance` is not ours to drop."""
    own = {*connection.introspection.django_table_names(), *_WITHOUT_A_MODEL}
    return [name for name in connection.introspection.table_names() if name in own]


def empty_database(*, keep_as: Path | None) -> AbstractContextManager[None]:
    """With `keep_as`, the present SQLite file stays under that name."""
    if connection.vendor == "sqlite":
        return _on_sqlite(keep_as)
    return _on_postgresql()


@contextmanager
def _on_postgresql() -> Iterator[None]:
    with transaction.atomic():
        database.drop_tables(own_tables())
        yield
        database.analyze(own_tables())


@contextmanager
def _on_sqlite(keep_as: Path | None) -> Iterator[None]:
    live = database.sqlite_path()
    draft = live.with_name(f".{live.name}.restoring")
    connection.close()
    _remove(draft)
    draft.touch(0o600)
    connection.settings_dict["NAME"] = draft
    try:
        yield
        database.use_write_ahead_log()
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
    if database.is_sqlite_in_use(path):
        raise BackupError(f"Another process is using {path}. Stop Sendoff first.")
