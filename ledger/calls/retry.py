"""The one retry policy. A send stores its waits; a read sleeps through the short ones, with tenacity."""

import random
from collections.abc import Callable

from tenacity import RetryCallState, Retrying, retry_if_result

from adapters.outcome import Outcome
from ledger.config import Limits, Retry
from ledger.reasons import Code, Reason, reason

MAX_BACKOFF = 900
MAX_HOLD = 86400


def backoff(first: float, failures: int, longest: float = MAX_BACKOFF) -> float:
    """The wait after so many failures: doubling from `first`, plus up to a quarter as jitter."""
    doublings = min(max(failures - 1, 0), 64)
    return min(first * 2**doublings, max(first, longest)) * random.uniform(1, 1.25)


def short_backoff(limits: Limits, failures: int) -> float:
    """For waits that no count of attempts ends: a remote that is back is noticed within one cooldown."""
    return backoff(limits.retry.backoff, failures, min(limits.breaker.cooldown, MAX_BACKOFF))


def wait_after(policy: Retry, attempts: int, outcome: Outcome) -> float:
    """Never less than the remote asked for."""
    return max(backoff(policy.backoff, attempts), outcome.retry_after or 0)


def exhausted(policy: Retry, attempts: int, wait: float, time_left: float) -> Reason | None:
    """Why no further attempt may follow, if none may."""
    if attempts >= policy.attempts:
        return reason(Code.ATTEMPT_LIMIT, attempts=policy.attempts)
    if wait >= time_left:
        return reason(Code.DEADLINE_NEAR, seconds=policy.deadline)
    return None


def in_place(policy: Retry, attempt: Callable[[], Outcome], patience: float) -> Outcome:
    """Repeat a call that is safe to repeat, sleeping between attempts, but never longer than `patience` at once."""

    def last(state: RetryCallState) -> Outcome:
        assert state.outcome
        return state.outcome.result()

    def stop(state: RetryCallState) -> bool:
        time_left = policy.deadline - (state.seconds_since_start or 0)
        wait = state.upcoming_sleep
        return wait > patience or exhausted(policy, state.attempt_number, wait, time_left) is not None

    return Retrying(
        retry=retry_if_result(lambda outcome: outcome.verdict.retryable),
        wait=lambda state: wait_after(policy, state.attempt_number, last(state)),
        stop=stop,
        retry_error_callback=last,
    )(attempt)
