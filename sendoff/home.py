"""The folder that holds an installation's state, and what the environment says about it."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO, Literal

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock
from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from approvals.configuration import layers

CONFIG_FILE = layers.CONFIG_FILE
KEY_FILE = "secret.key"
DATABASE_FILE = "sendoff.sqlite3"
POSTGRESQL_MARK = "uses-postgresql"


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SENDOFF_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("sendoff"))
    database_url: SecretStr | None = Field(None, validation_alias="DATABASE_URL")
    secret_key: SecretStr | None = Field(None, min_length=32)  # for machines that share no files
    log_format: Literal["text", "json"] = "text"


def read_environment() -> Environment:
    try:
        return Environment()
    except ValidationError as error:
        found = (f"SENDOFF_{str(entry['loc'][0]).upper()}: {entry['msg']}" for entry in error.errors())
        raise ImproperlyConfigured("; ".join(found)) from None


def lock(home: Path) -> FileLock:
    """Held while a home is set up or migrated, since several commands may start at once."""
    return FileLock(home / ".lock", mode=0o600)


@contextmanager
def private_replacement(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` whole and durably, or not at all. Only its owner can read it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:100]}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        replace_durably(Path(draft), path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    with private_replacement(path) as file:
        file.write(text.encode())


def replace_durably(source: Path, target: Path) -> None:
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def set_up(environment: Environment) -> tuple[Path, str]:
    """Create whatever the home lacks. Returns its path and the secret key."""
    home = environment.home.expanduser().absolute()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(home.iterdir()) and home.stat().st_uid == os.getuid():
            home.chmod(0o700)
        with lock(home):
            if not (home / CONFIG_FILE).exists():
                write_private(home / CONFIG_FILE, files("sendoff").joinpath("starter.toml").read_text("utf-8"))
            if not environment.secret_key and not (home / KEY_FILE).exists():
                write_private(home / KEY_FILE, secrets.token_urlsafe(48) + "\n")
            if not environment.database_url and not (home / DATABASE_FILE).exists():
                (home / DATABASE_FILE).touch(0o600)  # SQLite gives its journal files the same mode
        if environment.secret_key:
            return home, environment.secret_key.get_secret_value().strip()
        return home, (home / KEY_FILE).read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use {home} as Sendoff's home: {error}. Set SENDOFF_HOME.") from None
