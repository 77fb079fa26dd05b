"""Django system checks for `sendoff doctor`. An app adds its own in a module named `checks`."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from django.core.checks import CheckMessage, Error, Info, Warning, register
from django.db import connection
from django.utils import timezone

from adapters.base import Adapter
from adapters.outcome import Outcome, Verdict
from ledger import processes
from ledger.config import Channel, config
from ledger.models import Control, Upstream

PROBE_SECONDS = 10


Check = TypeVar("Check", bound=Callable[..., Iterable[CheckMessage]])

# Each check has a tag of its own, so that the doctor can run them side by side and report them in this order.
DOCTOR_TAGS: list[str] = []


def doctor_check(check: Check) -> Check:
    """Register a deployment check. Other commands skip those, so it may use the network and the database."""
    tag = f"{check.__module__}.{check.__name__}"
    DOCTOR_TAGS.append(tag)
    register(tag, deploy=True)(check)
    return check


def probe_message(outcome: Outcome, subject: str) -> CheckMessage:
    if outcome.verdict == Verdict.DONE:
        return Info(outcome.detail or "reachable", obj=subject)
    return Error(outcome.detail, obj=subject)


@doctor_check
def delivery(**kwargs: Any) -> Iterator[CheckMessage]:
    yield Info(f"{connection.display_name}, up to date", obj="database")
    control = Control.objects.get()
    if not processes.a_worker_is_acting():
        yield Warning("none is running, so nothing is sent", obj="worker")
    for process in processes.living():
        for part, why in process.unusable.items():
            yield Error(f"it cannot use {part}, because of {why}", obj=str(process))
    if control.paused:
        yield Warning("paused; `sendoff resume` lifts that", obj="delivery")
    for upstream in Upstream.objects.all():
        if upstream.paused:
            yield Warning("paused", obj=upstream.name)
        if upstream.open_until:
            state = upstream.breaker(timezone.now())
            yield Warning(f"its breaker is {state}. {upstream.detail}".strip(), obj=upstream.name)
        if upstream.over_quota:
            yield Warning(f"its quota is used up. {upstream.detail}".strip(), obj=upstream.name)


@doctor_check
def channels(**kwargs: Any) -> Iterator[CheckMessage]:
    routes = config().routes.values()
    if not routes:
        yield Warning("none is configured, so agents can propose nothing", obj="channels")
    with ThreadPoolExecutor(16) as pool:
        for messages in pool.map(_probe, routes):
            yield from messages


def _probe(channel: Channel) -> list[CheckMessage]:
    with closing(channel.adapter) as adapter:
        return adapter_messages(adapter, f"channel {channel.name}")


def adapter_messages(adapter: Adapter[Any, Any], subject: str) -> list[CheckMessage]:
    """Whether it connects, and then the known mistakes that may be why not."""
    outcome = adapter.probe(time.monotonic() + PROBE_SECONDS) or Outcome(Verdict.DONE, "nothing to connect to")
    mistakes = adapter.mistakes(time.monotonic() + PROBE_SECONDS)
    return [probe_message(outcome, subject), *(Warning(mistake, obj=subject) for mistake in mistakes)]
