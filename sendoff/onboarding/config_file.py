"""Adds to sendoff.toml. What it already holds stays as it is, comments included."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import tomlkit
from django.core.management.base import CommandError
from tomlkit.exceptions import TOMLKitError

from content import intake
from ledger.config import adopt
from sendoff import applying, config, home
from sendoff.onboarding.dialogue import InvalidAnswer, Secret, say

Value = str | int | Secret
Tables = Mapping[str, Mapping[str, Value]]


def _path() -> Path:
    return (config.config().home / home.CONFIG_FILE).resolve()  # through a symbolic link, which is to stay one


def _read() -> tomlkit.TOMLDocument:
    return tomlkit.parse(_path().read_bytes().decode("utf-8-sig"))


def has_key(name: str) -> bool:
    return name in _read()


def _toml_value(value: Value) -> object:
    if not isinstance(value, Secret):
        return value
    if value.variable:
        return tomlkit.inline_table().add("env", value.variable)
    return value.value


def _extended(tables: Tables, public_url: str = "") -> tuple[str, config.Config]:
    try:
        document = _read()
        if public_url:
            document["public_url"] = public_url
        for name, keys in tables.items():
            table = tomlkit.item({key: _toml_value(value) for key, value in keys.items()})
            parent, _, child = name.partition(".")
            document.append(parent, tomlkit.item({child: table}) if child else table)
        text = document.as_string()
        return text, cast(config.Config, applying.plan(tomllib.loads(text)).config)
    except intake.Invalid as error:
        raise InvalidAnswer("; ".join(map(str, error.faults))) from None
    except (TOMLKitError, ValueError) as error:
        raise CommandError(f"{_path()} is unchanged, since these tables cannot be added to it: {error}") from None


def preview(tables: Tables) -> config.Config:
    """The configuration that `add` would give. Raises `InvalidAnswer`."""
    return _extended(tables)[1]


def add(tables: Tables, public_url: str = "") -> None:
    """From here on, this process uses the new configuration."""
    try:
        with home.lock(config.config().home):
            text, parsed = _extended(tables, public_url)
            home.write_private(_path(), text)
    except OSError as error:
        raise CommandError(f"{_path()} is unchanged, since it cannot be written: {error}") from None
    adopt(parsed)
    added = [f"[{name}]" for name in tables]
    if public_url:
        added.insert(0, "public_url")
    say(f"Added {' and '.join(added)} to {_path()}.")
