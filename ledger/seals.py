"""Every digest that is stored. The keyed ones tie the rows to the secret key, which is kept outside the database.

What goes into each is fixed: a change would make every earlier record look altered.
"""

import hashlib
import hmac
from collections.abc import Iterable
from datetime import UTC
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from django.conf import settings

from adapters import exact
from ledger.reasons import Code, Reason, reason


@lru_cache(maxsize=1)
def _keyed(key: str) -> hmac.HMAC:
    """A copy of this is quicker than `hmac.digest`, and does not hand the interpreter to another thread."""
    return hmac.new(key.encode(), digestmod="sha256")


def keyed_hash(purpose: str, text: str) -> str:
    digest = _keyed(settings.SECRET_KEY).copy()
    digest.update(f"{purpose}\n{text}".encode())
    return digest.hexdigest()


def own_key_check() -> str:
    """Stored in a database and in its backups, to show which key they belong to."""
    return keyed_hash("check", "")


if TYPE_CHECKING:
    from ledger.models import Attempt, Event, Operation, Version

# All that an operation says, but for what only schedules the work, and the mark of a restore.
_first_columns = attrgetter(
    *("id", "agent_id", "key", "run", "channel", "title", "reason", "requested_by", "warnings", "repeat_of_id"),
    *("after_id", "expires_in", "created_at", "state", "version", "approved_version", "digest", "summary"),
    *("recipients", "audience", "edited", "review_round", "approvals", "decided_by", "comment", "expires_at"),
    *("updated_at", "route", "request_id", "attempts", "attempts_before", "deadline_at", "verdict", "detail"),
    *("receipt", "needs_attention_since", "doubt_at"),
)
# Sealed only where they are set, so that rows from before they existed keep their seals.
_ADDED_COLUMNS = ("cause", "delivered_versions", "send_at", "undo_until", "late_at", "answer", "decided_for")


def seal(values: Any) -> str:
    return keyed_hash("seal", exact.canonical(values))[:32]


def of_operation(operation: "Operation") -> str:
    values = [
        *_first_columns(operation),
        _sealed_form(operation.retry_blocked),
        operation.needs_idempotency_key,
        operation.resend_asked,
        _sealed_form(operation.finding),
        operation.seq,
        operation.head,
        operation.purged_at,
    ]
    for name in _ADDED_COLUMNS:
        if getattr(operation, name) is not None:
            values.append({name: getattr(operation, name)})
    return seal(values)


def _sealed_form(why: Reason | None) -> Any:
    """Release 0.1.0 sealed these as sentences."""
    if why is None:
        return ""
    if isinstance(why, dict) and why == reason(Code.TEXT, text=why.get("text")):
        return why["text"]
    return why


def of_version(version: "Version") -> dict[str, str]:
    """`digest` and `sources` cover what a purge removes; `terms` covers what stays."""
    kept = exact.sha256(version.terms, version.destination, version.content_hash, str(version.by_agent))
    facts = {"digest": version.digest, "terms": kept}
    if version.sources:
        facts["sources"] = exact.sha256(version.sources)
    return facts


def of_attempt(attempt: "Attempt") -> dict[str, Any]:
    claim = exact.sha256(attempt.id.hex, attempt.holder, attempt.key_scope, str(float(attempt.key_retention)))
    return {"attempt": attempt.number, "route": attempt.route, "request_id": attempt.request_id, "claim": claim[:32]}


def of_results(attempts: Iterable["Attempt"]) -> str:
    """What a purge leaves of these attempts' results."""
    return seal(sorted((row.number, row.stage, row.remote_id) for row in attempts if row.ended_at))


def of_event(event: "Event", previous: str) -> str:
    """Its link in a chain whose last hash is `previous`."""
    link = [previous, event.operation_id, event.seq, event.kind, event.state, event.version, event.actor, event.at]
    return keyed_hash("event", exact.canonical([*link, event.data]))


def content_digest(version: "Version") -> str:
    """Of the bytes as they are stored now. An approval is for exactly this."""
    return exact.sha256(digest_input(version))


def digest_input(version: "Version") -> str:
    parts = [version.destination, version.precondition, version.payload]
    if version.send_at:
        parts.insert(0, version.send_at.astimezone(UTC).isoformat())
    return "\n".join(parts)


def token_digest(secret: str) -> str:
    """256 random bits need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
