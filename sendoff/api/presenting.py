"""An operation as the REST API, MCP and callbacks show it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from adapters import exact
from approvals.actions import review_mark
from approvals.approvers import approvers_of_each
from approvals.callers import Caller
from approvals.cautions import warnings_for
from approvals.judge.advice import all_flags
from approvals.links import operation_url
from approvals.messages import is_agents_turn, message_for
from content import masking
from ledger.models import Operation, with_versions
from ledger.states import State


class Receipt(BaseModel):
    request_id: str
    channel: str = Field(description="The channel that delivered it, which may be the fallback")
    remote_id: str
    reply: str
    result: Any = Field(None, description="What a tool returned, or the JSON reply of an `http` channel")
    status: str | None = Field(None, description="The provider's latest report")
    failed: bool = Field(False, description="The provider took it, but later reported a failure")


class FlagView(BaseModel):
    level: Literal["danger", "warning", "note"]
    code: str
    text: str


class Review(BaseModel):
    flags: list[FlagView] = Field(description="What the operation's page points out, the gravest first")
    mark: str = Field(description="Give it as a decision's `seen`")


class OperationView(BaseModel):
    """Describes what `present` builds, for the OpenAPI document."""

    id: UUID
    key: str | None
    run: str | None
    channel: str
    state: State
    final: bool
    claimable: bool = Field(description="Approved on an `agent` channel: the agent is to claim and perform it")
    version: int
    digest: str
    payload: dict[str, Any] | None = Field(description="Null once purged. For a person's token, secrets are masked")
    edited: bool = Field(description="A reviewer changed the payload")
    approvals: list[str] = Field(description="Who has approved this version")
    resend_approvals: list[str] | None = Field(description="Who has approved a resend that waits for its quorum")
    possibly_sent: bool = Field(description="It may have left before Sendoff was restored from a backup")
    attempts: int
    receipt: Receipt | None
    warnings: list[str]
    title: str
    reason: str
    comment: str = Field(description="The latest reviewer's comment")
    repeat_of: UUID | None
    after: UUID | None
    created_at: datetime
    expires_at: datetime
    url: str
    message: str = Field(description="What happened and what to do next, in words for a model")
    review: Review | None = Field(description="Null except when a person gets one operation that is not final")


def present(operations: Sequence[Operation], *, masked: bool) -> list[dict[str, Any]]:
    """Encode the result with `adapters.exact`, which keeps the payload's numbers as they are."""
    warnings = warnings_for(with_versions(operations))
    approvers = approvers_of_each(operations)
    views = [_view(operation, warnings[operation.id], approvers[operation.id]) for operation in operations]
    return [masked_view(view) for view in views] if masked else views


def review_of(operation: Operation, reader: Caller) -> dict[str, Any]:
    mark = review_mark(operation)
    flags = all_flags(operation, reader)
    return {"flags": [{"level": flag.level, "code": flag.code, "text": flag.text} for flag in flags], "mark": mark}


def _view(operation: Operation, warnings: list[str], approvers: list[str]) -> dict[str, Any]:
    receipt, payload = operation.receipt, operation.current.payload
    if receipt and receipt.get("result"):
        receipt = receipt | {"result": exact.loads(receipt["result"])}
    return {
        "id": operation.id,
        "key": operation.key,
        "run": operation.run,
        "channel": operation.channel,
        "state": operation.state,
        "final": operation.final,
        "claimable": is_agents_turn(operation),
        "version": operation.version,
        "digest": operation.digest,
        "payload": exact.loads(payload) if payload else None,
        "edited": operation.edited,
        "approvals": approvers,
        "resend_approvals": operation.approvals if operation.resend_asked else None,
        "possibly_sent": operation.possibly_sent,
        "attempts": operation.attempts,
        "receipt": receipt,
        "warnings": warnings,
        "title": operation.title,
        "reason": operation.reason,
        "comment": operation.comment,
        "repeat_of": operation.repeat_of_id,
        "after": operation.after_id,
        "created_at": operation.created_at,
        "expires_at": operation.expires_at,
        "url": operation_url(operation),
        "message": message_for(operation),
        "review": None,
    }


def masked_view(view: dict[str, Any]) -> dict[str, Any]:
    written = ("payload", "receipt", "warnings", "title", "reason", "comment", "message")
    return view | {name: masking.mask_value(view[name]) for name in written if view[name]}
