"""Removes the content of a final operation. Its digests, its key and its events stay."""

from collections.abc import Sequence

from ledger.audit import seals
from ledger.models import Attempt, Operation, Version
from ledger.transitions.change import Change

PURGED = "operation.purged"
_KEPT_OF_RECEIPT = ("request_id", "channel", "remote_id", "status", "failed")


def purge(
    change: Change,
    operation: Operation,
    versions: Sequence[Version],
    attempts: Sequence[Attempt],
    actor: str,
    *,
    altered: bool,
) -> None:
    """All the rows must be held. `altered` keeps a fault on the record although its evidence is about to go."""
    for version in versions:
        version.payload = version.sources = version.precondition = ""
    for attempt in attempts:
        attempt.detail = attempt.reply = ""
    operation.title = operation.reason = operation.summary = operation.recipients = ""
    operation.comment = operation.finding = operation.retry_blocked = ""
    # Having a detail is what says that a sent operation met trouble.
    operation.detail = operation.detail and "The details have been purged."
    operation.warnings, operation.purged_at = [], change.now
    if receipt := operation.receipt:
        operation.receipt = {name: receipt[name] for name in _KEPT_OF_RECEIPT if name in receipt} | {"reply": ""}
    change.note(operation, PURGED, actor, kept=seals.of_results(attempts), **({"altered": True} if altered else {}))
