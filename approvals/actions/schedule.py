"""Reads a `send_at`, and refuses a time that could not be kept."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from content import intake
from ledger.models import Operation
from ledger.transitions import review
from ledger.transitions.review import Draft

NOW = "now"  # in place of a time: as soon as it is approved
MAX_PAST = timedelta(minutes=5)  # for clocks that differ, and requests that were slow
MAX_AHEAD = timedelta(days=366)
_EXAMPLE = "such as 2031-05-17T09:00:00+02:00, or with Z for UTC"
_ZONE_NAME = re.compile(r"\[[\w/+-]+\]$")  # Java and Temporal add it after the offset


def _read_time(value: Any) -> datetime | None:
    if isinstance(value, datetime):
        value = value.isoformat()
    if value is None:
        return None
    if not isinstance(value, str):
        raise ValueError(f"must be an ISO 8601 time with an offset, {_EXAMPLE}")
    if value.strip().lower() in ("", NOW):
        return None
    text = _ZONE_NAME.sub("", value.strip()[:100]).upper()
    try:
        moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", text))
        if moment.tzinfo:
            return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"is not an ISO 8601 time with an offset, {_EXAMPLE}") from None
    raise ValueError(f"has no time zone, so it could mean several times. Add the offset, {_EXAMPLE}")


SendAt = Annotated[datetime | None, PlainValidator(_read_time), WithJsonSchema({"type": "string"})]


def is_given(body: dict[str, Any]) -> bool:
    """Whether a revision or an edit sets the time, or clears it. Otherwise it stays."""
    return str(body.get("send_at", "")).strip() != ""


def spelled(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def require_possible(operation: Operation, draft: Draft, now: datetime) -> None:
    """For the operation's next version. A time that it has already may have passed."""
    if draft.send_at is None:
        return
    expiry = review.stated_expiry(operation, draft, now)
    if operation.is_question:
        problem = "does not apply to a question, which is asked at once"
    elif draft.send_at < now - MAX_PAST and draft.send_at != operation.send_at:
        problem = f"is in the past: it is now {spelled(now)}. Give a later time, or none to send it once it is approved"
    elif draft.send_at > now + MAX_AHEAD:
        problem = f"is more than a year ahead: it is now {spelled(now)}"
    elif expiry and draft.send_at >= expiry:
        whose = "its policy's `expires_in`"
        if operation.expires_in and operation.expires_in <= (draft.stated_lifetime or operation.expires_in):
            whose = "its `expires_in`"
        problem = f"is too late: by {whose}, which counts from the submission, it expires at {spelled(expiry)}"
    else:
        return
    raise intake.Invalid([intake.fault(("send_at",), problem)])


def require_outlasts(operation: Operation, draft: Draft, earlier: Operation, now: datetime) -> None:
    """A new operation that follows a scheduled one must not expire while it waits for that."""
    if earlier.send_at and not earlier.final and review.expiry(operation, draft, now) <= earlier.send_at:
        problem = f"is scheduled for {spelled(earlier.send_at)}, when this one has expired. Schedule this one too"
        raise intake.Invalid([intake.fault(("after",), problem)])
