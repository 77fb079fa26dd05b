"""Calls that have no effect and need no approval: reads and model calls."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from uuid import uuid4

from adapters.outcome import Outcome, Verdict
from content.masking import excerpt
from ledger.calls import budget, health, retry
from ledger.config import Limits
from ledger.reasons import describe
from ledger.transitions import Change, transact
from ledger.transitions.sending import GRACE

logger = logging.getLogger(__name__)

PATIENCE = 10.0


class Held(Exception):
    """No call was made. With `retry_after`, one may be possible then; without, a cap forbids it."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


def read(
    upstream: str,
    limits: Limits,
    attempt: Callable[[float], Outcome],
    *,
    run: budget.RunKey | None = None,
    cost: Decimal = Decimal(0),
) -> Outcome:
    """Make one logical call under the upstream's breaker and the run's caps. Call it outside any transaction.

    `attempt` gets its deadline on `time.monotonic()`. No wait longer than `PATIENCE` is slept: the outcome
    then comes back with `retry_after`, for the caller to store. Raises `Held` if not even one attempt may start.
    """
    return _Read(upstream, limits, attempt, run, cost).perform()


def charge(run: budget.RunKey, cost: Decimal) -> None:
    """Add a cost that is known only afterwards, such as a model's tokens."""
    transact(lambda change: budget.charge(budget.run(change, run), cost))


@dataclass
class _Read:
    upstream: str
    limits: Limits
    attempt: Callable[[float], Outcome]
    run: budget.RunKey | None
    cost: Decimal
    name: str = field(default_factory=lambda: f"read:{uuid4()}")
    last: Outcome | None = None

    def perform(self) -> Outcome:
        try:
            outcome = retry.in_place(self.limits.retry, self._try_once, PATIENCE)
        except Held as held:
            if self.last is None:
                raise
            outcome = replace(self.last, detail=f"{self.last.detail} {held}", retry_after=held.retry_after)
        transact(lambda change: self._leave(change, outcome))
        return outcome

    def _try_once(self) -> Outcome:
        transact(self._enter)
        try:
            outcome = self.attempt(time.monotonic() + self.limits.retry.timeout)
        except Exception as error:
            logger.exception("A read from %s raised an exception", self.upstream)
            outcome = Outcome(Verdict.UNKNOWN, f"The call raised {type(error).__name__}: {error}")
        self.last = replace(outcome, detail=excerpt(outcome.detail, 1000), reply=excerpt(outcome.reply))
        if outcome.verdict.throttled:
            self.last = replace(self.last, retry_after=transact(self._hold))
        return self.last

    def _hold(self, change: Change) -> float:
        assert self.last
        upstream = change.upstream(self.upstream)
        upstream.detail = self.last.detail
        return health.hold(change, upstream, self.limits, self.last)

    def _enter(self, change: Change) -> None:
        upstream = change.upstream(self.upstream)
        if change.control.paused or upstream.paused:
            raise Held(f"An admin has paused {self.upstream}.", 30)
        if upstream.hold_until and upstream.on_hold(change.now):
            raise Held(f"{self.upstream} is rate-limited.", (upstream.hold_until - change.now).total_seconds())
        if upstream.open_until and not health.admits(upstream, self.name, change.now):
            wait = max((upstream.open_until - change.now).total_seconds(), 1)
            raise Held(f"The breaker of {self.upstream} is open after repeated failures.", wait)
        if self.run and (cap := budget.spend(budget.run(change, self.run), self.cost)):
            raise Held(describe(cap))
        health.enter(upstream, self.name, change.later(self.limits.retry.timeout + PATIENCE + GRACE))

    def _leave(self, change: Change, outcome: Outcome) -> None:
        upstream = change.upstream(self.upstream)
        if outcome.verdict.blames_remote:
            upstream.detail = outcome.detail
        health.leave(change, upstream, self.limits.breaker, self.name, outcome.verdict)
