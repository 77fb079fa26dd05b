"""A `[[policies]]` table, whether it matches a payload, and what it then demands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import idna
import msgspec
from pydantic import AfterValidator, Field, PrivateAttr, StrictBool, model_validator

from adapters import exact
from adapters.base import Payload, Seconds, Section
from approvals.past_settings import plain_settings
from approvals.policies.field_tests import FieldTest, OneOrMore, all_of
from approvals.policies.limits import Bucket, Count, Limit, Shares, Sums, Total
from content.intake import Whole
from ledger.config import OWNER_OF, Channel, GroupName, LedgerConfig

if TYPE_CHECKING:  # the settings import this module, before any model can be
    from ledger.models import Version

_CONDITIONS = {"channel", "agent", "any_domain", "only_domains", "outside_domains", "when"}
DEFAULT_LIFETIME = 7 * 86400.0


def ascii_domain(domain: str) -> str:
    return domain.lower() if domain.isascii() else idna.encode(domain, uts46=True).decode()


def _configured_domain(text: str) -> str:
    return idna.encode(text.strip().lstrip("@*.").rstrip("."), uts46=True).decode()


Domain = Annotated[str, AfterValidator(_configured_domain)]


def is_within(domain: str, domains: Sequence[str]) -> bool:
    domain = ascii_domain(domain)
    return any(domain == known or domain.endswith(f".{known}") for known in domains)


class Escalation(Section):
    after: Seconds = Field(description="How long to wait for the usual reviewers.")
    to: GroupName = Field(description="The group that is then told, and may decide too.")


class Rule(Section):
    name: str = Field("", description="Shown to reviewers.")
    # What it matches. Every key that is given must hold.
    channel: OneOrMore[str] | None = Field(None, description="The channel is one of these.")
    agent: OneOrMore[str] | None = Field(None, description="The agent is one of these.")
    any_domain: OneOrMore[Domain] | None = Field(None, description="Some mail recipient is in one of these domains.")
    only_domains: OneOrMore[Domain] | None = Field(None, description="All mail recipients are in these domains.")
    outside_domains: OneOrMore[Domain] | None = Field(
        None, description="Some mail recipient is in none of these domains."
    )
    when: OneOrMore[FieldTest] | None = Field(None, description="Tests of the payload's fields, which must all hold.")
    total: Total | None = Field(None, description="An amount, added up over recent operations, passes a limit.")
    count: Count | None = Field(None, description="The number of recent operations passes a limit.")
    # What it demands.
    deny: StrictBool | Annotated[str, Field(min_length=1)] = Field(
        False, description="Reject it at once. Text gives the reason."
    )
    reviewers: GroupName | None = Field(None, description="The group that decides. Without one, any reviewer does.")
    owner_decides: bool = Field(False, description="The owner of the agent decides, instead of a group.")
    quorum: Whole = Field(1, ge=1, le=100, description="How many different people must approve.")
    exclude_requester: bool = Field(False, description="The person who asked the agent for it may not approve.")
    expires_in: Seconds | None = Field(None, description="How long after its submission it expires.")
    remind_after: Seconds | None = Field(None, description="How long until reviewers are reminded.")
    escalate: Escalation | None = Field(None, description="A second group, which may decide if the first does not.")

    @model_validator(mode="after")
    def _the_owner_is_one_person(self) -> Self:
        if self.owner_decides and (self.reviewers or self.quorum > 1):
            raise ValueError("with owner_decides one person decides, so leave out reviewers and quorum")
        return self

    @cached_property
    def counters(self) -> dict[str, Limit]:
        """Its `total` and `count`, each under a name for what it adds up. Other demands or limits keep the name."""
        conditions = self.model_dump_json(include=_CONDITIONS, exclude_defaults=True)
        limits = [limit for limit in (self.total, self.count) if limit]
        return {exact.sha256(conditions, limit.model_dump_json(exclude={"over"}))[:16]: limit for limit in limits}

    @cached_property
    def surface_options(self) -> dict[str, Any]:
        """The keys that were set for a surface, such as where its card goes. They are fields of a subclass."""
        return self.model_dump(exclude=set(Rule.model_fields), exclude_defaults=True)

    def concerns(self, channel: str, agent: str) -> bool:
        return (self.channel is None or channel in self.channel) and (self.agent is None or agent in self.agent)

    def matches_domains(self, domains: Sequence[str]) -> bool:
        return (
            (self.any_domain is None or any(is_within(d, self.any_domain) for d in domains))
            and (self.only_domains is None or (bool(domains) and all(is_within(d, self.only_domains) for d in domains)))
            and (self.outside_domains is None or any(not is_within(d, self.outside_domains) for d in domains))
        )

    def unreadable_fields(self, fields: dict[str, Any]) -> list[str] | None:
        """None if a field test fails. Otherwise the fields that could not be tested."""
        answers = [(test.field, test.holds(fields)) for test in self.when or ()]
        if all_of([held for _, held in answers]) is False:
            return None
        return [name for name, held in answers if held is None]

    def shares(self, fields: dict[str, Any]) -> Shares:
        """What a payload that meets its other tests adds to its totals."""
        shares: Shares = {}
        for counter, limit in self.counters.items():
            keys, _ = limit.keys_of(fields)
            shares |= dict.fromkeys((Bucket(counter, key) for key in keys), limit.amount(fields))
        return shares


class Counted(NamedTuple):
    rule: Rule
    limit: Limit


@dataclass(frozen=True)
class _Match:
    name: str
    rule: Rule
    unreadable: list[str]  # fields that could not be tested
    limits: dict[str, str]  # see `PolicyResult.limits`


class Requirement(msgspec.Struct, frozen=True, omit_defaults=True):
    """So many distinct people out of a group."""

    group: str | None = None  # None: any reviewer
    quorum: int = 1
    excluded: str = ""  # the requester's address
    escalate_to: str | None = None  # this group may decide too, once `escalate_after` seconds have passed
    escalate_after: float = 0

    @property
    def owner_of(self) -> str | None:
        """The agent whose owner it asks for."""
        if self.group and self.group.startswith(OWNER_OF):
            return self.group.removeprefix(OWNER_OF)
        return None

    def __str__(self) -> str:
        who = f"{self.quorum} of {self.group}" if self.group else f"any {self.quorum} reviewer{'s' * (self.quorum > 1)}"
        if self.owner_of:
            who = f"the owner of {self.owner_of}"
        return who + (f", other than {self.excluded}" if self.excluded else "")


class PolicyResult(msgspec.Struct, frozen=True, omit_defaults=True):
    rules_digest: str
    rules: tuple[str, ...] = ()  # the names of those that applied
    needs: tuple[Requirement, ...] = (Requirement(),)  # all must be met
    denial: str = ""
    unreadable: tuple[str, ...] = ()  # fields that a rule tests, but that are missing or of another type
    limits: dict[str, str] = {}  # by counter, why a running total made its rule apply; no figures, which are content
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


def policy_of(version: "Version") -> PolicyResult:
    return thaw(version.terms)


def requirement_of(rule: Rule, requested_by: str, agent: str = "the agent") -> Requirement:
    return Requirement(
        group=OWNER_OF + agent if rule.owner_decides else rule.reviewers,
        quorum=rule.quorum,
        excluded=requested_by if rule.exclude_requester else "",
        escalate_to=rule.escalate.to if rule.escalate else None,
        escalate_after=rule.escalate.after if rule.escalate else 0,
    )


def _denial(match: _Match) -> str:
    deny = match.rule.deny
    sentences = [f"Denied by {match.name}" + (f": {deny.rstrip('.')}." if isinstance(deny, str) else ".")]
    if match.unreadable:
        sentences.append(f"It tests {', '.join(match.unreadable)}, which is missing or not of the expected type.")
    return " ".join([*sentences, *match.limits.values()])


def _why(limit: Limit, passed: bool | None) -> str:
    if passed:
        return f"With this one, {limit.describe()}."
    return f"With this one, {limit.describe(sure=False)}: a field of this or an earlier one could not be read."


def _candidates(
    rules: Sequence[tuple[str, Rule]], channel: Channel, agent: str, payload: Payload
) -> Iterator[tuple[_Match, dict[str, Any]]]:
    """The rules that match or cannot tell, running totals aside. With the payload's fields, if one needs them."""
    fields: dict[str, Any] = {}
    for name, rule in rules:
        if not rule.concerns(channel.name, agent):
            continue
        if not rule.matches_domains([r.domain for r in channel.adapter.recipients(payload) if r.domain]):
            continue
        if not fields and (rule.when or rule.counters):
            fields = payload.model_dump()
        unreadable = rule.unreadable_fields(fields)
        if unreadable is not None:
            yield _Match(name, rule, unreadable, {}), fields


