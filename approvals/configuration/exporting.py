"""A revision as a sendoff.toml. Each secret becomes an environment variable."""

import re
from itertools import chain, count
from typing import Any

import tomlkit

from approvals.configuration import layers
from approvals.configuration.layers import ENV, POLICIES
from approvals.configuration.models import Revision
from content.intake import Path

_TWO_LISTS = (
    "[[policies]] are the file's rules, and [[browser_policies]] the browser's. The first match of each list applied.",
    "A file has one list, in which a rule could hide a stricter one, so this is refused as it stands. Enter the",
    "browser's rules there again, or rename them to [[policies]] and put the stricter rules first.",
)


def as_toml(revision: Revision) -> str:
    stored = revision.layers
    remarks = [f"Revision {revision.number} of Sendoff's configuration. Secrets are left out: set their variables."]
    parts = stored.merged()
    if stored.file_rules and stored.get(POLICIES):
        remarks += _TWO_LISTS
        parts |= {POLICIES: stored.file[POLICIES], "browser_policies": stored.get(POLICIES)}
    document = _with_variables(_without_nulls(layers.document_of(parts)))
    return "".join(f"# {remark}\n" for remark in remarks) + "\n" + tomlkit.dumps(document)


def _with_variables(document: layers.Document) -> Any:
    """No two secrets share a variable, as those of "eu-mail" and "eu_mail" would: one would go to the other's host."""
    taken = {leaf[ENV] for _, leaf in layers.leaves(document) if layers.is_variable(leaf)}

    def exported(path: Path, leaf: Any) -> Any:
        if not layers.is_reference(leaf):
            return leaf
        name = leaf.get(ENV)
        if not name:
            stem = re.sub(r"[^A-Z0-9]+", "_", "_".join(map(str, path)).upper())
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            name = next(each for each in names if each not in taken)
            taken.add(name)
        return tomlkit.inline_table().add(ENV, name)

    return layers.replace_leaves(document, exported)


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
