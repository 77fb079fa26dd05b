"""Makes a channel's reads. They pass no breaker: a key that may not read must not stop sends."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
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
from ledger.config import Channel, LedgerConfig
from ledger.models import Operation

logger = logging.getLogger(__name__)

TIMEOUT = 10.0  # somebody may be waiting
AT_ONCE = 4
NOTHING_IN_IT = "The answer has none of the fields that this channel shows."


@dataclass(frozen=True)
class Fetched:
    asked: str  # as `readings.asked_about` gives it
    results: list[Result]
    retry_after: float | None  # set if some trouble may pass


def fetch(operations: list[Operation]) -> dict[Operation, Fetched]:
    """For each, what its channel's reads find. Proposals about the same thing share their requests."""
    asked = {each: readings.asked_about(each.channel, each.current.payload) for each in operations}
    distinct = {hash: operation for operation, hash in asked.items()}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = dict(zip(distinct, pool.map(partial(_fetch_all, config()), distinct.items()), strict=True))
    return {operation: found[asked[operation]] for operation in operations}


def _fetch_all(settings: LedgerConfig, task: tuple[str, Operation]) -> Fetched:
    asked, operation = task
    payload = exact.loads(operation.current.payload)
    results, waits = [], []
    with closing(connection):  # OAuth keeps its tokens in the database
        for name, read in settings.channels[operation.channel].facts.items():
            source, outcome = _ask(settings, read.channel or operation.channel, read, payload)
            results.append(_result(name[0].upper() + name[1:].replace("_", " "), source, read, outcome))
            if outcome.verdict.retryable:
                waits.append(outcome.retry_after or 0)
    return Fetched(asked, results, max(waits, default=None))


def _ask(settings: LedgerConfig, through: str, read: FactsRead, payload: Any) -> tuple[str, Outcome]:
    """What was asked, in words, and how that went."""
    source = through
    if through in settings.unusable_channels:
        return source, Outcome(Verdict.DENIED, f"The channel {through} lacks a secret that it needs.")
    try:
        request = read.request(payload)
        source = masking.mask(f"{read.tool or 'GET ' + request['path']} on {through}")
        return source, _call(settings.routes[through], request)
    except (CannotAsk, intake.Invalid) as error:
        return source, Outcome(Verdict.INVALID, str(error))
    except Unavailable as error:
        return source, Outcome(Verdict.UNREACHABLE, str(error))
    except Exception as error:  # one operation's read must not hold up the others'
        logger.exception("Reading facts through %s raised an exception", through)
        return source, Outcome(Verdict.UNKNOWN, f"The read raised {type(error).__name__}.")


def _result(title: str, source: str, read: FactsRead, outcome: Outcome) -> Result:
    if outcome.verdict is not Verdict.DONE:
        return Result(title, source, timezone.now(), failure=masking.excerpt(outcome.detail, 400) or "It failed.")
    answer = _content_of(outcome.value) if read.tool else outcome.value
    currency = read.currency_in(answer)
    lines = read.lines(answer, currency)
    if not lines:
        return Result(title, source, timezone.now(), failure=NOTHING_IN_IT)
    return Result(title, source, timezone.now(), lines, currency=currency)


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
