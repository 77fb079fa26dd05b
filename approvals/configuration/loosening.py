"""Whether a change in the browser could let more out. It could, unless it is known here to be harmless or tighter."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from approvals.config import ApprovalsConfig
from approvals.configuration import layers
from approvals.configuration.fields import Table
from approvals.configuration.layers import POLICIES, Layers
from approvals.policies import changes
from content.intake import Path

Test = Callable[[Any, Any], bool]  # takes a setting's old and new value, each None if it is not set


def _any_value(old: Any, new: Any) -> bool:
    return True


def _removed(old: Any, new: Any) -> bool:
    return new is None


def _no_less(old: Any, new: Any) -> bool:
    return float(new or 0) >= float(old or 0)


def _no_more(old: Any, new: Any) -> bool:
    return None not in (old, new) and float(new) <= float(old)


def _fewer(old: Any, new: Any) -> bool:
    """For a list that is empty by default."""
    return not new or (isinstance(old, list) and isinstance(new, list) and all(item in old for item in new))


def _fewer_than_stated(old: Any, new: Any) -> bool:
    """For a list that has items by default."""
    return new is not None and _fewer(old, new)


def _narrower(old: Any, new: Any) -> bool:
    """For a list that allows everything by default."""
    return bool(new) and (old is None or _fewer(old, new))


_LIMITS: dict[str, Test] = {"retry": _any_value, "breaker": _any_value, "fallback": _removed}
# By the kind of part, and then by the first step of a setting's path.
_SAFE: dict[str, dict[str, Test]] = {
    "channels": _LIMITS
    | {"concurrency": _any_value, "owner": _any_value, "undo": _no_less, "cost": _no_less, "late_after": _no_more}
    | {"reads": _fewer, "senders": _fewer, "no_effect": _fewer, "not_applied": _fewer_than_stated}
    | {"tools": _narrower, "methods": _narrower, "paths": _narrower},
    "models": _LIMITS | dict.fromkeys(("max_tokens", "temperature", "enforce_schema"), _any_value),
    "notices": dict.fromkeys(("gather", "spacing", "remind_after", "remind_owner_after"), _any_value),
    "judge": dict.fromkeys(("concurrency", "daily_calls", "daily_cost"), _any_value),
}
_SAFE_TO_REMOVE = ("channels", "models", "slack", "notices")
_SAFE_TO_DROP = ("idempotency", "lookup")  # of a channel: without them, nothing is repeated
_FORGES_CLICKS = (("signing_secret",), ("app_token",))  # of Slack

_MEANINGS = {
    "reads": "lets more tools run without approval",
    **dict.fromkeys(("idempotency", "lookup", "not_applied", "no_effect"), "changes what counts as safe to repeat"),
    "fallback": "adds a destination",
}


def reasons(before: Layers, after: Layers, old: ApprovalsConfig, new: ApprovalsConfig) -> list[str]:
    """A sentence for each way in which the browser's layer could now let more out. `old` and `new` are their models."""
    was, now = layers.parts_of(before.browser), layers.parts_of(after.browser)
    found: list[str] = []
    for part in was | now:
        if layers.spelled(was.get(part)) == layers.spelled(now.get(part)):
            continue
        if part == POLICIES:
            found += _of_rules(old, new)
        elif part in new.unusable:  # it lacks a secret, so its other settings have not been validated
            found.append(f"{part} changes, and cannot be checked while a secret is missing.")
        else:
            found += _of_part(part, was.get(part), now.get(part), _keeps_destination(part, old, new))
    return list(dict.fromkeys(found))


def _of_rules(old: ApprovalsConfig, new: ApprovalsConfig) -> Sequence[str]:
    if POLICIES in old.unusable:
        return ["The rules cannot be compared."]
    rule = changes.first_loosened(old.browser_rules, new.browser_rules)
    if rule is None:
        return []
    name = next(name for name, each in (*new.named_rules, *old.named_rules) if each is rule)
    return [f"The rules may ask for less than before, starting with “{name}”."]


def _keeps_destination(part: str, old: ApprovalsConfig, new: ApprovalsConfig) -> bool:
    before, after = (each.routes.get(part.removeprefix("channels.")) for each in (old, new))
    return bool(part.startswith("channels.") and before and after and before.destination == after.destination)


def _of_part(part: str, before: Any, after: Any, keeps_destination: bool) -> Iterator[str]:
    kind, *name = layers.path_of(part)
    if after is None:
        if kind not in _SAFE_TO_REMOVE:
            yield f"It removes {part}."
    elif before is None:
        yield f"It adds the {kind.removesuffix('s')} {name[0]}." if name else f"It sets up {part}."
    else:
        table = Table(part, after)
        for path, old, new in layers.changed_settings(before, after):
            is_token = path == ("username",) and keeps_destination and layers.is_secret_reference(new)
            if not is_token and not _is_safe(table, before, path, old, new):
                yield _sentence(table, path)


def _is_safe(table: Table, before: Any, path: Path, old: Any, new: Any) -> bool:
    if not path:
        return False
    kind, key = layers.path_of(table.part)[0], str(path[0])
    if table.is_credential(path) and not table.is_place(path):  # a rotation must not wait, as after a leak
        return None not in (old, new) and not (kind == "slack" and path in _FORGES_CLICKS)
    if kind == "channels" and key in _SAFE_TO_DROP and key not in table.value:
        field = dict(table.fields_along(path)).get(key)
        return field is not None and field.default is None
    if kind == "channels" and key == "rate":
        return _is_slower(before.get(key), table.value.get(key))
    test = _SAFE.get(kind, {}).get(key)
    return test is not None and test(old, new)


def _is_slower(old: Any, new: Any) -> bool:
    if not old or not new:
        return bool(new)
    return _no_more(old["count"], new["count"]) and _no_less(old["per"], new["per"])


def _sentence(table: Table, path: Path) -> str:
    name = ".".join(map(str, (table.part, *path)))
    if path and path[0] in _MEANINGS:
        return f"{name} {_MEANINGS[str(path[0])]}."
    if table.is_place(path):
        return f"{name} changes where things go, or how they get there."
    return f"{name} changes, which may let more out."
