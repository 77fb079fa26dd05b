"""Takes a run as far as it can go now. It waits for calls in flight, but never for a person or a long backoff."""

import heapq
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import TypeVar
from uuid import uuid4

from django.db import Error, connection
from django.utils import timezone

from adapters import exact
from approvals.config import config
from ledger.models import Control, Operation
from workflows.engine import node_tasks, reading, runs, sending, writing
from workflows.engine.node_tasks import NO_OUTPUT, Call, NodeTask, NodeUpdate
from workflows.engine.progress import Progress, Superseded
from workflows.language.graph import Edge, Node
from workflows.models import ONCE, NodeState, WorkflowRun

logger = logging.getLogger(__name__)

T = TypeVar("T")

AT_ONCE = {"read": 8, "ai": 2}
SLICE = 20.0  # then nothing more starts, and other slow jobs get their turn
WHILE_PAUSED = 15.0
RECHECK = 3600.0  # a waiting run is woken by its operations' events; this is only a safety net

HANDLERS: dict[str, Callable[[NodeTask], NodeUpdate | Call | None]] = {
    "trigger": node_tasks.trigger,
    "condition": node_tasks.condition,
    "loop": node_tasks.loop,
    "read": reading.read,
    "ai": writing.write,
    "send": sending.send,
}


def changes_output(task: NodeTask, update: NodeUpdate) -> bool:
    if update.output is NO_OUTPUT or update.state == NodeState.WAITING:
        return False
    notes_before, notes_now = ([line for line, _ in gaps] for gaps in (task.result.gaps, update.gaps))
    return notes_before != notes_now or task.result.output != exact.dumps(update.output).decode()


def outdate_users(task: NodeTask) -> None:
    """What was made from its old output is made again, and a proposal that still waits is revised.

    A condition is not decided again, and a loop keeps its list: sends may have left on the strength of them.
    """
    progress = task.progress
    for node in progress.graph.users[task.node]:
        if node.type == "condition" or not _leads_to_an_unsent_send(progress, node):
            continue
        for item in progress.items_of(node, task.result.item):
            result = progress.result(node, item)
            if result is None or result.items:
                continue
            if node.type == "send" and not result.settled:
                result.outdated = True
                progress.touch(result)
            elif node.type != "send" and result.has_output:
                progress.reopen(result, outdated=True)
                loop = node.loop and progress.result(node.loop, ONCE)
                if loop and loop.settled:
                    progress.reopen(loop, outdated=True)


def _leads_to_an_unsent_send(progress: Progress, start: Node) -> bool:
    sends = [node for node in (start, *(start.loop or start).descendants()) if node.type == "send"]
    results = (progress.result(node, item) for node in sends for item in progress.items_of(node) or [ONCE])
    return any(result is None or not result.settled for result in results)


def stop_descendants(task: NodeTask) -> None:
    """They may have begun while the send looked like a success."""
    progress = task.progress
    for node in task.node.descendants():
        for item in progress.items_of(node, task.result.item):
            result = progress.result(node, item) or progress.begin(node, item)
            if result.settled:
                continue
            if result.operation_id:
                runs.withdraw(progress.run, Operation.objects.get(id=result.operation_id))
            else:
                result.state, result.due_at = NodeState.STOPPED, None
                progress.touch(result)
                progress.to_revisit += [(child, item) for child in node.children]


def advance(run_id: int) -> float | None:
    """Returns the seconds until it should be called again."""
    ticket = uuid4().hex
    found = WorkflowRun.objects.filter(pk=run_id).select_related("workflow__agent", "version")
    if not found.unfinished().update(ticket=ticket):
        for cancelled in found.filter(state=WorkflowRun.State.CANCELLED):
            runs.withdraw_operations(cancelled)
        return None
    if Control.objects.get().paused:
        return WHILE_PAUSED
    run = found.get()
    if config().unusable and _needs_what_is_unusable(run):
        return WHILE_PAUSED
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
        detail = f"Sendoff itself failed, with {type(problem).__name__}; its log has the details."
        return NodeUpdate(NodeState.FAILED, detail)


def _on_a_thread(call: Call) -> NodeUpdate:
    with closing(connection):
        return _guarded(call)


def _needs_what_is_unusable(run: WorkflowRun) -> bool:
    """A secret that is missing says nothing about the run, so it waits as in a pause."""
    graph = run.version.graph
    parts = {f"channels.{node.config.channel}" for kind in ("read", "send") for node in graph.of_type(kind)}
    parts |= {f"models.{node.config.model or config().first_model}" for node in graph.of_type("ai")}
    return not parts.isdisjoint(config().unusable)


