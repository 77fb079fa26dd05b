"""What changed between two configurations, fit to show and to keep: stored layers hold no secret."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from approvals.configuration import layers
from approvals.configuration.fields import Table
from approvals.configuration.layers import POLICIES, Layers
from content import intake, masking


@dataclass(frozen=True)
class Difference:
    path: str
    before: str  # "" if it was not set
    after: str

    def __str__(self) -> str:
        if not self.before:
            return f"+ {self.path} = {self.after}"
        if not self.after:
            return f"- {self.path} = {self.before}"
        return f"~ {self.path}: {self.before} -> {self.after}"


def between(before: Layers, after: Layers) -> list[Difference]:
    old, new = before.merged(), after.merged()
    found = []
    for part in old | new:
        if part == POLICIES:
            continue
        if part in old and part in new and before.origin(part) != after.origin(part):
            found.append(Difference(part, f"set in the {before.origin(part)}", f"set in the {after.origin(part)}"))
        for path, was, now in layers.changed_settings(old.get(part), new.get(part), layers.path_of(part)):
            found.append(_difference(intake.fault(path, "").path, was, now))
    firsts = [next((part for part in parts if part.startswith("models.")), None) for parts in (old, new)]
    if all(firsts) and firsts[0] != firsts[1]:
        found.append(_difference("the first model", *firsts))
    found += _of_rules("the file's rule", before.file.get(POLICIES, []), after.file.get(POLICIES, []))
    found += _of_rules("the browser's rule", before.get(POLICIES), after.get(POLICIES))
    return found


def _shown(value: Any) -> str:
    return "" if value is None else masking.mask(layers.shown(value))


def _difference(path: str, before: Any, after: Any) -> Difference:
    old, new = _shown(before), _shown(after)
    return Difference(path, old, "(a new value)" if old == new else new)


def _of_rules(label: str, before: list[Any], after: list[Any]) -> Iterator[Difference]:
    old, new = ([layers.spelled(rule) for rule in rules] for rules in (before, after))
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        removed, added = range(old_start, old_end), range(new_start, new_end)
        if kind == "equal":
            continue
        if len(removed) == len(added):
            for was, now in zip(removed, added, strict=True):
                for path, old_value, new_value in layers.changed_settings(before[was], after[now]):
                    yield _difference(f"{label} {now + 1}, {intake.fault(path, '').path}", old_value, new_value)
        else:
            yield from (_difference(f"{label} {was + 1}", before[was], None) for was in removed)
            yield from (_difference(f"{label} {now + 1}", None, after[now]) for now in added)


def rotated(before: Layers, after: Layers) -> list[str]:
    """The parts that both have, and that got a credential which they lacked."""
    old = before.merged()
    return [
        part
        for part, value in after.merged().items()
        if part in old and value != old[part] and _has_new_credential(Table(part, old[part]), Table(part, value))
    ]


def _has_new_credential(old: Table, new: Table) -> bool:
    known = old.credentials()
    return any(credential not in known for credential in new.credentials())
