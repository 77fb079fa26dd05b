"""A configuration as it is stored: two documents shaped like sendoff.toml, with references in place of secrets.

A *part* is what one layer owns as a whole: "channels.NAME", "models.NAME", or another top-level key. Both layers may
have "policies".
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from content.intake import Path

Document = dict[str, Any]
Parts = dict[str, Any]

CONFIG_FILE = "sendoff.toml"
POLICIES = "policies"
NAMED_TABLES = ("channels", "models")

# A reference is a table with one of these keys.
ENV = "env"  # the name of an environment variable
IN_FILE = "$file"  # the fingerprint of a secret in sendoff.toml
TYPED = "$typed"  # the id of a `TypedSecret`, or "" if it has yet to be typed
# It may also have these.
SHOWN = "$shown"  # as much of the value as is no secret, such as a proxy's host
CHECK = "$check"  # the fingerprint of a variable that is no credential, and so must be the same in every process


@dataclass(frozen=True)
class Layers:
    file: Document
    browser: Document

    def origin(self, part: str) -> str | None:
        if part in parts_of(self.file):
            return "file"
        return "browser" if part in parts_of(self.browser) else None

    def get(self, part: str) -> Any:
        """For "policies", the browser's. None if there is no such part."""
        if part == POLICIES:
            return self.browser.get(POLICIES, [])
        return self.merged().get(part)

    def merged(self) -> Parts:
        """The file's come first, and nothing in the browser's takes their place."""
        found = parts_of(self.file)
        for part, value in parts_of(self.browser).items():
            if part == POLICIES and isinstance(found.get(part), list):
                found[part] = [*found[part], *value]
            else:
                found.setdefault(part, value)
        return found

    @property
    def file_rules(self) -> int:
        rules = self.file.get(POLICIES)
        return len(rules) if isinstance(rules, list) else 0

    def text(self) -> str:
        return json.dumps({"file": self.file, "browser": self.browser}, default=str)


def parts_of(document: Document) -> Parts:
    found: Parts = {}
    for key, value in document.items():
        if key in NAMED_TABLES and isinstance(value, dict):
            found |= {f"{key}.{name}": table for name, table in value.items()}
        else:
            found[key] = value
    return found


def document_of(parts: Mapping[str, Any]) -> Document:
    """A part that is None is left out."""
    document: Document = {}
    for part, value in parts.items():
        if value is None:
            continue
        key, *name = path_of(part)
        if name:
            document.setdefault(key, {})[name[0]] = value
        else:
            document[key] = value
    return document


def path_of(part: str) -> tuple[str, ...]:
    key, dot, name = part.partition(".")
    return (key, name) if dot and key in NAMED_TABLES else (part,)


def is_variable(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() <= {ENV, CHECK} and isinstance(value.get(ENV), str)


def is_secret_reference(value: Any) -> bool:
    return isinstance(value, dict) and (IN_FILE in value or TYPED in value)


def is_reference(value: Any) -> bool:
    return is_variable(value) or is_secret_reference(value)


def leaves(value: Any, at: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each scalar and reference, with its path."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*at, index))
    elif isinstance(value, dict) and not is_reference(value):
        for key, item in value.items():
            yield from leaves(item, (*at, key))
    else:
        yield at, value


def replace_leaves(value: Any, replace: Callable[[Path, Any], Any], at: Path = ()) -> Any:
    if isinstance(value, list):
        return [replace_leaves(item, replace, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, dict) and not is_reference(value):
        return {key: replace_leaves(item, replace, (*at, key)) for key, item in value.items()}
    return replace(at, value)


def changed_settings(before: Any, after: Any, at: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each key that differs, at any depth, with both values. One that is not set is None, and a list is one value."""
    tables = [value for value in (before, after) if value is not None]
    if any(tables) and all(isinstance(table, dict) and not is_reference(table) for table in tables):
        old, new = before or {}, after or {}
        for key in old | new:
            yield from changed_settings(old.get(key), new.get(key), (*at, key))
    elif spelled(before) != spelled(after):
        yield at, before, after


def spelled(value: Any) -> str:
    """For comparing, since Python takes true for 1."""
    return json.dumps(value, sort_keys=True, default=str)


def shown(value: Any) -> str:
    """A stored value on one line, much as TOML spells it."""
    if is_variable(value):
        return f'{{ env = "{value[ENV]}" }}'
    if is_secret_reference(value):
        if value.get(TYPED) == "":
            return "(a secret that has to be typed again)"
        return shown(value[SHOWN]) if SHOWN in value else "(a secret)"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {shown(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(shown, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
