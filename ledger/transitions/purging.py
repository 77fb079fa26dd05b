"""Removes the content of a final operation. Its digests, its key and its events stay."""

from collections.abc import Sequence

from ledger import seals
from ledger.models import Attempt, Operation, Version
from ledger.reasons import Code, reason
from ledger.transitions.change import Change

PURGED = "operation.purged"
_KEPT_OF_RECEIPT = ("request_id", "channel", "remote_id", "status", "failed", "not_bounced")


def purge(
    change: Change,
    operation: Operation,
    versions: Sequence[Version],
    attempts: Sequence[Attempt],
    actor: str,
    *,
    altered: bool,
) -> None:
    """All the rows must be locked. `altered` keeps a fault on the record although its evidence is about to go."""
    for version in versions:
        version.payload = version.own_sources = version.precondition = ""
        version.sources_of = None
    for attempt in attempts:
        attempt.detail = attempt.reply = ""
    operation.title = operation.reason = operation.summary = operation.recipients = ""
    operation.comment = ""
    operation.weight = None
    if operation.answer:
        operation.answer = ""
    operation.finding = operation.retry_blocked = None
    if operation.detail or operation.cause:  # having one is what says that a sent operation met trouble
        operation.set_cause(reason(Code.PURGED))
    operation.warnings = []
    operation.purged_at = change.now
    if operation.receipt:
        kept = {name: value for name, value in operation.receipt.items() if name in _KEPT_OF_RECEIPT}
        if "bounced" in operation.receipt:
            kept["bounced"] = [each | {"address": "", "reason": ""} for each in operation.receipt["bounced"]]
        operation.receipt = kept | {"reply": ""}
    facts: dict[str, object] = {"kept": seals.of_results(attempts)}
    if altered:
        facts["altered"] = True
    change.note(operation, PURGED, actor, **facts)
