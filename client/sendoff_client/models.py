"""What Sendoff answers with."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

State = Literal[
    "pending",
    "changes_requested",
    "approved",
    "sending",
    "sent",
    "failed",
    "unknown",
    "rejected",
    "cancelled",
    "expired",
    "abandoned",
    "answered",
]
ReviewOutcome = Literal["approved", "edited", "sent_back", "rejected"]


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class BouncedRecipient(_Answer):
    address: str = ""
    status: str = ""
    reason: str = ""


class Receipt(_Answer):
    request_id: str = ""
    channel: str = ""
    remote_id: str = ""
    reply: str = ""
    result: Any = None
    status: str | None = None
    failed: bool = False  # the provider later reported a failure, or it ran, with an error
    bounced: list[BouncedRecipient] = []
    not_bounced: int | None = None  # after a bounce: how many others got it, as far as is known


class Operation(_Answer):
    """One proposed action, as it stood when it was read. Numbers with a fraction are Decimals."""

    id: str
    key: str | None
    run: str | None
    channel: str
    state: State
    final: bool
    claimable: bool
    version: int
    digest: str
    payload: dict[str, Any] | None  # None once purged
    edited: bool
    approvals: list[str]
    decided_for: dict[str, str] = {}  # for each who decided as a cover, who was away
    attempts: int
    receipt: Receipt | None
    warnings: list[str]
    title: str
    reason: str
    comment: str
    answer: Any = None  # to a question, once it is answered
    answered_by: list[str] = []
    repeat_of: str | None
    after: str | None
    send_at: datetime | None = None
    created_at: datetime
    expires_at: datetime
    url: str
    message: str
    twin: bool = False  # `submit` found this one, with the same content under another key, and stored nothing

    @property
    def sent(self) -> bool:
        """The remote took it, and has reported no failure since."""
        return self.state == "sent" and not (self.receipt and self.receipt.failed)

    @property
    def ran_with_error(self) -> bool:
        """A command or a tool ran, and reported an error of its own."""
        return self.receipt is not None and self.receipt.failed and self.receipt.status == "ran_with_error"

    @property
    def underway(self) -> bool:
        """Neither done nor stopped: waiting longer may help."""
        return self.state in ("pending", "approved", "sending")

    def __str__(self) -> str:
        return self.message


class ReviewComment(_Answer):
    decision: str
    version: int
    comment: str
    at: datetime


class Review(_Answer):
    """A proposal beside what people approved. Secrets are masked."""

    id: str  # the operation's
    channel: str
    title: str
    outcome: ReviewOutcome
    state: State
    created_at: datetime
    proposed: dict[str, Any]
    approved: dict[str, Any] | None
    comments: list[ReviewComment]


class StepLine(_Answer):
    name: str
    outcome: Literal["done", "empty", "unavailable", "failed"]
    warning: str
    cost: Decimal


class OperationLine(_Answer):
    id: str
    key: str | None
    channel: str
    title: str
    state: State
    url: str
    message: str


class RunSummary(_Answer):
    run: str
    sentence: str
    degraded: bool = False
    warnings: list[str] = []
    steps: list[StepLine] = []
    step_counts: dict[str, int] = {}
    operations: list[OperationLine] = []
    operation_counts: dict[str, int] = {}
    truncated: bool = False
    calls: int = 0
    cost: Decimal = Decimal(0)

    def __str__(self) -> str:
        return self.sentence


class Confirmation(_Answer):
    """True only if it was approved."""

    decision: Literal["approve", "reject", "revise", "pending"]
    notes: str
    details: Any  # as the reviewer left them
    operation: Operation

    def __bool__(self) -> bool:
        return self.decision == "approve"
