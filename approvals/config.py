"""The part of sendoff.toml that the rules read. Each interface defines its own table, and the program joins them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from django.conf import settings
from pydantic import Field, model_validator

from adapters import exact
from adapters.base import Section
from adapters.mail.smtp import SmtpSettings
from approvals.judge.config import AdviceConfig
from approvals.policies.rules import Rule
from content.intake import Whole


class AgentLimits(Section):
    pending: Whole = Field(100_000, ge=1)  # operations of one agent that wait for review
    requests_per_second: Whole = Field(5_000, ge=1)  # for one agent, in each web process


class ApprovalsConfig(AdviceConfig):
    policies: Sequence[Rule] = []
    limits: AgentLimits = AgentLimits()
    notices: SmtpSettings | None = None  # for `approvals.mailer`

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


def config() -> ApprovalsConfig:
    return settings.SENDOFF
