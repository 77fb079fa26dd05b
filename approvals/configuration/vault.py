"""Where a process finds the secrets that a revision refers to: its home, and the encrypted ones in the database."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cryptography.fernet import InvalidToken

from approvals.configuration import layers
from approvals.configuration.building import fingerprint
from approvals.configuration.layers import CONFIG_FILE, IN_FILE, TYPED, Layers
from approvals.configuration.models import Proposal, TypedSecret
from ledger.store import cipher

APPLIED_FILE = "applied.state"

# The file's secrets that this process has seen, by fingerprint. The file may have been edited or broken since.
_seen: dict[str, str] = {}


@dataclass(frozen=True)
class Applied:
    """What a home remembers of the file that it applied last, so that it can start while sendoff.toml is broken."""

    digest: str = ""  # of the file
    seal: str = ""  # of the revision that was in force afterwards
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, home: Path) -> "Applied":
        with suppress(OSError, InvalidToken):
            return cls(**json.loads(cipher("applied file", "").decrypt((home / APPLIED_FILE).read_bytes())))
        return cls()

    def encrypted(self) -> str:
        return cipher("applied file", "").encrypt(json.dumps(asdict(self)).encode()).decode()


def references(value: Any, kind: str) -> set[str]:
    return {str(leaf[kind]) for _, leaf in layers.leaves(value) if layers.is_secret_reference(leaf) and kind in leaf}


def remember(file_secrets: Mapping[str, str]) -> None:
    _seen.update(file_secrets)


def secrets_for(stored: Layers, home: Path) -> dict[str, str]:
    """As many of its secrets as can be found."""
    wanted = references(stored.file, IN_FILE)
    if wanted - _seen.keys():
        remember(Applied.read(home).secrets)
    if wanted - _seen.keys():  # another home has applied a file that this one may have too
        with suppress(OSError, ValueError):
            written = tomllib.loads((home / CONFIG_FILE).read_text("utf-8-sig"))
            remember({fingerprint(leaf): leaf for _, leaf in layers.leaves(written) if isinstance(leaf, str)})
    return {key: _seen[key] for key in wanted if key in _seen} | typed(references(stored.browser, TYPED))


def typed(ids: Iterable[str]) -> dict[str, str]:
    found = {}
    for row in TypedSecret.objects.filter(id__in=list(ids)):
        with suppress(InvalidToken):
            found[row.id] = cipher("typed secret", row.id).decrypt(row.value).decode()
    return found


def store(secrets: Mapping[str, str]) -> None:
    rows = [TypedSecret(id, cipher("typed secret", id).encrypt(text.encode()).decode()) for id, text in secrets.items()]
    TypedSecret.objects.bulk_create(rows, ignore_conflicts=True)


def forget_unused(current: Layers) -> None:
    """A secret that was replaced may have leaked, so bringing back a revision must not bring it back."""
    needed = references(current.browser, TYPED)
    for edits in Proposal.objects.filter(state=Proposal.State.OPEN).values_list("edits", flat=True):
        needed |= references(json.loads(edits), TYPED)
    TypedSecret.objects.exclude(id__in=needed).delete()
