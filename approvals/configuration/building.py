"""Turns stored layers and this process's secrets into the configuration that the code reads."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr, ValidationError

from adapters import exact
from adapters.network import transport
from approvals.config import ApprovalsConfig
from approvals.configuration import layers
from approvals.configuration.layers import CHECK, ENV, IN_FILE, POLICIES, TYPED, Layers, Parts
from content import intake, masking
from ledger import seals
from ledger.config import ChannelConfig

C = TypeVar("C", bound=ApprovalsConfig)

PORT_VARIABLE = "SENDOFF_PORT"
DEFAULT_PORT = 8000
# Without one of these, sending goes on. Without any other, such as the policies, no channel may be used.
DISPENSABLE = ("channels", "models", "slack", "notices", "judge", "metrics_token", "signin", "public_url")
_NO_MODEL = {"provider": "openai", "model": "none", "base_url": "http://model.invalid"}


def fingerprint(text: str) -> str:
    return seals.keyed_hash("configured value", text)[:16]


def variable(name: str) -> str:
    return os.environ.get(name, "").rstrip("\r\n")


@dataclass(frozen=True)
class Sources:
    """What a process adds to the stored layers."""

    home: Path
    secrets: Mapping[str, str]  # by fingerprint or id
    port: int | None = None  # of the web server that was started last

    def resolve(self, reference: dict[str, str]) -> str:
        """Raises `LookupError`, which says what is missing."""
        if layers.is_variable(reference):
            name = reference[ENV]
            if not variable(name):
                raise LookupError(f"the environment variable {name} is not set")
            if CHECK in reference and reference[CHECK] != fingerprint(variable(name)):
                raise LookupError(f"the environment variable {name} has another value than when it was applied")
            return variable(name)
        key = str(reference.get(IN_FILE) or reference.get(TYPED))
        if key in self.secrets:
            return self.secrets[key]
        if IN_FILE in reference:
            raise LookupError("this home's sendoff.toml lacks the secret that was applied")
        raise LookupError("this secret has to be typed again")

    @property
    def local_url(self) -> str:
        return f"http://127.0.0.1:{os.environ.get(PORT_VARIABLE) or self.port or DEFAULT_PORT}"


def build(model: type[C], stored: Layers, sources: Sources, may_lack: Callable[[str], bool] = lambda _: False) -> C:
    """Raises `intake.Invalid` with every fault. A faulty part for which `may_lack` holds is unusable instead."""
    parts, lacking = _resolved(stored, sources)
    unusable = {part: str(faults[0]) for part, faults in lacking.items() if may_lack(part)}
    faults = [fault for part, found in lacking.items() if part not in unusable for fault in found]
    while True:
        unusable = _spread(unusable, parts)
        try:
            built = model.model_validate({"public_url": sources.local_url} | _with_stand_ins(parts, unusable))
            break
        except ValidationError as error:
            found = _faults_by_part(error, parts)
        # A stored part may no longer be valid, such as a channel whose plug-in this machine lacks.
        excused = {part: str(fault) for part, fault in found if part and part not in unusable and may_lack(part)}
        if not excused:
            named = {fault.path for fault in faults}
            raise intake.Invalid([*faults, *(fault for _, fault in found if fault.path not in named)])
        unusable |= excused
    if faults:
        raise intake.Invalid(faults)
    if "signin" in unusable:  # its defaults may let in more than it does
        closed = built.signin.model_copy(update={"passwords": False})  # type: ignore[attr-defined]
        built = built.model_copy(update={"signin": closed})
    built._home = sources.home
    built._digest = exact.sha256(stored.text(), *unusable)
    built._unusable = unusable
    built._file_rules = stored.file_rules
    masking.remember([*_secrets(built), *transport.proxy_secrets_in_environment()])
    masking.remember_urls(built.model_dump(include={"channels", "models"}, serialize_as_any=True))
    return built


def _resolved(stored: Layers, sources: Sources) -> tuple[Parts, dict[str, list[intake.Fault]]]:
    lacking: dict[str, list[intake.Fault]] = {}

    def resolve_part(part: str, value: Any) -> Any:
        def resolve(path: intake.Path, leaf: Any) -> Any:
            try:
                return sources.resolve(leaf) if layers.is_reference(leaf) else leaf
            except LookupError as error:
                lacking.setdefault(part, []).append(intake.fault(path, str(error)))
                return ""

        return layers.replace_leaves(value, resolve, layers.path_of(part))

    return {part: resolve_part(part, value) for part, value in stored.merged().items()}, lacking


def _faults_by_part(error: ValidationError, parts: Parts) -> list[tuple[str | None, intake.Fault]]:
    """A fault between parts belongs to none."""
    found = []
    for entry, fault in zip(error.errors(include_input=False), intake.faults_of(error), strict=False):
        candidates = (".".join(map(str, entry["loc"][:length])) for length in (2, 1))
        part = next((name for name in candidates if name in parts), None)
        found.append((part, intake.Fault(fault.path.replace(".settings", "", 1), fault.message)))
    return found


def _spread(unusable: dict[str, str], parts: Parts) -> dict[str, str]:
    """A channel and its fallback are one destination, so they are usable together or not at all."""
    channels = {part: table for part, table in parts.items() if part.startswith("channels.")}
    found = dict(unusable)
    for part, why in unusable.items():
        if layers.path_of(part)[0] not in DISPENSABLE:
            found = dict.fromkeys(channels, why) | found
    pairs = [(part, f"channels.{table.get('fallback')}") for part, table in channels.items() if isinstance(table, dict)]
    pairs = [pair for pair in pairs if pair[1] in channels]
    while split := [pair for pair in pairs if (pair[0] in found) != (pair[1] in found)]:
        for first, second in split:
            found[first] = found[second] = found.get(first) or found[second]
    return found


def _with_stand_ins(parts: Parts, unusable: Mapping[str, str]) -> layers.Document:
    """Unusable channels and models keep their names, since rules, tokens and waiting operations refer to them."""
    found = dict(parts)
    for part in unusable:
        if part.startswith("channels."):
            stand_in = ChannelConfig.model_validate({"adapter": "agent"})
            written = parts[part] if isinstance(parts[part], dict) else {}
            known = {key: str(written[key]).strip().lower() for key in ("adapter", "owner") if written.get(key)}
            found[part] = stand_in.model_copy(update=known)
        elif part.startswith("models."):
            found[part] = _NO_MODEL
        else:
            found[part] = [] if part == POLICIES else None
    return layers.document_of(found)


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        for item in (value if isinstance(value, dict) else vars(value)).values():
            yield from _secrets(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item)