class _Driver:
    def __init__(self, progress: Progress) -> None:
        self.progress, self.graph = progress, progress.graph
        self.end = time.monotonic() + SLICE
        self.agenda: list[tuple[int, int]] = []  # a heap of the ranks and items to look at
        self.listed: set[tuple[int, int]] = set()
        self.calling: set[tuple[str, int]] = set()
        self.ready: list[tuple[NodeTask, Call]] = []
        self.in_flight: dict[Future[NodeUpdate], NodeTask] = {}
        self.pools = {kind: ThreadPoolExecutor(size) for kind, size in AT_ONCE.items()}
        self.followers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.graph.order:
            for leader in {*node.parents, *self.graph.inputs(node), *node.body}:
                self.followers[leader].append(node)

    def drive(self) -> float | None:
        self._put(self.graph.order)
        try:
            while (self.agenda or self.ready or self.in_flight) and time.monotonic() < self.end:
                while self.agenda and time.monotonic() < self.end:
                    rank, item = heapq.heappop(self.agenda)
                    self.listed.remove((rank, item))
                    self._visit(self.graph.order[rank], item)
                self._call()
                if Control.objects.get().revision != config().revision:
                    break  # the next run of this job takes the new one up
            unfinished = bool(self.agenda or self.ready or self.in_flight)
            self.in_flight = {future: task for future, task in self.in_flight.items() if not future.cancel()}
            while self.in_flight:
                self.progress.save()
                self._collect()
        finally:
            for pool in self.pools.values():
                pool.shutdown(cancel_futures=True)
        return self._finish(unfinished)

    def _put(self, nodes: list[Node], item: int = ONCE) -> None:
        for node in nodes:
            for entry in {(node.rank, each) for each in self.progress.items_of(node, item)} - self.listed:
                self.listed.add(entry)
                heapq.heappush(self.agenda, entry)

    def _visit(self, node: Node, item: int) -> None:
        result = self.progress.result(node, item)
        if result is None:
            state = self._first_state(node, item)
            if state is None:
                return
            result = self.progress.begin(node, item)
            if state != NodeState.RUNNING:
                self._apply(NodeTask(self.progress, node, result), NodeUpdate(state))
        if result.settled or (node.id, item) in self.calling or (result.due_at and result.due_at > timezone.now()):
            return
        task = NodeTask(self.progress, node, result)
        if not result.operation_id and not task.inputs_are_settled():
            return
        outcome = _guarded(lambda: HANDLERS[node.type](task))
        if isinstance(outcome, NodeUpdate):
            self._apply(task, outcome)
        elif outcome:
            result.state, result.due_at = NodeState.RUNNING, None
            self.progress.touch(result)
            self.calling.add((node.id, item))
            self.ready.append((task, outcome))

    def _first_state(self, node: Node, item: int) -> str | None:
        """Whether a node runs, is skipped or is stopped. None while something before it is unsettled."""
        states = {self._state_along(edge, item) for edge in node.incoming} or {NodeState.RUNNING}
        return min(states, key=[None, NodeState.STOPPED, NodeState.RUNNING, NodeState.SKIPPED].index)

    def _state_along(self, edge: Edge, item: int) -> NodeState | None:
        if edge.when == "each":
            return NodeState.RUNNING
        before = self.progress.result(edge.source, item)
        if before is None or not before.settled:
            return None
        if before.halts:
            return NodeState.STOPPED
        if before.has_output and (
            edge.source.type != "condition" or self.progress.value(before) == (edge.when == "true")
        ):
            return NodeState.RUNNING
        return NodeState.SKIPPED

    def _call(self) -> None:
        ready, self.ready = self.ready, []
        if ready or self.in_flight:
            self.progress.save()
        if len(ready) == 1 and not self.in_flight:  # nothing else can move meanwhile, so it needs no thread
            task, call = ready[0]
            self._apply(task, _guarded(call))
        else:
            self.in_flight |= {self.pools[task.node.type].submit(_on_a_thread, call): task for task, call in ready}
            self._collect()

    def _collect(self) -> None:
        for future in wait(self.in_flight, return_when=FIRST_COMPLETED).done:
            self._apply(self.in_flight.pop(future), future.result())

    def _apply(self, task: NodeTask, update: NodeUpdate) -> None:
        node, result = task.node, task.result
        self.calling.discard((node.id, result.item))
        if update.state == NodeState.FAILED or update.channel:
            self._hand_over(node, update)
        has_new_output = result.outdated and changes_output(task, update)
        task.record(update)
        if has_new_output:
            outdate_users(task)
        if result.state == NodeState.FAILED and result.operation_id:
            stop_descendants(task)
        while self.progress.to_revisit:
            other, item = self.progress.to_revisit.pop()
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

    def _finish(self, unfinished: bool) -> float | None:
        if unfinished:
            self.progress.save(state=WorkflowRun.State.RUNNING)
            return 0
        results, now = self.progress.results.values(), timezone.now()
        if not all(result.settled for result in results):
            self.progress.save(state=WorkflowRun.State.WAITING)
            waits = [(r.due_at - now).total_seconds() for r in results if r.due_at and not r.settled]
            return max(min(waits, default=RECHECK), 0)
        halted = [result.state for result in results if result.halts]
        # A run's states have the same names, and "failed" sorts before "stopped".
        self.progress.save(state=min(halted, default=WorkflowRun.State.DONE), finished_at=now)
        return None
