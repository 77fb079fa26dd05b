"""The part of sendoff.toml that the rules read. Each interface defines its own table, and the program joins them."""

from typing import TYPE_CHECKING

from pydantic import Field

from adapters.base import Section
from adapters.mail.smtp import SmtpSettings
from approvals.llm.config import ModelsConfig
from approvals.policies.rules import PoliciesConfig
from content.intake import Whole
from ledger.config import in_use

if TYPE_CHECKING:
    from ledger.models import Operation


class AgentLimits(Section):
    pending: Whole = Field(100_000, ge=1)  # operations of one agent that wait for review
    requests_per_second: Whole = Field(5_000, ge=1)  # for one agent, in each web process


class ApprovalsConfig(PoliciesConfig, ModelsConfig):
    limits: AgentLimits = AgentLimits()
    notices: SmtpSettings | None = None  # for `approvals.mailer`


def config() -> ApprovalsConfig:
    return in_use()


def absolute(path: str) -> str:
    """`path` starts with a slash and has no prefix."""
    return config().public_url + path


def operation_url(operation: "Operation") -> str:
    return absolute(f"/operations/{operation.id}/")
