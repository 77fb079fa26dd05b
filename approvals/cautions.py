"""The warnings that travel with an operation to every reviewer and to its agent."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from approvals.explanations import late_arrivals
from ledger.models import Operation, Step

POSSIBLY_SENT = (
    "Possibly already sent: Sendoff was restored from a backup, and has no record of what it did after that."
)

MAX_OF_A_RUN = 50


def warnings_for(operations: Sequence[Operation]) -> dict[UUID, list[str]]:
    """The agent's own, those of its run's steps, and the mark that a restore leaves."""
    of_runs = _warnings_of_runs([operation for operation in operations if operation.run])
    found = {}
    for operation in operations:
        warnings = [*operation.warnings, *late_arrivals(operation), *of_runs[operation.agent_id, operation.run]]
        if operation.possibly_sent:
            warnings.insert(0, POSSIBLY_SENT)
        found[operation.id] = list(dict.fromkeys(warnings))
    return found


def _warnings_of_runs(operations: Sequence[Operation]) -> dict[tuple[int, str | None], list[str]]:
    found: dict[tuple[int, str | None], list[str]] = defaultdict(list)
    if not operations:
        return found
    agents = {operation.agent_id for operation in operations}
    steps = Step.objects.filter(run__agent__in=agents, run__name__in={operation.run for operation in operations})
    for agent, run, warning in (
        steps.exclude(warning="").order_by("id").values_list("run__agent", "run__name", "warning")
    ):
        found[agent, run].append(warning)
    for warnings in found.values():
        if len(warnings) > MAX_OF_A_RUN + 1:
            warnings[MAX_OF_A_RUN:] = [f"{len(warnings) - MAX_OF_A_RUN:,} more steps of this run have warnings."]
    return found
