"""What a node's handler is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from django.utils import timezone

from adapters import exact
from content import intake, masking
from ledger.calls import retry
from ledger.config import Retry
from ledger.models import Operation
from workflows.engine.progress import Progress
from workflows.language import conditions, filling
from workflows.language.format import MAX_ITEMS
from workflows.language.graph import Node
from workflows.language.references import Absent, BadValue, Reference, as_json, described, dig, references_in
from workflows.models import NodeState, Result

Gap = list[str]  # a line for the recipient, which may be empty, and a warning for the reviewer
NO_OUTPUT: Any = object()


@dataclass
class NodeUpdate:
    state: str
    detail: str = ""
    output: Any = NO_OUTPUT
    gaps: list[Gap] = field(default_factory=list)
    cost: Decimal = Decimal(0)
    attempts: int = 0
    wait: float | None = None  # seconds until it is to be tried again
    channel: str = ""  # whose owner is told that it failed there


Call = Callable[[], NodeUpdate]  # goes to a remote, perhaps on a thread, and must not touch the `Progress`


def distinct(gaps: Iterable[Gap]) -> list[Gap]:
    return [list(gap) for gap in dict.fromkeys(map(tuple, gaps))]


@dataclass(frozen=True)
class NodeTask:
    """One node of a run, for one item."""

    progress: Progress
    node: Node
    result: Result

    def inputs(self) -> list["NodeTask"]:
        """The nodes that it refers to, less those on a branch that was not taken."""
        found = self.of(self.progress.graph.inputs(self.node), self.result.item)
        return [task for task in found if task.result.state != NodeState.SKIPPED]

    def of(self, nodes: Iterable[Node], item: int) -> list["NodeTask"]:
        """Those of these nodes that the run has reached."""
        results = ((node, self.progress.result(node, item)) for node in nodes)
        return [NodeTask(self.progress, node, result) for node, result in results if result]

    def of_last_nodes(self) -> list["NodeTask"]:
        """Of a loop: for every item, the nodes that give its output."""
        return [task for item in range(self.result.items) for task in self.of(self.node.last_nodes, item)]

    def writers(self) -> list["NodeTask"]:
        return [each for each in self.inputs() if each.node.type == "ai"]

    def is_written_by_a_model(self, path: intake.Path) -> bool:
        """Of a place in a send's payload."""
        template = self.node.config.payload
        for step in path:
            if isinstance(template, dict) and isinstance(step, str):
                template = template.get(step)
        sources = self.progress.graph.inputs(self.node, references_in(template))
        return any(source.type == "ai" for source in sources)

    def require_a_source(self) -> None:
        """Raises `BadValue` if all its sources were down. Only a send may do without its one optional source."""
        sources = [each for each in self.inputs() if each.node.type != "trigger"]
        if self.node.type == "send" and sum(max(each.result.items, 1) for each in sources) == 1:
            return
        if sources and all(each._is_down() for each in sources):
            names = ", ".join(each.node.name for each in sources)
            raise BadValue(f"There is nothing to work from, since every source was unavailable: {names}")

    def _is_down(self) -> bool:
        if self.result.items and self.result.settled:
            return all(task.result.state != NodeState.DONE for task in self.of_last_nodes())
        return self.result.state == NodeState.UNAVAILABLE

    def gaps(self) -> list[Gap]:
        # A loop's own gaps are those of all its items, and an item has only those of the list.
        behind = (task.gaps() if task.node is self.node.loop else task.result.gaps for task in self.inputs())
        return distinct(gap for gaps in behind for gap in gaps)

    def inputs_are_settled(self) -> bool:
        """They are not while a text is being rewritten, or a loop is being tried again."""
        return all(task.result.settled or task.node is self.node.loop for task in self.inputs())

    def may_wait(self, policy: Retry, attempts: int, wait: float) -> bool:
        """Whether the policy allows another attempt after that wait, given so many more than are on record."""
        time_left = policy.deadline - (timezone.now() - self.result.started_at).total_seconds()
        return retry.exhausted(policy, self.result.attempts + attempts, wait, time_left) is None

    def origin(self, reference: Reference) -> "NodeTask":
        for task in self.of(self.progress.graph.targets(self.node, reference), self.result.item):
            if task.result.has_output or task.node is self.node.loop:
                return task
        raise BadValue(f"{reference} has no value, because its node was skipped or did not finish")

    def resolve(self, reference: Reference) -> Any:
        origin, graph = self.origin(reference), self.progress.graph
        if not graph.is_about_the_item(reference):
            return dig(origin.output(with_payload=True), graph.steps_into_output(reference), reference)
        index = self.result.item
        value = self.progress.value(origin.result)[index]["item"]
        if reference.head == "loop":
            value = {"index": index, "number": index + 1, "count": origin.result.items, "item": value}
        return dig(value, reference.steps, reference)

    def output(self, *, with_payload: bool = False) -> Any:
        value = self.progress.value(self.result)
        if self.result.state == NodeState.UNAVAILABLE:
            return Absent(value["warning"])
        if with_payload and self.result.operation_id:  # not copied, so that it goes when the operation is purged
            payload = Operation.objects.get(id=self.result.operation_id).current.payload
            if payload:
                return value | {"payload": exact.loads(payload)}
        return value

    def record(self, update: NodeUpdate) -> None:
        result = self.result
        result.state = update.state
        result.detail = masking.excerpt(update.detail)
        result.failed_on = update.channel
        result.cost += update.cost
        result.attempts += update.attempts
        result.due_at = None if update.wait is None else timezone.now() + timedelta(seconds=update.wait)
        result.outdated &= not result.settled
        if update.output is not NO_OUTPUT:
            result.gaps = update.gaps
            self.progress.set_value(result, update.output)
        self.progress.touch(result)


