"""One job's view of a run: its results, the values that they hold, and the only way to store them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from adapters import exact
from content import intake, masking
from ledger.calls.budget import RunKey
from ledger.models import Event, Operation, Run, Step, Version
from ledger.states import State
from workflows.engine import edits, runs
from workflows.language.graph import Node
from workflows.language.references import spelled
from workflows.models import ONCE, NodeState, Result, WorkflowRun

EXCERPT = 1200  # characters
_MARGIN = 8192  # what is masked beyond the cut, which could otherwise leave half a secret


class Superseded(Exception):
    """The run was cancelled or retried, or another job has taken it over."""


class Progress:
    def __init__(self, run: WorkflowRun) -> None:
        self.run, self.graph = run, run.version.graph
        self.key: RunKey = (run.workflow.agent_id, run.name)
        self.results = {(result.node, result.item): result for result in run.results.defer("output", "excerpt")}
        self._values: dict[tuple[str, int], Any] = {}
        self._unsaved: dict[tuple[str, int], Result] = {}
        self._troubles: list[tuple[str, str | None]] = []
        self.to_revisit: list[tuple[Node, int]] = []  # nodes and items that a change to another has set going

    def result(self, node: Node, item: int) -> Result | None:
        """`item` is that of whoever asks; a node outside the loop has one result for all."""
        return self.results.get((node.id, item if node.loop else ONCE))

    def begin(self, node: Node, item: int) -> Result:
        result = self.results[node.id, item] = Result(run=self.run, node=node.id, item=item)
        self.touch(result)
        return result

    def value(self, result: Result) -> Any:
        if (result.node, result.item) not in self._values:
            self._values[result.node, result.item] = exact.loads(result.output)
        return self._values[result.node, result.item]

    def set_value(self, result: Result, value: Any) -> None:
        self._values[result.node, result.item] = value
        result.output, result.excerpt = exact.dumps(value).decode(), excerpt(value)

    @cached_property
    def operations(self) -> dict[UUID, Operation]:
        """Those that the run waited for when this job first asked."""
        awaited = [r.operation_id for r in self.results.values() if r.operation_id and not r.settled]
        return {operation.id: operation for operation in Operation.objects.load(id=awaited)}

    def items_of(self, node: Node, item: int = ONCE) -> Sequence[int]:
        """Those for which the node runs. Given an item, only that one."""
        if not node.loop:
            return [ONCE]
        if item != ONCE:
            return [item]
        if loop := self.result(node.loop, ONCE):
            return range(loop.items)
        return []

    @cached_property
    def hand_edits(self) -> list[tuple[Result, list[edits.Edit]]]:
        """The sends that a reviewer has edited, less those that ended unsent. Read again after each save."""
        versions = Version.objects.filter(operation__run=self.run.name, by_agent=False)
        unsent = [State.REJECTED, State.CANCELLED, State.EXPIRED]
        ids = set(versions.exclude(operation__state__in=unsent).values_list("operation_id", flat=True))
        sends = {result.operation_id: result for result in self.results.values() if result.operation_id}
        edited = [(result, edits.hand_edits(id)) for id, result in sends.items() if id in ids]
        return [(result, made) for result, made in edited if made]

    @cached_property
    def spans_a_restore(self) -> bool:
        """Unlike `Control.restored_at`, which an admin clears, this holds for as long as the run lasts."""
        since = Event.objects.filter(operation=None, seq__gt=self.run.due_at_seq, at__gte=self.run.due_at)
        return since.filter(kind="backup.restored").exists()

    def touch(self, result: Result) -> None:
        self._unsaved[result.node, result.item] = result

    def reopen(self, result: Result, *, outdated: bool = False) -> None:
        """Have a node that has ended run again, with fresh limits."""
        result.state, result.due_at = NodeState.RUNNING, None
        result.attempts, result.started_at = 0, timezone.now()
        result.outdated |= outdated
        self.touch(result)
        self.to_revisit.append((self.graph.nodes[result.node], result.item))

    def hand_over(self, what: str, channel: str | None = None) -> None:
        self._troubles.append((f"The workflow {self.run.workflow} needs a person: {what}", channel))

    def save(self, **run_fields: Any) -> None:
        """Store what has changed, as one. Raises `Superseded`."""
        with transaction.atomic():
            mine = WorkflowRun.objects.filter(pk=self.run.pk, ticket=self.run.ticket)
            if not mine.update(**run_fields or {"ticket": self.run.ticket}):
                raise Superseded
            known = [result for result in self._unsaved.values() if result.pk]
            Result.objects.bulk_create([result for result in self._unsaved.values() if not result.pk])
            for result in known:
                result.save()
            self._record_steps(self._unsaved.values())
            for subject, channel in self._troubles:
                runs.hand_over(intake.printable(subject), self.run.path, channel)
        for result in self._unsaved.values():
            vars(result).pop("output", None)  # as if deferred, so that the next save does not write it again
        self._unsaved, self._troubles = {}, []
        vars(self).pop("hand_edits", None)

    def _record_steps(self, results: Iterable[Result]) -> None:
        """For the ledger's summary of the run. A step's warning would reach every reviewer of it, so they have none."""
        recorded = [
            result
            for result in results
            if result.state == NodeState.FAILED
            or (result.has_output and self.graph.nodes[result.node].type in ("read", "ai"))
        ]
        if recorded:
            run, _ = Run.objects.get_or_create(agent_id=self.run.workflow.agent_id, name=self.run.name)
            steps = [Step(run=run, name=str(r), outcome=Step.Outcome(r.state), cost=round(r.cost, 6)) for r in recorded]
            changing = ["outcome", "cost", "recorded_at"]
            Step.objects.bulk_create(
                steps, update_conflicts=True, unique_fields=["run", "name"], update_fields=changing
            )


def excerpt(value: Any) -> str:
    """The start of an output, masked, so that a page of many nodes need not read their whole outputs."""
    room = EXCERPT

    def start_of(item: Any) -> Any:
        nonlocal room
        if isinstance(item, str):
            room -= len(item)
            return item[: EXCERPT + _MARGIN]
        room -= 4
        if isinstance(item, dict):
            # Masking needs a value's label, wherever in the object that stands.
            return {key: start_of(each) for key, each in item.items() if room > 0 or key in ("name", "key")}
        if isinstance(item, list):
            return [start_of(each) for each in item[:EXCERPT] if room > 0]
        return item

    text = spelled(masking.mask_value(start_of(value)))
    if len(text) > EXCERPT or room <= 0:
        return text[:EXCERPT] + "…"
    return text
