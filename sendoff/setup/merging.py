"""Joins two admins' edits of one table."""

from typing import Any

from approvals.configuration.fields import Table
from approvals.configuration.layers import POLICIES, TYPED, Layers, Parts, is_secret_reference, replace_leaves
from approvals.configuration.planning import Edits
from content.intake import Path


def merge(base: Any, mine: Any, theirs: Any, path: str = "") -> tuple[Any, list[str]]:
    """The table with both edits, and the paths at which mine replace theirs. None is a key that is left out."""
    if mine in (base, theirs):
        return theirs, []
    if theirs == base:
        return mine, []
    if not all(isinstance(table, dict) and not is_secret_reference(table) for table in (base or {}, mine, theirs)):
        return mine, [path]
    merged = {}
    replaced = []
    for key in {**theirs, **mine}:
        value, paths = merge((base or {}).get(key), mine.get(key), theirs.get(key), f"{path}.{key}".lstrip("."))
        replaced += paths
        if value is not None:
            merged[key] = value
    return merged, replaced


def merge_rules(base: list[Any], mine: list[Any], theirs: list[Any]) -> tuple[list[Any], list[str]]:
    """Like `merge`, for lists of rules that each have a name of their own. A rule that I moved keeps my order."""
    was, own, other = ({rule["name"]: rule for rule in rules} for rules in (base, mine, theirs))
    merged, replaced = merge(was, own, other)
    leading, trailing = list(other), list(own)
    if [name for name in own if name in was] != [name for name in was if name in own]:
        leading, trailing = trailing, leading
    for index, name in enumerate(trailing):
        if name not in leading:
            followers = [leading.index(later) for later in trailing[index:] if later in leading]
            leading.insert(min(followers, default=len(leading)), name)
    return [merged[name] for name in leading if name in merged], replaced


def _are_named(*lists: list[Any]) -> bool:
    return all(len({rule.get("name") for rule in rules} - {None}) == len(rules) for rules in lists)


def merge_edits(edits: Edits, base: Layers, now: Layers) -> tuple[Parts, list[str]]:
    """Like `merge`, for each part of a proposal. Its new secrets come along, unless they would now go elsewhere."""

    def typed_again(path: Path, leaf: Any) -> Any:
        return edits.typed.get(leaf.get(TYPED), leaf) if is_secret_reference(leaf) else leaf

    parts: Parts = {}
    replaced = []
    for part, mine in edits.parts.items():
        if part == POLICIES and _are_named(base.get(part), mine or [], now.get(part)):
            parts[part], paths = merge_rules(base.get(part), mine or [], now.get(part))
        else:
            parts[part], paths = merge(base.get(part), mine, now.get(part), part)
        if not Table(part, parts[part]).moves_secrets(mine):
            parts[part] = replace_leaves(parts[part], typed_again)
        replaced += paths
    return parts, replaced