def trigger(task: NodeTask) -> NodeUpdate:
    run = task.progress.run
    local = run.due_at.astimezone(ZoneInfo(task.node.config.timezone or "UTC"))
    moment = {"date": local.date().isoformat(), "time": local.isoformat(timespec="seconds")}
    return NodeUpdate(NodeState.DONE, output=moment | exact.loads(run.input))


def condition(task: NodeTask) -> NodeUpdate:
    config = task.node.config
    left, right = (filling.value(side, task.resolve) for side in (config.left, config.right))
    try:
        return NodeUpdate(NodeState.DONE, output=conditions.holds(config.operator, left, right), gaps=task.gaps())
    except ValueError as problem:
        raise BadValue(f"The condition {problem}") from None


def loop(task: NodeTask) -> NodeUpdate | None:
    """While its items run, its output is the list of them; at the end each gets its output or its error."""
    count = task.result.items
    if not count:
        return _open(task)
    # From the far end, where an unsettled one is soonest found.
    results = (task.progress.result(node, item) for node in task.node.body[::-1] for item in reversed(range(count)))
    if not all(result and result.settled for result in results):
        return None
    entries, gaps = [], task.gaps()
    for item, entry in enumerate(task.progress.value(task.result)):
        outcome, item_gaps = _outcome(task, item)
        entries.append({"item": entry["item"]} | outcome)
        gaps += item_gaps
    missed = sum("error" in entry for entry in entries)
    if not missed:
        return NodeUpdate(NodeState.DONE, output=entries, gaps=distinct(gaps))
    line = f"{missed} of {count} items of {task.node.name} could not be completed."
    if missed == count:  # what follows must not pass nothing off as a result
        return NodeUpdate(NodeState.STOPPED, line, entries, task.gaps())
    return NodeUpdate(NodeState.DONE, line, entries, distinct([*gaps, [line, line]]))


def _open(task: NodeTask) -> NodeUpdate:
    items = filling.value(task.node.templates["items"], task.resolve)
    if isinstance(items, Absent):
        return NodeUpdate(NodeState.UNAVAILABLE, items.warning, as_json(items), task.gaps())
    if not isinstance(items, list):
        raise BadValue(f"items must be a list, but is {described(items)}")
    items = items[: task.node.config.first]
    if len(items) > MAX_ITEMS:
        raise BadValue(f"items is a list of {len(items):,}, and the limit is {MAX_ITEMS}; set first to take only some")
    task.result.items = len(items)
    state = NodeState.WAITING if items else NodeState.DONE
    return NodeUpdate(state, output=[{"item": item} for item in items], gaps=task.gaps())


def _outcome(loop: NodeTask, item: int) -> tuple[dict[str, Any], list[Gap]]:
    for task in loop.of(loop.node.body, item):
        if task.result.halts:
            return {"error": f"{task.node.name} {task.result.state}."}, []
    ends = [task for task in loop.of(loop.node.last_nodes, item) if task.result.has_output]
    output: Any = {task.node.id: loop.progress.value(task.result) for task in ends}
    if len(loop.node.last_nodes) == 1:
        output = next(iter(output.values()), None)
    return {"output": output}, [gap for task in ends for gap in task.result.gaps]
