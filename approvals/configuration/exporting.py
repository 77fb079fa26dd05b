"""A revision as a sendoff.toml. Each secret becomes an environment variable."""

import re
from typing import Any

import tomlkit

from approvals.configuration import layers
from approvals.configuration.layers import ENV, POLICIES
from approvals.configuration.models import Revision
from content.intake import Path

_TWO_LISTS = (
    "The first {count} of the rules are from sendoff.toml, and the rest from the browser. There, the first match of",
    "each list applied. In one file, only the first match of all does: check that no rule hides a later one.",
)


def as_toml(revision: Revision) -> str:
    stored = revision.layers
    remarks = [f"Revision {revision.number} of Sendoff's configuration. Secrets are left out: set their variables."]
    if stored.file_rules and stored.get(POLICIES):
        remarks += [line.format(count=stored.file_rules) for line in _TWO_LISTS]
    document = layers.replace_leaves(_without_nulls(layers.document_of(stored.merged())), _exported)
    return "".join(f"# {remark}\n" for remark in remarks) + "\n" + tomlkit.dumps(document)


def _exported(path: Path, leaf: Any) -> Any:
    if not layers.is_reference(leaf):
        return leaf
    name = leaf.get(ENV) or re.sub(r"[^A-Z0-9]+", "_", "_".join(map(str, path)).upper())
    return tomlkit.inline_table().add(ENV, name)


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
