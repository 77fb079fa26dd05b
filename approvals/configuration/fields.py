"""What the settings' models say about a key: whether it is a secret, is for the file alone, or says where one goes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

from adapters.registry import BUILT_IN, adapter_class
from approvals.configuration import layers
from content import masking
from content.intake import Path
from ledger.config import ChannelConfig, config

# A mistake in these locks everyone out, or destroys content.
FILE_ONLY_KEYS = frozenset({"public_url", "lease", "signin", "metrics_token", "purge_after"})

_LOCAL = re.compile(r"(.+_)?(command|program|executable|script|env|cwd|root|file|dir|directory)")
_PLACE = re.compile(r"(.+_)?(adapter|provider|host|port|server|url|uri|endpoint|proxy|tenant|security|tls|ssl|ca_file)")
_TLS_STRENGTH = {"none": 0, "starttls": 1, "tls": 2}


def _types_in(annotation: Any) -> Iterator[Any]:
    """The classes in an annotation, through unions and containers."""
    if get_origin(annotation) is None:
        yield annotation
        return
    arguments = get_args(annotation)
    for argument in arguments[:1] if get_origin(annotation) is Annotated else arguments:
        yield from _types_in(argument)


def _classes_in(annotation: Any, base: Any) -> list[Any]:
    return [found for found in _types_in(annotation) if isinstance(found, type) and issubclass(found, base)]


def _is_mapping(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return any(map(_is_mapping, get_args(annotation)))
    return isinstance(origin, type) and issubclass(origin, Mapping)


def is_secret(annotation: Any) -> bool:
    """Also for a list or a table of secrets."""
    return bool(_classes_in(annotation, (SecretStr, SecretBytes)))


def is_file_only(name: str, field: FieldInfo) -> bool:
    """It starts a program, names a local path or reads the environment."""
    extra = field.json_schema_extra
    is_marked = isinstance(extra, dict) and extra.get("file_only")
    return bool(is_marked or _LOCAL.fullmatch(name) or _classes_in(field.annotation, PurePath))


def _field_named(models: list[type[BaseModel]], key: str | int) -> FieldInfo | None:
    for model in models:
        for name, field in model.model_fields.items():
            if key in (name, field.alias, field.validation_alias):
                return field
    return None


@dataclass(frozen=True)
class Table:
    """The value of one part, as it was written. Paths start inside it."""

    part: str
    value: Any

    @property
    def adapter(self) -> Any:
        if layers.path_of(self.part)[0] == "channels" and isinstance(self.value, dict):
            return self.value.get("adapter")
        return None

    def fields_along(self, path: Path) -> list[tuple[str, FieldInfo]]:
        """The steps that are fields of a model, as opposed to indexes and names of one's own choice."""
        key = layers.path_of(self.part)[0]
        top = type(config()).model_fields.get(key)
        if top is None:
            return []
        found, models = [(key, top)], _classes_in(top.annotation, BaseModel)
        if self.adapter:
            with suppress(ValueError):  # validation reports an unknown adapter
                models.append(adapter_class(str(self.adapter)).settings_model)
        is_own_name = False
        for step in path:
            if is_own_name:
                is_own_name = False
            elif field := _field_named(models, step):
                found.append((str(step), field))
                models, is_own_name = _classes_in(field.annotation, BaseModel), _is_mapping(field.annotation)
        return found

    def is_credential(self, path: Path) -> bool:
        return any(is_secret(field.annotation) for _, field in self.fields_along(path))

    def credentials(self) -> list[Any]:
        return [leaf for path, leaf in layers.leaves(self.value) if self.is_credential(path)]

    def hiding(self, path: Path, text: str) -> dict[str, str] | None:
        """None if this text may be stored as it is. Otherwise what its reference shows of it, if anything."""
        name = str(path[-1]) if path else ""
        if self.is_credential(path):
            return {layers.SHOWN: _host_of(text)} if name == "proxy" else {}
        if self.part == layers.POLICIES or name == "adapter":
            return None
        if path[:1] == ("command",) and isinstance(path[-1], int) and path[-1] > 0:
            name = str(self.value["command"][path[-1] - 1]).lstrip("-")  # "--token" gives the next word away
        is_field = name in dict(self.fields_along(path))
        masked = masking.mask_value(masking.mask_url(text), "" if is_field else name)
        return None if masked == text else {layers.SHOWN: masked}

    def moves_secrets(self, before: Any) -> str | None:
        """The first change since `before` after which its secrets would go elsewhere, or be less protected."""
        for path, old, new in layers.changed_settings(before, self.value):
            if path[-1:] == ("security",) and _is_no_weaker(old, new):
                continue
            if self.is_place(path) or not isinstance(before, dict):
                return ".".join(map(str, path))
        return None

    def is_place(self, path: Path) -> bool:
        if not path:
            return False
        is_plug_in = self.adapter is not None and str(self.adapter) not in BUILT_IN
        if is_plug_in and path[0] not in ChannelConfig.model_fields and not self.is_credential(path):
            return True  # any of its own settings may be one
        return any(_PLACE.fullmatch(name) for name, _ in self.fields_along(path))


def _is_no_weaker(old: Any, new: Any) -> bool:
    """Defaults differ between tables, so one that is not set counts as the strongest before, and the weakest after."""
    return _TLS_STRENGTH.get(str(new), -1) >= _TLS_STRENGTH.get(str(old), max(_TLS_STRENGTH.values()))


def _host_of(url: str) -> str:
    """Without the user and the password."""
    try:
        return urlsplit(url if "://" in url else f"//{url}").netloc.rpartition("@")[2]
    except ValueError:
        return ""
