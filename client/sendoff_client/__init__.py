"""Propose actions to Sendoff, and put a person's approval in front of any function."""

from sendoff_client.clients import AsyncRun, AsyncSendoff, Run, Sendoff
from sendoff_client.errors import (
    CapReached,
    ChangesRequested,
    Conflict,
    Failed,
    Invalid,
    NoEffect,
    NotDone,
    Pending,
    RanWithError,
    Refused,
    Rejected,
    SendoffError,
    ToolError,
    Unavailable,
    Unknown,
    Unreachable,
)
from sendoff_client.models import Confirmation, Operation, Receipt, Review, RunSummary
from sendoff_client.performing import Claim, current_claim
from sendoff_client.steps import note_step

__all__ = [
    "AsyncRun",
    "AsyncSendoff",
    "CapReached",
    "ChangesRequested",
    "Claim",
    "Confirmation",
    "Conflict",
    "Failed",
    "Invalid",
    "NoEffect",
    "NotDone",
    "Operation",
    "Pending",
    "RanWithError",
    "Receipt",
    "Refused",
    "Rejected",
    "Review",
    "Run",
    "RunSummary",
    "Sendoff",
    "SendoffError",
    "ToolError",
    "Unavailable",
    "Unknown",
    "Unreachable",
    "current_claim",
    "note_step",
]
