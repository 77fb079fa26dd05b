"""The delivery loop. The ledger is its queue; one transaction records what has finished and claims what fits."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from uuid import UUID

from django.db import Error, InterfaceError, OperationalError, connection

from adapters.outcome import Finding, Outcome, Report
from ledger.config import config, one_configuration
from ledger.delivery import claims, due, lookups, performing, results
from ledger.delivery.claims import Gate
from ledger.delivery.due import Survey, survey
from ledger.sql.database import Listener
from ledger.states import State
from ledger.transitions import Change, sending, transact

logger = logging.getLogger(__name__)

POLL = 0.05  # for short waits between attempts
# For each send that was just started. A transaction begun at once would share the interpreter with all of them,
# hold its locks for longer, and record only the first few results.
HEAD_START, MAX_HEAD_START = 0.0003, 0.02
QUIET_AFTER = 3.0
BUSY_SURVEY = 0.05  # while results keep coming, their own channels are refilled without asking
TIMER_INTERVAL = 0.5
# Threads start only when none is idle. The channels' `concurrency` is the real bound, so none can starve another.
MAX_THREADS = 10_000
REST_AFTER_FAULT = 5.0
# Follow-ups share the provider's rate limit with sends, so they go one by one, and slower while there is more to send.
FOLLOW_UP_PAUSE, BUSY_FOLLOW_UP_PAUSE = 1.0, 5.0
_AWAY = (OperationalError, InterfaceError)

Answer = Finding | Report | Outcome  # to a look-up or a follow-up


@dataclass
class _Work:
    """What goes into one transaction. Outcomes and findings are the oldest in their queues."""

    outcomes: list[tuple[claims.Claim, Outcome]] = field(default_factory=list)
    findings: list[tuple[lookups.Search, Answer]] = field(default_factory=list)
    sendable: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)
    unconfirmed: set[str] = field(default_factory=set)

    def parts(self) -> Iterator["_Work"]:
        yield from (_Work(outcomes=[outcome]) for outcome in self.outcomes)
        yield from (_Work(findings=[finding]) for finding in self.findings)
        yield from (_Work(sendable={name}) for name in self.sendable)
        yield from (_Work(doubtful={name}) for name in self.doubtful)
        yield from (_Work(unconfirmed={name}) for name in self.unconfirmed)


class Worker:
    def __init__(self, gate: Gate, name: str) -> None:
        if gate is None:
            raise TypeError("a worker sends nothing without a gate")
        self.gate, self.name = gate, name
        self._pool = ThreadPoolExecutor(MAX_THREADS, "send")
        self._wake, self._stopping = threading.Event(), False
        self._in_flight: dict[UUID, claims.Claim] = {}
        self._searching: Counter[str] = Counter()
        self._outcomes: deque[tuple[claims.Claim, Outcome]] = deque()
        self._findings: deque[tuple[lookups.Search, Answer]] = deque()
        self._followed_up: dict[str, float] = {}
        self._rest_until: dict[str, float] = {}
        self._renewed = self._timed = self._surveyed = self._worked = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._in_flight or self._searching.total())

    def stop(self) -> None:
        """Start nothing new. `run` returns once the sends in flight are recorded. Safe in a signal handler."""
        self._stopping = True

    def run(self) -> None:
        listener = Listener(self._wake.set)
        listener.wanted.set()
        while not self._stopping:
            self._turn()
        longest = max((claim.channel.config.retry.timeout for claim in self._in_flight.values()), default=0)
        give_up = time.monotonic() + longest + 2 * sending.GRACE
        while self._in_flight and time.monotonic() < give_up:
            self._turn()
        listener.close()
        self._pool.shutdown(wait=False)

    def _turn(self) -> None:
        self._wake.clear()
        try:
            if self.step():
                self._worked = time.monotonic()
            else:
                self._wake.wait(POLL if time.monotonic() - self._worked < QUIET_AFTER else TIMER_INTERVAL)
        except Exception as error:
            # Results stay queued until they are committed, so nothing is lost while the database is away.
            logger.error("The worker could not record or claim work: %s", error, exc_info=not isinstance(error, Error))
            connection.close()
            time.sleep(0.5)

    @one_configuration()
    def step(self) -> bool:
        """Do what is due now. True if there may be more at once."""
        now = time.monotonic()
        if self._in_flight and now - self._renewed >= config().lease / 4:
            transact(lambda change: due.renew(change, list(self._in_flight.values())))
            self._renewed = now
        more = False
        # Straight after the renewal: the exchange can wait for a lock until this worker's own leases look ended.
        if now - self._timed >= TIMER_INTERVAL and not self._stopping:
            overdue = due.overdue()
            self._timed = now if len(overdue) < due.AT_ONCE else 0
            for claim, _ in self._outcomes.copy():  # their leases may have ended while the database was away
                overdue.pop(claim.operation.id, None)
            if overdue:
                transact(lambda change: due.run_out(change, self.gate, overdue))
                more = True
        return self._exchange() or more

    def _exchange(self) -> bool:
        outcomes, now = list(self._outcomes.copy()), time.monotonic()
        found = Survey()
        if not self._stopping and (not outcomes or now - self._surveyed >= BUSY_SURVEY):
            found, self._surveyed = survey(), now
        freed = set() if self._stopping else {claim.channel.name for claim, _ in outcomes}
        resting = self._resting()
        work = _Work(
            outcomes,
            list(self._findings.copy()),
            sendable=(found.sendable | freed) - resting,
            doubtful={name for name in found.doubtful - resting if self._searching[name] < lookups.AT_ONCE},
            unconfirmed={name for name, busy in found.unconfirmed.items() if self._may_follow_up(name, busy)} - resting,
        )
        if work == _Work():
            return False
        try:
            return self._commit(work)
        except _AWAY:
            raise
        except Exception:
            return any([self._commit_alone(part) for part in work.parts()])  # noqa: C419 - all must run

    def _commit(self, work: _Work) -> bool:
        def apply(change: Change) -> tuple[list[claims.Claim], list[lookups.Search], bool, float]:
            began, started, searches = time.monotonic(), [], []
            routes = config().routes  # a newer revision may lack a channel that the survey found
            usable = routes.keys() - config().unusable_channels
            change.upstreams(work.sendable | {claim.channel.name for claim, _ in work.outcomes})
            change.require_current_config()
            results.record(change, self.gate, [(claim.attempt, outcome) for claim, outcome in work.outcomes], self.name)
            for search, answer in work.findings:
                if isinstance(answer, Finding):
                    lookups.record(change, self.gate, search, answer, self.name)
                else:
                    lookups.record_asked(change, search, answer)
            for name in work.unconfirmed & usable:
                change.flush()
                searches += lookups.claim_follow_up(change, routes[name])
            for name in work.doubtful & usable:
                change.flush()
                searches += lookups.claim(change, routes[name], lookups.AT_ONCE - self._searching[name])
            for name in sorted(work.sendable & usable):
                change.flush()
                started += claims.claim(change, self.gate, routes[name], self.name, self.name)
            return started, searches, change.moved or bool(work.doubtful), began

        started, searches, more, claimed = transact(apply)
        self._followed_up |= dict.fromkeys(work.unconfirmed, time.monotonic())
        self._forget(work)
        self._launch(started, searches, claimed)
        if len(started) > 1:
            time.sleep(min(HEAD_START * len(started), MAX_HEAD_START))
        return more

    def _commit_alone(self, part: _Work) -> bool:
        """One bad row must not stop every channel. A result that cannot be recorded ends as unknown with its lease."""
        try:
            return self._commit(part)
        except _AWAY:
            raise
        except Exception:
            logger.exception("The worker set aside work that it could not commit")
            self._forget(part)
            channels = part.sendable | part.doubtful | part.unconfirmed
            self._rest_until |= dict.fromkeys(channels, time.monotonic() + REST_AFTER_FAULT)
            return False

    def _may_follow_up(self, name: str, busy: bool) -> bool:
        pause = BUSY_FOLLOW_UP_PAUSE if busy else FOLLOW_UP_PAUSE
        return time.monotonic() - self._followed_up.get(name, 0) >= pause

    def _resting(self) -> set[str]:
        return {name for name, until in self._rest_until.items() if time.monotonic() < until}

    def _forget(self, work: _Work) -> None:
        for _ in work.outcomes:
            del self._in_flight[self._outcomes.popleft()[0].attempt.id]
        for _ in work.findings:
            self._searching[self._findings.popleft()[0].channel.name] -= 1

    def _launch(self, started: Iterable[claims.Claim], searches: Iterable[lookups.Search], claimed: float) -> None:
        lease = config().lease
        if not self._in_flight:
            self._renewed = claimed
        for claim in started:
            self._in_flight[claim.attempt.id] = claim
            self._pool.submit(self._report, self._outcomes, claim, performing.send, claimed, lease)
        for search in searches:
            self._searching[search.channel.name] += 1
            ask = performing.follow_up if search.operation.state == State.SENT else performing.look_up
            self._pool.submit(self._report, self._findings, search, ask)

    def _report(
        self, queue: deque, task: claims.Claim | lookups.Search, call: Callable[..., object], *args: float
    ) -> None:
        queue.append((task, call(task.operation, task.channel, *args)))
        self._wake.set()
