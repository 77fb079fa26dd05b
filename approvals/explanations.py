"""The reasons that the ledger stores, in words that suit the kind of action."""

from approvals.config import config
from ledger.models import Operation
from ledger.reasons import Code, Reason, describe, reason
from ledger.states import State

# By `Adapter.effect`. A command that failed did not "maybe arrive".
_TERMS = ("send", "sent", "Sent", "Sending", "delivered", "arrive", "arrived")
_WORDS = {
    "message": {term: term for term in _TERMS},
    "action": dict.fromkeys(_TERMS, "run") | {"Sent": "It ran", "Sending": "Running"},
}
_MAY_HAVE_BEEN_RESENT = (
    "That was before the backup that Sendoff was restored from. It may have been resent since, "
    "under another request id: check at the remote before resending it."
)


def words_for(operation: Operation) -> dict[str, str]:
    """For `str.format`."""
    channel = config().routes.get(operation.route)
    return _WORDS[channel.adapter.effect if channel else "message"]


def explain(operation: Operation, why: Reason | None) -> str:
    return describe(why, **words_for(operation))


def what_happened(operation: Operation) -> str:
    """Why it failed, is unknown or is under review again. Empty if there is nothing to say."""
    sentences = [operation.detail, explain(operation, operation.cause)]
    if operation.state == State.FAILED and operation.restored_at and operation.updated_at <= operation.restored_at:
        sentences.append(_MAY_HAVE_BEEN_RESENT)
    return " ".join(filter(None, sentences))


def why_blocked(operation: Operation) -> str:
    return explain(operation, operation.retry_blocked)


def last_finding(operation: Operation) -> str:
    return explain(operation, operation.finding)


def late_arrivals(operation: Operation) -> list[str]:
    """The warnings that an earlier version arrived after it had been replaced."""
    versions = operation.delivered_versions or ()
    return [explain(operation, reason(Code.ARRIVED_LATE, version=version)) for version in versions]