def _applying(
    rules: Sequence[tuple[str, Rule]], channel: Channel, agent: str, payload: Payload, others: Sums
) -> Iterator[_Match]:
    for match, fields in _candidates(rules, channel, agent, payload):
        counters = match.rule.counters
        answers = {counter: limit.holds(counter, fields, others) for counter, limit in counters.items()}
        if False in answers.values():
            continue
        match.limits.update({counter: _why(counters[counter], held) for counter, held in answers.items()})
        yield match
        if not match.unreadable and None not in answers.values():
            return


class PoliciesConfig(LedgerConfig):
    policies: Sequence[Rule] = []  # the file's, and then the browser's

    _file_rules: int | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _policies_name_real_channels(self) -> Self:
        # A misspelt channel would silently leave the real one under a laxer rule.
        for index, rule in enumerate(self.policies):
            unknown = set(rule.channel or ()) - self.channels.keys()
            if unknown:
                raise ValueError(f"policies[{index}].channel: there is no channel {min(unknown)!r}")
        return self

    @cached_property
    def file_rules(self) -> int:
        """How many of the rules are from sendoff.toml."""
        return len(self.policies) if self._file_rules is None else min(self._file_rules, len(self.policies))

    @property
    def browser_rules(self) -> Sequence[Rule]:
        return self.policies[self.file_rules :]

    @cached_property
    def named_rules(self) -> list[tuple[str, Rule]]:
        return [(rule.name or f"policy {number}", rule) for number, rule in enumerate(self.policies, 1)]

    @cached_property
    def rules_digest(self) -> str:
        spelled = [rule.model_dump_json(exclude_defaults=True) for rule in self.policies]
        if self.browser_rules:
            spelled.insert(self.file_rules, "browser")
        return exact.sha256(*spelled)[:16]

    @cached_property
    def rule_lists(self) -> list[list[tuple[str, Rule]]]:
        both = (self.named_rules[: self.file_rules], self.named_rules[self.file_rules :])
        return [rules for rules in both if rules]

    @cached_property
    def counting_rules(self) -> list[tuple[str, Rule]]:
        return [(name, rule) for name, rule in self.named_rules if rule.counters]

    @cached_property
    def counters(self) -> dict[str, Counted]:
        return {name: Counted(rule, limit) for rule in self.policies for name, limit in rule.counters.items()}

    def shares_of(self, channel: Channel, agent: str, payload: Payload) -> Shares:
        """What it adds to running totals: to that of each rule whose other tests it meets, even after a match."""
        shares: Shares = {}
        for match, fields in _candidates(self.counting_rules, channel, agent, payload):
            shares |= match.rule.shares(fields)
        return shares

    def policy_for(
        self, channel: Channel, agent: str, requested_by: str, payload: Payload, others: Sums | None = None
    ) -> PolicyResult:
        """The first rule that matches applies. So does each earlier one that cannot tell, so nothing slips past it.

        That goes for the file's rules and for the browser's, each on their own, so neither can set the other aside.
        `others` has what other operations have added to the buckets of `shares_of`.
        """
        applied: list[_Match] = []
        for rules in self.rule_lists:
            applied += _applying(rules, channel, agent, payload, others or {})
        return self._combine(applied, agent, requested_by, plain_settings(channel.adapter))

    def _combine(self, applied: list[_Match], agent: str, requested_by: str, settings: dict[str, Any]) -> PolicyResult:
        if not applied:
            return PolicyResult(self.rules_digest, settings=settings)
        rules = [match.rule for match in applied]
        # The first rule that sets an option decides it.
        options = {key: value for rule in reversed(rules) for key, value in rule.surface_options.items() if value}
        return PolicyResult(
            rules_digest=self.rules_digest,
            rules=tuple(match.name for match in applied),
            needs=tuple(dict.fromkeys(requirement_of(rule, requested_by, agent) for rule in rules)),
            denial=next((_denial(match) for match in applied if match.rule.deny), ""),
            unreadable=tuple(dict.fromkeys(field for match in applied for field in match.unreadable)),
            limits={counter: why for match in applied for counter, why in match.limits.items()},
            lifetime=min(rule.expires_in or DEFAULT_LIFETIME for rule in rules),
            remind_after=min((rule.remind_after for rule in rules if rule.remind_after), default=None),
            surface_options=options,
            settings=settings,
        )
