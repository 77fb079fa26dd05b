"""One job's view of a run: its results, the values that they hold, and the only way to store them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import transaction

from adapters import exact, intake
from ledger import reading
from ledger.calls.budget import RunKey
from ledger.models import Event, Operation, Step
from ledger.models import Run as LedgerRun
from sendoff.workflows import runs
from sendoff.workflows.engine.glimpses import glimpse
from sendoff.workflows.language.graph import Node
from sendoff.workflows.models import ONCE, Result, Run

_STEP_OUTCOMES: dict[str, str] = {
    Result.State.DONE: Step.Outcome.DONE,
    Result.State.UNAVAILABLE: Step.Outcome.UNAVAILABLE,
    Result.State.FAILED: Step.Outcome.FAILED,
}


class Superseded(Exception):
    """The run was cancelled or retried, or another job has taken it over."""


class Progress:
    def __init__(self, run: Run) -> None:
        self.run, self.graph = run, run.version.graph
        self.key: RunKey = (run.workflow.agent_id, run.name)
        self.results = {(result.node, result.item): result for result in run.results.defer("output", "glimpse")}
        self._values: dict[tuple[str, int], Any] = {}
        self._unsaved: dict[tuple[str, int], Result] = {}
        self._troubles: list[tuple[str, str | None]] = []

    def result(self, node: Node, item: int) -> Result | None:
        """`item` is that of whoever asks; a node outside the loop has one result for all."""
        return self.results.get((node.id, item if node.loop else ONCE))

    def begin(self, node: Node, item: int) -> Result:
        result = self.results[node.id, item] = Result(run=self.run, node=node.id, item=item)
        self.touch(result)
        return result

    def value(self, result: Result) -> Any:
        if (key := (result.node, result.item)) not in self._values:
            self._values[key] = exact.loads(result.output)
        return self._values[key]

    def set_value(self, result: Result, value: Any) -> None:
        self._values[result.node, result.item] = value
        result.output, result.glimpse = exact.dumps(value).decode(), glimpse(value)

    @cached_property
    def operations(self) -> dict[UUID, Operation]:
        """Those that the run waited for when this job first asked."""
        awaited = [r.operation_id for r in self.results.values() if r.operation_id and not r.settled]
        return {operation.id: operation for operation in reading.operations(awaited)} if awaited else {}

    @cached_property
    def spans_a_restore(self) -> bool:
        """Unlike `Control.restored_at`, which an admin clears, this holds for as long as the run lasts."""
        since = Event.objects.filter(operation=None, seq__gt=self.run.due_at_seq, at__gte=self.run.due_at)
        return since.filter(kind="backup.restored").exists()

    def touch(self, result: Result) -> None:
        self._unsaved[result.node, result.item] = result

    def hand_over(self, what: str, channel: str | None = None) -> None:
        self._troubles.append((f"The workflow {self.run.workflow} needs a person: {what}", channel))

    def save(self, **run_fields: Any) -> None:
        """Store what has changed, as one. Raises `Superseded`."""
        with transaction.atomic():
            mine = Run.objects.filter(pk=self.run.pk, ticket=self.run.ticket)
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

    @cached_property
    def _ledger_run(self) -> LedgerRun:
        return LedgerRun.objects.get_or_create(agent_id=self.key[0], name=self.key[1])[0]

    def _record_steps(self, results: Iterable[Result]) -> None:
        """For the ledger's summary of the run. A step's warning would reach every reviewer of it, so they have none."""
        calls = [r for r in results if r.state in _STEP_OUTCOMES and self.graph.nodes[r.node].type in ("read", "ai")]
        steps = [
            Step(run=self._ledger_run, name=str(r), outcome=_STEP_OUTCOMES[r.state], cost=round(r.cost, 6))
            for r in calls
        ]
        changing = ["outcome", "cost", "recorded_at"]
        Step.objects.bulk_create(steps, update_conflicts=True, unique_fields=["run", "name"], update_fields=changing)
