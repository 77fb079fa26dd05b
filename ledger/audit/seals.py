"""Digests that tie the ledger's rows to its key. The transitions write them, and `verify` computes them again.

What goes into each is fixed: a change would make every earlier record look altered.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from adapters import exact
from ledger.keys import keyed_hash
from ledger.models import Attempt, Version

# All that an operation says, but for what only schedules the work, and the mark of a restore.
standing = attrgetter(
    *("id", "agent_id", "key", "run", "channel", "title", "reason", "requested_by", "warnings", "repeat_of_id"),
    *("after_id", "expires_in", "created_at", "state", "version", "approved_version", "digest", "summary"),
    *(
        "recipients",
        "audience",
        "edited",
        "review_round",
        "approvals",
        "decided_by",
        "comment",
        "expires_at",
        "updated_at",
    ),
    *("route", "request_id", "attempts", "attempts_before", "deadline_at", "verdict", "detail", "receipt"),
    *(
        "needs_attention_since",
        "doubt_at",
        "retry_blocked",
        "needs_idempotency_key",
        "resend_asked",
        "finding",
        "seq",
        "head",
        "purged_at",
    ),
)


def seal(values: Any) -> str:
    return keyed_hash("seal", exact.canonical(values))[:32]


def of_version(version: Version) -> dict[str, str]:
    """`digest` and `sources` cover what a purge removes; `terms` covers what stays."""
    kept = exact.sha256(version.terms, version.destination, version.content_hash, str(version.by_agent))
    return {"digest": version.digest, "terms": kept} | (
        {"sources": exact.sha256(version.sources)} if version.sources else {}
    )


def of_attempt(attempt: Attempt) -> dict[str, Any]:
    claim = exact.sha256(attempt.id.hex, attempt.holder, attempt.key_scope, str(float(attempt.key_retention)))
    return {"attempt": attempt.number, "route": attempt.route, "request_id": attempt.request_id, "claim": claim[:32]}


def of_results(attempts: Iterable[Attempt]) -> str:
    """What a purge leaves of these attempts' results."""
    return seal(sorted((row.number, row.stage, row.remote_id) for row in attempts if row.ended_at))
