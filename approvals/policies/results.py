"""The terms of review that the rules set for one version. They are stored with it."""

from functools import lru_cache
from typing import Any

import msgspec

from adapters.base import Payload
from approvals.config import config
from approvals.past_settings import plain_settings
from approvals.policies.rules import Rule
from ledger.config import Channel
from ledger.models import Version

DEFAULT_LIFETIME = 7 * 86400.0


class Requirement(msgspec.Struct, frozen=True, omit_defaults=True):
    """So many distinct people out of a group."""

    group: str | None = None  # None: any reviewer
    quorum: int = 1
    excluded: str = ""  # the requester's address
    escalate_to: str | None = None  # this group may decide too, once `escalate_after` seconds have passed
    escalate_after: float = 0

    def __str__(self) -> str:
        who = f"{self.quorum} of {self.group}" if self.group else f"any {self.quorum} reviewer{'s' * (self.quorum > 1)}"
        return who + (f", other than {self.excluded}" if self.excluded else "")


class PolicyResult(msgspec.Struct, frozen=True, omit_defaults=True):
    rules_digest: str
    rules: tuple[str, ...] = ()  # the names of those that applied
    needs: tuple[Requirement, ...] = (Requirement(),)  # all must be met
    denial: str = ""
    unreadable: tuple[str, ...] = ()  # fields that a rule tests, but that are missing or of another type
    lifetime: float = DEFAULT_LIFETIME
    remind_after: float | None = None
    surface_options: dict[str, Any] = {}  # see `Rule.surface_options`; stored as keys beside the others
    settings: dict[str, Any] | None = None  # of the channel, for `past_settings`

    @property
    def quorum(self) -> int:
        return max(need.quorum for need in self.needs)

    @property
    def audience(self) -> str:
        if any(need.group is None for need in self.needs):
            return ""
        return ",".join(sorted({group for need in self.needs for group in (need.group, need.escalate_to) if group}))

    def demands_the_same_as(self, other: "PolicyResult") -> bool:
        return (set(self.needs), bool(self.denial), self.lifetime) == (
            set(other.needs),
            bool(other.denial),
            other.lifetime,
        )

    def freeze(self) -> str:
        stored = msgspec.to_builtins(self)
        stored.update(stored.pop("surface_options", {}))
        return msgspec.json.encode(stored).decode()


@lru_cache(maxsize=1024)
def thaw(text: str) -> PolicyResult:
    stored = msgspec.json.decode(text)
    options = {key: value for key, value in stored.items() if key not in PolicyResult.__struct_fields__}
    return msgspec.convert(stored | {"surface_options": options}, PolicyResult)


def policy_of(version: Version) -> PolicyResult:
    return thaw(version.terms)


def evaluate(channel: Channel, agent: str, requested_by: str, payload: Payload) -> PolicyResult:
    """The first rule that matches applies. So does each earlier one that cannot tell, so nothing slips past it."""
    applied: list[tuple[str, Rule]] = []
    unreadable: list[str] = []
    fields: dict[str, Any] | None = None
    for name, rule in config().named_rules:
        if not rule.concerns(channel.name, agent):
            continue
        if not rule.matches_domains([r.domain for r in channel.adapter.recipients(payload) if r.domain]):
            continue
        fields = fields or (payload.model_dump() if rule.when else {})
        if (unsure := rule.unreadable_fields(fields)) is None:
            continue
        applied.append((name, rule))
        unreadable += unsure
        if not unsure:
            break
    return _combine(applied, tuple(dict.fromkeys(unreadable)), requested_by, plain_settings(channel.adapter))


def _combine(
    applied: list[tuple[str, Rule]], unreadable: tuple[str, ...], requested_by: str, settings: dict[str, Any]
) -> PolicyResult:
    if not applied:
        return PolicyResult(config().rules_digest, settings=settings)
    rules = [rule for _, rule in applied]
    denial = next((_denial(name, rule, unreadable) for name, rule in applied if rule.deny), "")
    # The first rule that sets an option decides it.
    options = {key: value for rule in reversed(rules) for key, value in rule.surface_options.items() if value}
    return PolicyResult(
        rules_digest=config().rules_digest,
        rules=tuple(name for name, _ in applied),
        needs=tuple(dict.fromkeys(requirement_of(rule, requested_by) for rule in rules)),
        denial=denial,
        unreadable=unreadable,
        lifetime=min(rule.expires_in or DEFAULT_LIFETIME for rule in rules),
        remind_after=min((rule.remind_after for rule in rules if rule.remind_after), default=None),
        surface_options=options,
        settings=settings,
    )


def requirement_of(rule: Rule, requested_by: str) -> Requirement:
    return Requirement(
        group=rule.reviewers,
        quorum=rule.quorum,
        excluded=requested_by if rule.exclude_requester else "",
        escalate_to=rule.escalate.to if rule.escalate else None,
        escalate_after=rule.escalate.after if rule.escalate else 0,
    )


def _denial(name: str, rule: Rule, unreadable: tuple[str, ...]) -> str:
    reason = f"Denied by {name}" + (f": {rule.deny.rstrip('.')}." if isinstance(rule.deny, str) else ".")
    unsure = [test.field for test in rule.when or () if test.field in unreadable]
    return reason + (f" It tests {', '.join(unsure)}, which is missing or not of the expected type." if unsure else "")
