"""What `sendoff doctor` checks. An app adds to it in a module named `checkups`."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from django.db import connection
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from adapters.outcome import Outcome, Verdict
from ledger import processes
from ledger.config import Channel, config
from ledger.models import Control, Upstream

PROBE_SECONDS = 10


@dataclass(frozen=True)
class Result:
    level: Literal["ok", "warning", "fault"]
    subject: str
    detail: str


Checkup = Callable[[], Iterable[Result]]
_checkups: list[Checkup] = []


def checkup(function: Checkup) -> Checkup:
    _checkups.append(function)
    return function


def all_checkups() -> list[Checkup]:
    autodiscover_modules("checks")
    return _checkups


def run(function: Checkup) -> list[Result]:
    try:
        return list(function())
    except Exception as error:
        return [Result("fault", function.__name__, f"the check raised {type(error).__name__}: {error}")]
    finally:
        connection.close()


@checkup
def delivery() -> Iterator[Result]:
    yield Result("ok", "database", f"{connection.display_name}, up to date")
    control = Control.objects.current()
    if not processes.a_worker_is_acting():
        yield Result("warning", "worker", "none is running, so nothing is sent")
    elif control.is_outdated:
        yield Result("warning", "worker", "it runs another sendoff.toml than this one; restart Sendoff to apply it")
    if control.paused:
        yield Result("warning", "delivery", "paused; `sendoff resume` lifts that")
    for upstream in Upstream.objects.all():
        if upstream.paused:
            yield Result("warning", upstream.name, "paused")
        if upstream.open_until:
            state = upstream.breaker(timezone.now())
            yield Result("warning", upstream.name, f"its breaker is {state}. {upstream.detail}".strip())
        if upstream.over_quota:
            yield Result("warning", upstream.name, f"its quota is used up. {upstream.detail}".strip())


@checkup
def channels() -> Iterator[Result]:
    if not (routes := list(config().routes.values())):
        yield Result("warning", "channels", "none is configured, so agents can propose nothing")
    with ThreadPoolExecutor(16) as pool:
        yield from pool.map(_probe, routes)


def _probe(channel: Channel) -> Result:
    try:
        outcome = channel.adapter.probe(time.monotonic() + PROBE_SECONDS) or Outcome(
            Verdict.DONE, "nothing to connect to"
        )
    finally:
        channel.adapter.close()
    return Result(
        "ok" if outcome.verdict == Verdict.DONE else "fault", f"channel {channel.name}", outcome.detail or "reachable"
    )
