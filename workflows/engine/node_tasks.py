"""What a node's handler is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from django.utils import timezone

from adapters import exact
from content import intake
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
    reopened: list[tuple[Node, int]] = field(default_factory=list)  # other nodes that it has set going again


Call = Callable[[], NodeUpdate]  # goes to a remote, perhaps on a thread, and must not touch the `Progress`


def distinct(gaps: Iterable[Gap]) -> list[Gap]:
    return [list(gap) for gap in dict.fromkeys(map(tuple, gaps))]


@dataclass(frozen=True)
class NodeTask:
    """One node of a run, for one item."""

    progress: Progress
    node: Node
    result: Result

    def of(self, node: Node, item: int | None = None) -> "NodeTask | None":
        result = self.progress.result(node, self.result.item if item is None else item)
        return NodeTask(self.progress, node, result) if result else None

    def inputs(self) -> list["NodeTask"]:
        """The nodes that it refers to, less those on a branch that was not taken."""
        found = map(self.of, self.progress.graph.inputs(self.node))
        return [task for task in found if task and task.result.state != NodeState.SKIPPED]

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
        """Raises `BadValue` if it draws on several and all were down. To call the only one optional is to do without."""
        sources = [each for each in self.inputs() if each.node.type != "trigger"]
        count = sum(max(each.result.items, 1) for each in sources)
        if count > 1 and all(each._is_down() for each in sources):
            names = ", ".join(each.node.name for each in sources)
            raise BadValue(f"There is nothing to work from, since every source was unavailable: {names}")

    def _is_down(self) -> bool:
        if self.node.type == "loop" and self.result.items and self.result.settled:
            ends = [node for node in self.node.body if not node.outgoing]
            results = [self.progress.result(end, item) for end in ends for item in range(self.result.items)]
            return not any(result and result.state == NodeState.DONE for result in results)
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
        for task in map(self.of, self.progress.graph.targets(self.node, reference)):
            if task and (task.result.has_output or task.node is self.node.loop):
                return task
        raise BadValue(f"{reference} has no value, because its node was skipped or did not finish")

    def resolve(self, reference: Reference) -> Any:
        origin, steps = self.origin(reference), reference.steps
        if self.progress.graph.is_about_the_item(reference):
            index, count = self.result.item, origin.result.items
            item = self.progress.value(origin.result)[index]["item"]
            position = {"index": index, "number": index + 1, "count": count, "item": item}
            value = item if reference.head == "item" else position
        else:
            value = origin.output(with_payload=True)
            keyed = reference.head != "trigger" or steps[:1] in (("output",), (origin.node.output_key,))
            steps = steps[keyed:]
        try:
            return dig(value, steps)
        except BadValue as problem:
            raise BadValue(f"{reference} {problem}") from None

    def output(self, *, with_payload: bool = False) -> Any:
        value = self.progress.value(self.result)
        if self.result.state == NodeState.UNAVAILABLE:
            return Absent(value["warning"])
        if with_payload and self.result.operation_id:  # not copied, so that it goes when the operation is purged
            payload = Operation.objects.get(id=self.result.operation_id).current.payload
            return value | ({"payload": exact.loads(payload)} if payload else {})
        return value
