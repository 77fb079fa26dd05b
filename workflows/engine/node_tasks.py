"""What a node's handler is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.utils import timezone

from adapters import exact
from content import intake, masking
from ledger.calls import retry
from ledger.config import Retry
from ledger.models import Operation
from workflows.engine.progress import Progress
from workflows.language.graph import Node
from workflows.language.references import Absent, BadValue, Reference, dig, references_in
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
