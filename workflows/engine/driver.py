"""Takes a run as far as it can go now. It waits for calls in flight, but never for a person or a long backoff."""

import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from django.db import Error, connection
from django.utils import timezone

from content.masking import excerpt
from ledger.models import Control
from workflows import runs
from workflows.engine import flow, reading, ripples, sending, writing
from workflows.engine.progress import Progress, Superseded
from workflows.engine.turns import NO_OUTPUT, Call, Ending, Turn
from workflows.language.graph import Edge, Node
from workflows.models import ONCE, Result, Run

logger = logging.getLogger(__name__)

T = TypeVar("T")
State = Result.State

AT_ONCE = {"read": 8, "ai": 2}
SLICE = 20.0  # then nothing more starts, and other jobs of the lane get their turn
WHILE_PAUSED = 15.0
RECHECK = 3600.0  # a waiting run is woken by its operations' events; this is only a safety net

HANDLERS: dict[str, Callable[[Turn], Ending | Call | None]] = {
    "trigger": flow.trigger,
    "condition": flow.condition,
    "loop": flow.loop,
    "read": reading.read,
    "ai": writing.write,
    "send": sending.send,
}


def advance(run_id: int) -> float | None:
    """Returns the seconds until it should be called again."""
    ticket, found = uuid4().hex, Run.objects.filter(pk=run_id).select_related("workflow__agent", "version")
    if not found.filter(finished_at=None).update(ticket=ticket):
        if cancelled := found.filter(state=Run.State.CANCELLED).first():
            runs.withdraw_operations(cancelled)
        return None
    if Control.objects.current().paused:
        return WHILE_PAUSED
    run = found.get()
    run.ticket = ticket
    try:
        return _Driver(Progress(run)).drive()
    except Superseded:
        return 0


def _guarded(work: Callable[[], T]) -> T | Ending:
    """A fault in one node fails that node, where a person hears of it, and leaves the others running."""
    try:
        return work()
    except (Error, Superseded):
        raise
    except ValueError as problem:
        return Ending(State.FAILED, f"{str(problem).rstrip('.')}.")
    except Exception as problem:
        logger.exception("A workflow's node raised an exception")
        return Ending(State.FAILED, f"Sendoff itself failed, with {type(problem).__name__}; its log has the details.")


def _on_a_thread(call: Call) -> Ending:
    try:
        return _guarded(call)
    finally:
        connection.close()


