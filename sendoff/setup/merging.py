"""Joins two admins' edits of one table."""

from typing import Any

from approvals.configuration.layers import is_secret_reference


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
