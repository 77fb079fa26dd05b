"""Adds to sendoff.toml. What it already holds stays as it is, comments included."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandError

from content import intake
from sendoff import config, home
from sendoff.onboarding.dialogue import Secret, Unusable, say

Value = str | int | Secret
Tables = Mapping[str, Mapping[str, Value]]


def _path() -> Path:
    return (config.config().home / home.CONFIG_FILE).resolve()  # through a symbolic link, which is to stay one


def _read() -> str:
    return _path().read_bytes().decode("utf-8-sig")


def has_key(name: str) -> bool:
    return name in tomllib.loads(_read())


def _spelled(value: Value) -> str:
    if isinstance(value, Secret):
        return f"{{ env = {_spelled(value.variable)} }}" if value.variable else _spelled(value.value)
    return json.dumps(value, ensure_ascii=False)  # JSON's escapes are TOML's too


def _extended(tables: Tables, public_url: str) -> tuple[str, config.Config]:
    head = f"public_url = {_spelled(public_url)}\n\n" if public_url else ""
    lines = [
        line
        for name, keys in tables.items()
        for line in ("", f"[{name}]", *(f"{key} = {_spelled(value)}" for key, value in keys.items()))
    ]
    old = _read()
    text = head + old + "\n" * (not old.endswith("\n")) + "\n".join([*lines, ""])
    try:
        return text, config.parse(text, config.config().home, settings.SECRET_KEY)
    except intake.Invalid as error:
        raise Unusable("; ".join(map(str, error.faults))) from None
    except tomllib.TOMLDecodeError as error:
        raise CommandError(f"{_path()} is unchanged, since these tables cannot be appended to it: {error}") from None


def preview(tables: Tables) -> config.Config:
    """The configuration that `add` would give. Raises `Unusable`."""
    return _extended(tables, "")[1]


def add(tables: Tables, public_url: str = "") -> None:
    """From here on, this process uses the new configuration."""
    try:
        with home.lock(config.config().home):
            text, parsed = _extended(tables, public_url)
            home.write_private(_path(), text)
    except OSError as error:
        raise CommandError(f"{_path()} is unchanged, since it cannot be written: {error}") from None
    settings.SENDOFF = parsed
    added = [f"[{name}]" for name in tables]
    if public_url:
        added.insert(0, "public_url")
    say(f"Added {' and '.join(added)} to {_path()}.")
