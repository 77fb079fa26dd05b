"""Makes a channel's reads. They pass no breaker: a key that may not read must not stop sends."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.utils import timezone

from adapters import exact
from adapters.base import Unavailable
from adapters.facts import CannotAsk, FactsRead
from adapters.http.payload import HttpRequest
from adapters.outcome import Outcome, Verdict
from approvals.config import config
from approvals.facts import readings
from approvals.facts.models import Result
from content import intake, masking
from ledger.config import Channel
from ledger.models import Operation

logger = logging.getLogger(__name__)

TIMEOUT = 10.0  # somebody may be waiting
AT_ONCE = 4
NOTHING_IN_IT = "The answer has none of the fields that this channel shows."


@dataclass(frozen=True)
class Fetched:
    result: Result
    retry_after: float | None = None  # set if the trouble may pass


def fetch(operations: list[Operation]) -> list[list[Fetched]]:
    """For each, what its channel's reads find. Proposals about the same thing share their requests."""
    asked = [readings.asked_about(operation.channel, operation.current.payload) for operation in operations]
    distinct = dict(zip(asked, operations, strict=True))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = dict(zip(distinct, pool.map(_fetch_all, distinct.values()), strict=True))
    return [found[each] for each in asked]


def _fetch_all(operation: Operation) -> list[Fetched]:
    payload = exact.loads(operation.current.payload)
    with closing(connection):  # OAuth keeps its tokens in the database
        return [
            _fetch_one(name, read, config().routes[read.channel or operation.channel], payload)
            for name, read in readings.reads_of(operation.channel).items()
        ]


def _fetch_one(name: str, read: FactsRead, channel: Channel, payload: Any) -> Fetched:
    title = name[0].upper() + name[1:].replace("_", " ")
    source = channel.name
    try:
        request = read.request(payload)
        source = masking.mask(f"{read.tool or 'GET ' + request['path']} on {channel.name}")
        outcome = _call(channel, request)
    except (CannotAsk, intake.Invalid) as error:
        outcome = Outcome(Verdict.INVALID, str(error))
    except Unavailable as error:
        outcome = Outcome(Verdict.UNREACHABLE, str(error))
    except Exception as error:  # one operation's read must not hold up the others'
        logger.exception("Reading the facts %s through %s raised an exception", name, channel.name)
        outcome = Outcome(Verdict.UNKNOWN, f"The read raised {type(error).__name__}.")
    if outcome.verdict is not Verdict.DONE:
        failed = Result(title, source, timezone.now(), failure=masking.excerpt(outcome.detail, 400) or "It failed.")
        return Fetched(failed, (outcome.retry_after or 0) if outcome.verdict.retryable else None)
    answer = _content_of(outcome.value) if read.tool else outcome.value
    currency = read.currency_in(answer)
    lines = read.lines(answer, currency)
    if not lines:
        return Fetched(Result(title, source, timezone.now(), failure=NOTHING_IN_IT))
    return Fetched(Result(title, source, timezone.now(), lines, currency=currency))


def _call(channel: Channel, request: dict[str, Any]) -> Outcome:
    adapter: Any = channel.adapter  # the configuration has checked that it is of the right kind
    deadline = time.monotonic() + min(channel.config.retry.timeout, TIMEOUT)
    if "tool" in request:
        return adapter.read(adapter.accept(request, ()), deadline)
    return adapter.get(intake.parse(HttpRequest, request, ()), deadline)


def _content_of(result: dict[str, Any]) -> Any:
    """A tool's structured result, or else the JSON in its text, or else that text as the field `text`."""
    if "structuredContent" in result:
        return result["structuredContent"]
    blocks = result["content"] if isinstance(result.get("content"), list) else []
    text = "\n".join(str(block.get("text", "")) for block in blocks if isinstance(block, dict))
    with suppress(intake.Invalid):
        value = intake.read_json(text)
        if isinstance(value, dict | list) and intake.is_storable(value):
            return value
    return {"text": text}
