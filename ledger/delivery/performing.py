"""The calls into an adapter. They run on the worker's threads and never touch the database."""

import logging
import time
from typing import Any

from adapters import exact
from adapters.base import Parcel
from adapters.outcome import Finding, Outcome, Presence, Report, Verdict
from content import intake
from ledger.config import Channel
from ledger.models import Operation

logger = logging.getLogger(__name__)


def _parcel(operation: Operation, channel: Channel, began: float) -> Parcel[Any]:
    version = operation.current
    return Parcel(
        payload=channel.adapter.thaw(version.payload),
        request_id=operation.request_id,
        deadline=began + channel.config.retry.timeout,
        written_at=max(version.created_at, version.send_at or version.created_at),
        precondition=exact.loads(version.precondition),
    )


def send(operation: Operation, channel: Channel, claimed: float, lease: float) -> Outcome:
    """`claimed` is the monotonic time of the claim."""
    try:
        parcel = _parcel(operation, channel, claimed)
        # The channel's settings may have been tightened since the review.
        if faults := [intake.fault(("payload", *at), why) for at, why in channel.adapter.objections(parcel.payload)]:
            raise intake.Invalid(faults)
    except Exception as error:
        return Outcome(Verdict.INVALID, f"The channel no longer accepts this payload: {error}", "preparing")
    if time.monotonic() - claimed >= min(lease, channel.config.retry.timeout):
        # After a stall the operation may be someone else's by now.
        return Outcome(Verdict.UNREACHABLE, "The worker stalled before it could start the call.", "preparing")
    try:
        outcome = channel.adapter.send(parcel)
        value = _storable(outcome.value)
        stage, with_error = _text(outcome.stage), bool(outcome.with_error)
        return Outcome(Verdict(outcome.verdict), stage=stage, value=value, with_error=with_error, **_words(outcome))
    except BaseException as error:  # such as asyncio's CancelledError; no signal is raised on these threads
        return Outcome(Verdict.UNKNOWN, _raised(channel, error))


def look_up(operation: Operation, channel: Channel) -> Finding:
    try:
        finding = channel.adapter.look_up(_parcel(operation, channel, time.monotonic()))
        return Finding(Presence(finding.presence), conclusive=bool(finding.conclusive), **_words(finding))
    except BaseException as error:
        return Finding(Presence.UNSURE, _raised(channel, error))


def follow_up(operation: Operation, channel: Channel) -> Report | Outcome:
    try:
        remote_id = (operation.receipt or {})["remote_id"]
        answer = channel.adapter.follow_up(remote_id, time.monotonic() + channel.config.retry.timeout)
        if isinstance(answer, Report):
            return Report(_text(answer.status), bool(answer.failed), _text(answer.detail), final=bool(answer.final))
        return Outcome(Verdict(answer.verdict), **_words(answer))
    except BaseException as error:
        return Outcome(Verdict.UNREACHABLE, _raised(channel, error))


def _raised(channel: Channel, error: BaseException) -> str:
    logger.exception("The adapter of %s raised an exception", channel.name)
    return f"The adapter raised {type(error).__name__}: {error}"


def _storable(value: Any) -> Any:
    """A result that is no JSON is dropped. The verdict still holds."""
    try:
        exact.dumps(value)
    except (TypeError, ValueError, RecursionError):
        logger.exception("An adapter gave a result that cannot be stored")
        return None
    return value


def _words(answer: Outcome | Finding) -> dict[str, Any]:
    """An adapter may pass on a remote's id as a number, or null. The worker would fail to record that for ever."""
    return {
        "detail": _text(answer.detail),
        "reply": _text(answer.reply),
        "remote_id": _text(answer.remote_id),
        "retry_after": None if answer.retry_after is None else float(answer.retry_after),
    }


def _text(value: object) -> str:
    return "" if value is None else str(value)
