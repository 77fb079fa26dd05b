"""A `[[policies]]` table, and whether it matches a payload.

A test answers True, False, or None when the payload does not let it tell.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar
from urllib.parse import unquote

import idna
import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictStr, model_validator

from adapters import exact
from adapters.base import Payload, Seconds, Section
from approvals.past_settings import plain_settings
from content.intake import Whole
from ledger.config import Channel, GroupName, LedgerConfig

if TYPE_CHECKING:  # the settings import this module, before any model can be
    from ledger.models import Version

T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)]
Scalar = StrictBool | StrictStr | Decimal

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_NAMED_ADDRESS = re.compile(r"<([^<>@]+@[^<>@]+)>$")
_SLASHES = re.compile("//+")
_MISSING = object()
DEFAULT_LIFETIME = 7 * 86400.0


def ascii_domain(domain: str) -> str:
    return domain.lower() if domain.isascii() else idna.encode(domain, uts46=True).decode()


def _configured_domain(text: str) -> str:
    return idna.encode(text.strip().lstrip("@*.").rstrip("."), uts46=True).decode()


Domain = Annotated[str, AfterValidator(_configured_domain)]


def is_within(domain: str, domains: Sequence[str]) -> bool:
    domain = ascii_domain(domain)
    return any(domain == known or domain.endswith(f".{known}") for known in domains)


def _number(value: Any) -> Decimal | None:
    """Forms carry numbers as text, so plain digits count. "1,250" or "1e3" could be read in several ways."""
    if isinstance(value, str):
        return Decimal(value) if _PLAIN_NUMBER.fullmatch(value) else None
    return Decimal(value) if isinstance(value, int | Decimal) and not isinstance(value, bool) else None


def _as_read(text: str) -> str:
    """What a receiver may make of it. Many mind neither case, escapes, doubled slashes nor a display name."""
    address = _NAMED_ADDRESS.search(text)
    return _SLASHES.sub("/", unquote(address[1] if address else text)).lstrip().casefold()


def _starts(value: Any, start: str) -> bool | None:
    if not isinstance(value, str):
        return None
    alike = value.casefold().startswith(start.casefold()) or _as_read(value).startswith(_as_read(start))
    return value.startswith(start) or (None if alike else False)


def _equal(value: Any, expected: bool | str | Decimal) -> bool | None:
    if isinstance(expected, Decimal):
        return None if (number := _number(value)) is None else number == expected
    if type(value) is not type(expected):
        return None
    if value != expected and len({_as_read(str(text)).rstrip().rstrip("/") for text in (value, expected)}) == 1:
        return None
    return value == expected


def _any(answers: Sequence[bool | None]) -> bool | None:
    return True if True in answers else None if None in answers else False


def _all(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _values_at(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    if not steps:
        yield value
    elif steps[0] == "*" and isinstance(value, list) and value:
        for item in value:
            yield from _values_at(item, steps[1:])
    elif isinstance(value, dict) and steps[0] in value:
        # Many receivers ignore the case of keys, so "Amount" beside "amount" is tested too.
        for key in (key for key in value if key.casefold() == steps[0].casefold()):
            yield from _values_at(value[key], steps[1:])
    elif isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        yield from _values_at(value[int(steps[0])], steps[1:])
    else:
        yield _MISSING


class FieldTest(Section):
    field: str = Field(min_length=1)  # "json.amount", "json.lines.*.price"
    over: Decimal | None = None
    at_least: Decimal | None = None
    under: Decimal | None = None
    at_most: Decimal | None = None
    equals: OneOrMore[Scalar] | None = None  # any one of them
    starts_with: str | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if self.model_fields_set == {"field"}:
            raise ValueError("give over, at_least, under, at_most, equals or starts_with")
        return self

    def holds(self, payload: dict[str, Any]) -> bool | None:
        answers = {self._holds_for(value) for value in _values_at(payload, self.field.split("."))}
        return answers.pop() if len(answers) == 1 else None

    def _holds_for(self, value: Any) -> bool | None:
        number = _number(value)
        bounds = [(self.over, {1}), (self.at_least, {0, 1}), (self.under, {-1}), (self.at_most, {-1, 0})]
        answers = [
            None if number is None else number.compare(bound) in signs for bound, signs in bounds if bound is not None
        ]
        if self.equals is not None:
            answers.append(_any([_equal(value, expected) for expected in self.equals]))
        if self.starts_with is not None:
            answers.append(_starts(value, self.starts_with))
        return _all(answers)


class Escalation(Section):
    after: Seconds
    to: GroupName


class Rule(Section):
    name: str = ""
    # What it matches. Every key that is given must hold.
    channel: OneOrMore[str] | None = None
    agent: OneOrMore[str] | None = None
    any_domain: OneOrMore[Domain] | None = None  # some recipient is in one of these
    only_domains: OneOrMore[Domain] | None = None  # all are
    outside_domains: OneOrMore[Domain] | None = None  # some recipient is in none of them
    when: OneOrMore[FieldTest] | None = None
    # What it demands.
    deny: StrictBool | Annotated[str, Field(min_length=1)] = False  # a string is the reason
    reviewers: GroupName | None = None
    quorum: Whole = Field(1, ge=1, le=100)
    exclude_requester: bool = False
    expires_in: Seconds | None = None
    remind_after: Seconds | None = None
    escalate: Escalation | None = None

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

    def unreadable_fields(self, payload: dict[str, Any]) -> list[str] | None:
        """None if a field test fails. Otherwise the fields that could not be tested."""
        answers = [(test.field, test.holds(payload)) for test in self.when or ()]
        return (
            None if _all([held for _, held in answers]) is False else [name for name, held in answers if held is None]
        )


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


def policy_of(version: "Version") -> PolicyResult:
    return thaw(version.terms)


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


class PoliciesConfig(LedgerConfig):
    policies: Sequence[Rule] = []

    @model_validator(mode="after")
    def _policies_name_real_channels(self) -> Self:
        # A misspelt channel would silently leave the real one under a laxer rule.
        for index, rule in enumerate(self.policies):
            unknown = set(rule.channel or ()) - self.channels.keys()
            if unknown:
                raise ValueError(f"policies[{index}].channel: there is no channel {min(unknown)!r}")
        return self

    @cached_property
    def named_rules(self) -> list[tuple[str, Rule]]:
        return [(rule.name or f"policy {number}", rule) for number, rule in enumerate(self.policies, 1)]

    @cached_property
    def rules_digest(self) -> str:
        return exact.sha256(*(rule.model_dump_json(exclude_defaults=True) for rule in self.policies))[:16]

    def policy_for(self, channel: Channel, agent: str, requested_by: str, payload: Payload) -> PolicyResult:
        """The first rule that matches applies. So does each earlier one that cannot tell, so nothing slips past it."""
        applied: list[tuple[str, Rule]] = []
        unreadable: list[str] = []
        fields: dict[str, Any] | None = None
        for name, rule in self.named_rules:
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
        return self._combine(applied, tuple(dict.fromkeys(unreadable)), requested_by, plain_settings(channel.adapter))

    def _combine(
        self, applied: list[tuple[str, Rule]], unreadable: tuple[str, ...], requested_by: str, settings: dict[str, Any]
    ) -> PolicyResult:
        if not applied:
            return PolicyResult(self.rules_digest, settings=settings)
        rules = [rule for _, rule in applied]
        denial = next((_denial(name, rule, unreadable) for name, rule in applied if rule.deny), "")
        # The first rule that sets an option decides it.
        options = {key: value for rule in reversed(rules) for key, value in rule.surface_options.items() if value}
        return PolicyResult(
            rules_digest=self.rules_digest,
            rules=tuple(name for name, _ in applied),
            needs=tuple(dict.fromkeys(requirement_of(rule, requested_by) for rule in rules)),
            denial=denial,
            unreadable=unreadable,
            lifetime=min(rule.expires_in or DEFAULT_LIFETIME for rule in rules),
            remind_after=min((rule.remind_after for rule in rules if rule.remind_after), default=None),
            surface_options=options,
            settings=settings,
        )