class _Driver:
    def __init__(self, progress: Progress) -> None:
        self.progress, self.graph, self.end = progress, progress.graph, time.monotonic() + SLICE
        self.agenda: list[tuple[int, int]] = []  # a heap of the ranks and items to look at
        self.listed: set[tuple[int, int]] = set()
        self.calling: set[tuple[str, int]] = set()
        self.ready: list[tuple[Turn, Call]] = []
        self.flying: dict[Future[Ending], Turn] = {}
        self.pools = {kind: ThreadPoolExecutor(size) for kind, size in AT_ONCE.items()}
        self.followers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.graph.order:
            for leader in {*node.parents, *self.graph.inputs(node), *node.body}:
                self.followers[leader].append(node)

    def drive(self) -> float | None:
        self._put(self.graph.order)
        try:
            while (self.agenda or self.ready or self.flying) and time.monotonic() < self.end:
                while self.agenda and time.monotonic() < self.end:
                    self.listed.remove(entry := heapq.heappop(self.agenda))
                    self._visit(self.graph.order[entry[0]], entry[1])
                self._call()
            unfinished = bool(self.agenda or self.ready or self.flying)
            self.flying = {future: turn for future, turn in self.flying.items() if not future.cancel()}
            while self.flying:
                self.progress.save()
                self._land()
        finally:
            for pool in self.pools.values():
                pool.shutdown(cancel_futures=True)
        return self._rest(unfinished)

    def _put(self, nodes: list[Node], item: int = ONCE) -> None:
        for node in nodes:
            for entry in {(node.rank, each) for each in self.progress.items_of(node, item)} - self.listed:
                self.listed.add(entry)
                heapq.heappush(self.agenda, entry)

    def _visit(self, node: Node, item: int) -> None:
        if (result := self.progress.result(node, item)) is None:
            if not (way := self._way_in(node, item)):
                return None
            result = self.progress.begin(node, item)
            if way != State.RUNNING:
                return self._apply(Turn(self.progress, node, result), Ending(way))
        turn, backing_off = Turn(self.progress, node, result), result.due_at and result.due_at > timezone.now()
        if result.settled or backing_off or (node.id, item) in self.calling:
            return None
        if not result.operation_id and not turn.inputs_are_settled():
            return None
        outcome = _guarded(lambda: HANDLERS[node.type](turn))
        if isinstance(outcome, Ending):
            self._apply(turn, outcome)
        elif outcome:
            result.state, result.due_at = State.RUNNING, None
            self.progress.touch(result)
            self.calling.add((node.id, item))
            self.ready.append((turn, outcome))
        return None

    def _way_in(self, node: Node, item: int) -> str | None:
        """Whether a node runs, is skipped or is stopped. None while something before it is unsettled."""
        ways = {self._way_along(edge, item) for edge in node.incoming} or {State.RUNNING}
        return next(way for way in (None, State.STOPPED, State.RUNNING, State.SKIPPED) if way in ways)

    def _way_along(self, edge: Edge, item: int) -> str | None:
        if edge.when == "each":
            return State.RUNNING
        if (before := self.progress.result(edge.source, item)) is None or not before.settled:
            return None
        if not before.has_output:
            return State.STOPPED if before.halts else State.SKIPPED
        taken = edge.source.type != "condition" or self.progress.value(before) == (edge.when == "true")
        return State.RUNNING if taken else State.SKIPPED

    def _call(self) -> None:
        ready, self.ready = self.ready, []
        if ready or self.flying:
            self.progress.save()
        if len(ready) == 1 and not self.flying:  # nothing else can move meanwhile, so it needs no thread
            return self._apply(ready[0][0], _guarded(ready[0][1]))
        self.flying |= {self.pools[turn.node.type].submit(_on_a_thread, call): turn for turn, call in ready}
        return self._land()

    def _land(self) -> None:
        for future in wait(self.flying, return_when=FIRST_COMPLETED).done:
            self._apply(self.flying.pop(future), future.result())

    def _apply(self, turn: Turn, ending: Ending) -> None:
        node, result = turn.node, turn.result
        self.calling.discard((node.id, result.item))
        if ending.state == State.FAILED or ending.channel:
            self._hand_over(node, ending)
        is_news = result.outdated and ripples.changes_output(turn, ending)
        result.state, result.detail, result.failed_on = ending.state, excerpt(ending.detail), ending.channel
        result.cost, result.attempts = result.cost + ending.cost, result.attempts + ending.attempts
        result.due_at = None if ending.wait is None else timezone.now() + timedelta(seconds=ending.wait)
        if ending.output is not NO_OUTPUT:
            result.gaps = ending.gaps
            self.progress.set_value(result, ending.output)
        if result.settled:
            result.outdated = False
        self.progress.touch(result)
        if is_news:
            ending.reopened += ripples.outdate_users(turn)
        if result.state == State.FAILED and result.operation_id:
            ending.reopened += ripples.stop_descendants(turn)
        for other, item in ending.reopened:
            self._put([other], item)
        if result.settled or node.type == "loop":
            self._put(self.followers[node], result.item)

    def _hand_over(self, node: Node, ending: Ending) -> None:
        """Once for a node, however many of its items fail."""
        others = (self.progress.result(node, item) for item in self.progress.items_of(node))
        if any(other and (other.state, other.failed_on) == (ending.state, ending.channel) for other in others):
            return
        what = f'the {node.type} node "{node.name}" failed'
        if ending.channel:
            what += f" on the channel {ending.channel}"
        if ending.state != State.FAILED:
            what += ", which refused it. The run went on without that source"
        self.progress.hand_over(f"{what}.", ending.channel or None)

    def _rest(self, unfinished: bool) -> float | None:
        results, now = self.progress.results.values(), timezone.now()
        if unfinished or not all(result.settled for result in results):
            self.progress.save(state=Run.State.RUNNING if unfinished else Run.State.WAITING)
            waits = [(r.due_at - now).total_seconds() for r in results if r.due_at and not r.settled]
            return 0 if unfinished else max(min(waits, default=RECHECK), 0)
        states = {result.state for result in results}
        state = next((str(state) for state in (State.FAILED, State.STOPPED) if state in states), Run.State.DONE)
        self.progress.save(state=state, finished_at=now)
        return None
