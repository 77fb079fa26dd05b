"""The calls into an adapter. They run on the worker's threads and never touch the database."""

import logging
import time
from typing import Any

from adapters import exact, intake
from adapters.base import Parcel
from adapters.outcome import Finding, Outcome, Presence, Verdict
from ledger.config import Channel
from ledger.models import Operation

logger = logging.getLogger(__name__)


def _parcel(operation: Operation, channel: Channel, began: float) -> Parcel[Any]:
    version = operation.current
    return Parcel(
        payload=channel.adapter.thaw(version.payload),
        request_id=operation.request_id,
        deadline=began + channel.config.retry.timeout,
        written_at=version.created_at,
        basis=exact.loads(version.basis),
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
        exact.canonical([outcome.verdict.value, outcome.value])  # an answer that cannot be stored must fail here
        return outcome
    except Exception as error:
        logger.exception("The adapter of %s raised an exception", channel.name)
        return Outcome(Verdict.UNKNOWN, f"The adapter raised {type(error).__name__}: {error}")


def look_up(operation: Operation, channel: Channel) -> Finding:
    try:
        return channel.adapter.look_up(_parcel(operation, channel, time.monotonic()))
    except Exception as error:
        logger.exception("The look-up of %s raised an exception", channel.name)
        return Finding(Presence.UNSURE, f"The adapter raised {type(error).__name__}: {error}")
