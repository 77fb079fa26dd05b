"""The warnings that travel with an operation to every reviewer and to its agent."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from ledger.models import Operation
from ledger.sql import rows

POSSIBLY_SENT = (
    "Possibly already sent: Sendoff was restored from a backup, and has no record of what it did after that."
)

MAX_OF_A_RUN = 50

_RUN_WARNINGS = """SELECT r.agent_id, r.name, s.warning FROM ledger_run r JOIN ledger_step s ON s.run_id = r.id
    WHERE r.agent_id IN %s AND r.name IN %s AND s.warning <> '' ORDER BY s.id"""


def warnings_for(operations: Sequence[Operation]) -> dict[UUID, list[str]]:
    """The agent's own, those of its run's steps, and the mark that a restore leaves."""
    of_runs = defaultdict(list)
    if in_runs := [operation for operation in operations if operation.run]:
        agents, names = list({op.agent_id for op in in_runs}), list({op.run for op in in_runs})
        for agent, run, warning in rows.query(_RUN_WARNINGS, agents, names):
            of_runs[agent, run].append(warning)
    for listed in of_runs.values():
        if len(listed) > MAX_OF_A_RUN + 1:
            listed[MAX_OF_A_RUN:] = [f"{len(listed) - MAX_OF_A_RUN:,} more steps of this run have warnings."]
    found = {}
    for operation in operations:
        warnings = [*operation.warnings, *of_runs[operation.agent_id, operation.run]]
        if operation.possibly_sent:
            warnings.insert(0, POSSIBLY_SENT)
        found[operation.id] = list(dict.fromkeys(warnings))
    return found
