"""Rules and settings in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from adapters import exact
from adapters.fields import count
from approvals.configuration import layers
from approvals.configuration.voiding import Voided
from approvals.policies.field_tests import FieldTest
from approvals.policies.rules import DEFAULT_LIFETIME, PolicyResult, Rule, requirement_of
from approvals.surfaces import all_surfaces
from sendoff.setup.forms.inputs import as_list, exact_duration

DENIED = "denied"

_MATCHES = {
    "channel": "the channel is",
    "agent": "the agent is",
    "any_domain": "some recipient is in",
    "only_domains": "every recipient is in",
    "outside_domains": "some recipient is outside",
}
_VERBS = {"equals": "equals", "starts_with": "starts with", "contains": "contains", "glob": "fits the pattern"}


def conditions(rule: Rule) -> Iterator[str]:
    for key, words in _MATCHES.items():
        values = getattr(rule, key)
        if values:
            joiner = " and " if key == "outside_domains" else " or "
            yield f"{words} {joiner.join(values)}"
    yield from map(_field_test, rule.when or ())
    for limit in rule.counters.values():
        yield limit.describe()


def _field_test(test: FieldTest) -> str:
    parts = []
    for key, value in test:
        if key != "field" and value is not None:
            verb = _VERBS.get(key, f"is {key.replace('_', ' ')}")
            parts.append(f"{verb} {' or '.join(exact.dumps(one).decode() for one in as_list(value))}")
    return f"{test.field} {' and '.join(parts)}"


def demands(rule: Rule) -> Iterator[tuple[str, str]]:
    if rule.deny:
        yield "Then", "it is denied" if rule.deny is True else f"it is denied: {rule.deny}"
        return
    needs = str(requirement_of(rule, ""))
    if rule.exclude_requester:
        needs += ", other than the requester"
    yield "Needs", needs
    yield "Expires", f"after {exact_duration(rule.expires_in or DEFAULT_LIFETIME)}"
    if rule.remind_after:
        yield "Reminder", f"after {exact_duration(rule.remind_after)}"
    if rule.escalate:
        yield "Escalation", f"to {rule.escalate.to} after {exact_duration(rule.escalate.after)}"
    for surface in all_surfaces():
        for key, label in surface.option_labels.items():
            if rule.surface_options.get(key):
                yield label, rule.surface_options[key]


def outcome(result: PolicyResult) -> str:
    """What the rules demand of one operation. It names no requester, so that like ones can be counted together."""
    if result.denial:
        return DENIED
    needs = set()
    for need in result.needs:
        words = str(need).removesuffix(f", other than {need.excluded}")
        if need.excluded:
            words += " other than the requester"
        if need.escalate_to:
            words += f" (or of {need.escalate_to} after {exact_duration(need.escalate_after)})"
        needs.add(words)
    words = " and ".join(sorted(needs))
    if result.lifetime != DEFAULT_LIFETIME:
        words += f" within {exact_duration(result.lifetime)}"
    return words


def settings(table: dict[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    """Each key of a stored table, with its masked value."""
    for key, value in table.items():
        if isinstance(value, dict) and value and not layers.is_reference(value):
            yield from settings(value, f"{above}{key}.")
        else:
            yield above + key, layers.shown(value)


def voided(found: Voided) -> str:
    counted = f"{count(found.approvals, 'approval')} will be voided, on {count(found.operations, 'operation')}."
    if found.is_partial and found.approvals:
        return f"At least {counted} Not all could be checked."
    if found.is_partial:
        return "Approvals may be voided: not all could be checked."
    return counted if found.approvals else "No approval will be voided."


@dataclass(frozen=True)
class Card:
    """One rule, for setup/rule.html."""

    name: str
    rule: Rule

    @property
    def conditions(self) -> list[str]:
        return list(conditions(self.rule))

    @property
    def demands(self) -> list[tuple[str, str]]:
        return list(demands(self.rule))
