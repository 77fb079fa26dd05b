"""Clicks that were acknowledged while the database was slow or away. They wait on disk, to survive a crash."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from approvals.config import config

FOLDER = "slack-clicks"


def _path(name: str) -> Path:
    return config().home / FOLDER / f"{name}.json"


def keep(name: str, payload: dict[str, Any]) -> None:
    folder = _path(name).parent
    folder.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
        json.dump(payload, draft)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(_path(name))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def forget(name: str) -> None:
    _path(name).unlink(missing_ok=True)


def kept() -> Iterator[tuple[str, dict[str, Any]]]:
    """Oldest first, given names that sort by time."""
    for path in sorted((config().home / FOLDER).glob("*.json")):
        with suppress(FileNotFoundError):
            yield path.stem, json.loads(path.read_text())
