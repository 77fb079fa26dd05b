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

from content import masking
from ledger.models import Control
from workflows.engine import control_flow, invalidation, reading, runs, sending, writing
from workflows.engine.node_tasks import NO_OUTPUT, Call, NodeTask, NodeUpdate
from workflows.engine.progress import Progress, Superseded
from workflows.language.graph import Edge, Node
from workflows.models import ONCE, NodeState, WorkflowRun

logger = logging.getLogger(__name__)

T = TypeVar("T")

AT_ONCE = {"read": 8, "ai": 2}
SLICE = 20.0  # then nothing more starts, and other jobs of the lane get their turn
WHILE_PAUSED = 15.0
RECHECK = 3600.0  # a waiting run is woken by its operations' events; this is only a safety net

HANDLERS: dict[str, Callable[[NodeTask], NodeUpdate | Call | None]] = {
    "trigger": control_flow.trigger,
    "condition": control_flow.condition,
    "loop": control_flow.loop,
    "read": reading.read,
    "ai": writing.write,
    "send": sending.send,
}


def advance(run_id: int) -> float | None:
    """Returns the seconds until it should be called again."""
    ticket, found = uuid4().hex, WorkflowRun.objects.filter(pk=run_id).select_related("workflow__agent", "version")
    if not found.filter(finished_at=None).update(ticket=ticket):
        if cancelled := found.filter(state=WorkflowRun.State.CANCELLED).first():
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


def _guarded(work: Callable[[], T]) -> T | NodeUpdate:
    """A fault in one node fails that node, where a person hears of it, and leaves the others running."""
    try:
        return work()
    except (Error, Superseded):
        raise
    except ValueError as problem:
        return NodeUpdate(NodeState.FAILED, f"{str(problem).rstrip('.')}.")
    except Exception as problem:
        logger.exception("A workflow's node raised an exception")
        return NodeUpdate(
            NodeState.FAILED, f"Sendoff itself failed, with {type(problem).__name__}; its log has the details."
        )


def _on_a_thread(call: Call) -> NodeUpdate:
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
        self.ready: list[tuple[NodeTask, Call]] = []
        self.flying: dict[Future[NodeUpdate], NodeTask] = {}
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
            self.flying = {future: task for future, task in self.flying.items() if not future.cancel()}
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
            if way != NodeState.RUNNING:
                return self._apply(NodeTask(self.progress, node, result), NodeUpdate(way))
        task, backing_off = NodeTask(self.progress, node, result), result.due_at and result.due_at > timezone.now()
        if result.settled or backing_off or (node.id, item) in self.calling:
            return None
        if not result.operation_id and not task.inputs_are_settled():
            return None
        outcome = _guarded(lambda: HANDLERS[node.type](task))
        if isinstance(outcome, NodeUpdate):
            self._apply(task, outcome)
        elif outcome:
            result.state, result.due_at = NodeState.RUNNING, None
            self.progress.touch(result)
            self.calling.add((node.id, item))
            self.ready.append((task, outcome))
        return None

    def _way_in(self, node: Node, item: int) -> str | None:
        """Whether a node runs, is skipped or is stopped. None while something before it is unsettled."""
        ways = {self._way_along(edge, item) for edge in node.incoming} or {NodeState.RUNNING}
        return next(way for way in (None, NodeState.STOPPED, NodeState.RUNNING, NodeState.SKIPPED) if way in ways)

    def _way_along(self, edge: Edge, item: int) -> str | None:
        if edge.when == "each":
            return NodeState.RUNNING
        if (before := self.progress.result(edge.source, item)) is None or not before.settled:
            return None
        if not before.has_output:
            return NodeState.STOPPED if before.halts else NodeState.SKIPPED
        taken = edge.source.type != "condition" or self.progress.value(before) == (edge.when == "true")
        return NodeState.RUNNING if taken else NodeState.SKIPPED

    def _call(self) -> None:
        ready, self.ready = self.ready, []
        if ready or self.flying:
            self.progress.save()
        if len(ready) == 1 and not self.flying:  # nothing else can move meanwhile, so it needs no thread
            return self._apply(ready[0][0], _guarded(ready[0][1]))
        self.flying |= {self.pools[task.node.type].submit(_on_a_thread, call): task for task, call in ready}
        return self._land()

    def _land(self) -> None:
        for future in wait(self.flying, return_when=FIRST_COMPLETED).done:
            self._apply(self.flying.pop(future), future.result())

    def _apply(self, task: NodeTask, update: NodeUpdate) -> None:
        node, result = task.node, task.result
        self.calling.discard((node.id, result.item))
        if update.state == NodeState.FAILED or update.channel:
            self._hand_over(node, update)
        is_news = result.outdated and invalidation.changes_output(task, update)
        result.state, result.detail, result.failed_on = update.state, masking.excerpt(update.detail), update.channel
        result.cost, result.attempts = result.cost + update.cost, result.attempts + update.attempts
        result.due_at = None if update.wait is None else timezone.now() + timedelta(seconds=update.wait)
        if update.output is not NO_OUTPUT:
            result.gaps = update.gaps
            self.progress.set_value(result, update.output)
        if result.settled:
            result.outdated = False
        self.progress.touch(result)
        if is_news:
            update.reopened += invalidation.outdate_users(task)
        if result.state == NodeState.FAILED and result.operation_id:
            update.reopened += invalidation.stop_descendants(task)
        for other, item in update.reopened:
            self._put([other], item)
        if result.settled or node.type == "loop":
            self._put(self.followers[node], result.item)

    def _hand_over(self, node: Node, update: NodeUpdate) -> None:
        """Once for a node, however many of its items fail."""
        others = (self.progress.result(node, item) for item in self.progress.items_of(node))
        if any(other and (other.state, other.failed_on) == (update.state, update.channel) for other in others):
            return
        what = f'the {node.type} node "{node.name}" failed'
        if update.channel:
            what += f" on the channel {update.channel}"
        if update.state != NodeState.FAILED:
            what += ", which refused it. The run went on without that source"
        self.progress.hand_over(f"{what}.", update.channel or None)

    def _rest(self, unfinished: bool) -> float | None:
        results, now = self.progress.results.values(), timezone.now()
        if unfinished or not all(result.settled for result in results):
            self.progress.save(state=WorkflowRun.State.RUNNING if unfinished else WorkflowRun.State.WAITING)
            waits = [(r.due_at - now).total_seconds() for r in results if r.due_at and not r.settled]
            return 0 if unfinished else max(min(waits, default=RECHECK), 0)
        states = {result.state for result in results}
        state = next(
            (str(state) for state in (NodeState.FAILED, NodeState.STOPPED) if state in states), WorkflowRun.State.DONE
        )
        self.progress.save(state=state, finished_at=now)
        return None
