"""Compares what two sets of rules demand, so that a change voids no more approvals than it must."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.utils import timezone
from msgspec.structs import replace

from approvals.policies import quorum
from approvals.policies.rules import DEFAULT_LIFETIME, PolicyResult, Requirement, Rule, policy_of, requirement_of
from ledger.models import Operation
from ledger.states import State

_MATCHING = {"channel", "agent", "any_domain", "only_domains", "outside_domains", "when", "total", "count"}
_DEMANDS = {"deny", "reviewers", "owner_decides", "quorum", "exclude_requester", "expires_in", "escalate"}
_HARMLESS = {"name", "remind_after"}


def implies(need: Requirement, other: Requirement) -> bool:
    """Whoever meets `need` has met `other` too."""
    escalates_too = need.escalate_to == other.escalate_to and need.escalate_after >= other.escalate_after
    if other.group and need.escalate_to and not escalates_too:
        return False
    if need.quorum < other.quorum or other.group not in (None, need.group) or other.excluded not in ("", need.excluded):
        return False
    compared = {name: getattr(other, name) for name in ("group", "quorum", "excluded", "escalate_to", "escalate_after")}
    return replace(need, **compared) == other  # in all else they are the same


def still_holds(operation: Operation, new: PolicyResult) -> bool:
    """Whether its version may stay, now that the rules give `new`.

    A version that has approvals keeps them, and the terms that they were given under, unless those may be too little.
    So looser rules neither void an approval nor complete one. A version without any simply gets the new terms.
    """
    version = operation.current
    old = policy_of(version)
    if old.demands_the_same_as(new):
        return True
    if new.denial or old.denial or not operation.approvals:
        return False
    if new.lifetime < old.lifetime and version.created_at + timedelta(seconds=new.lifetime) <= timezone.now():
        return False
    if all(any(implies(need, other) for need in old.needs) for other in new.needs):
        return True
    if operation.state == State.PENDING:
        return False
    return not quorum.missing(new, version, quorum.votes([operation])[operation.id])


def first_loosened(old: Sequence[Rule], new: Sequence[Rule]) -> Rule | None:
    """None if `new` is sure to demand of every operation at least what `old` did. In each, the first match applies.

    Otherwise a rule of `new` that may ask for less, or one of `old` that no longer holds.
    """
    left = list(old)
    for rule in new:
        if left and _keys(rule, _MATCHING) == _keys(left[0], _MATCHING) and _demands_no_less(rule, left[0]):
            left.pop(0)
            continue
        # It takes operations from the rules that follow, or from the default.
        if not all(_demands_no_less(rule, later) or _are_apart(rule, later) for later in [*left, Rule()]):
            return rule
        while left and _matches_all_of(rule, left[0]):
            left.pop(0)
    return left[0] if left else None


def _keys(rule: Rule, names: set[str]) -> dict[str, Any]:
    return rule.model_dump(include=names, exclude_defaults=True)


def _matches_all_of(rule: Rule, other: Rule) -> bool:
    if rule.counters:
        return False  # a running total that counts other operations may come out lower
    ours, theirs = _keys(rule, _MATCHING), _keys(other, _MATCHING)
    return all(key in theirs and _is_as_wide(key, value, theirs[key]) for key, value in ours.items())


def _is_as_wide(key: str, ours: Any, theirs: Any) -> bool:
    if key in ("channel", "agent", "any_domain", "only_domains"):
        return set(ours) >= set(theirs)
    if key == "outside_domains":
        return set(ours) <= set(theirs)
    return all(any(_has_no_higher_limit(test, other) for other in theirs) for test in ours)


def _has_no_higher_limit(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    lowered = {name: theirs[name] for name in ("over", "at_least") if name in ours.keys() & theirs.keys()}
    return ours | lowered == theirs and all(ours[name] <= limit for name, limit in lowered.items())


def _demands_no_less(rule: Rule, other: Rule) -> bool:
    if rule.deny or other.deny:
        return bool(rule.deny)
    # A key that is not known here, such as where a card goes, has to stay as it is.
    unknown = type(rule).model_fields.keys() - _MATCHING - _DEMANDS - _HARMLESS
    if _keys(rule, unknown) != _keys(other, unknown):
        return False
    lasts_no_longer = (rule.expires_in or DEFAULT_LIFETIME) <= (other.expires_in or DEFAULT_LIFETIME)
    return lasts_no_longer and implies(*(requirement_of(each, "requester", "agent") for each in (rule, other)))


def _are_apart(rule: Rule, other: Rule) -> bool:
    """No operation matches both."""
    pairs = ((rule.channel, other.channel), (rule.agent, other.agent))
    return any(ours and theirs and set(ours).isdisjoint(theirs) for ours, theirs in pairs)
