"""Caps on what one run may spend. Failed attempts count, and a call is paid for before it is made."""

from collections.abc import Iterable
from decimal import Decimal

from ledger.config import config
from ledger.models import Run
from ledger.transitions import Change

RunKey = tuple[int, str]  # the agent's id and the run's name
LARGEST_COST = Decimal(10**9 - 1)  # what the column holds


def runs(change: Change, keys: Iterable[RunKey]) -> dict[RunKey, Run]:
    """Lock these runs, creating those that are new."""
    if not (wanted := set(keys)):
        return {}

    def held() -> dict[RunKey, Run]:
        agents, names = (list(set(column)) for column in zip(*wanted, strict=True))
        found = change.hold(Run, "WHERE t.agent_id IN %s AND t.name IN %s ORDER BY t.id", agents, names)
        return {(run.agent_id, run.name): run for run in found}

    if not (missing := wanted - (found := held()).keys()):
        return found
    Run.objects.bulk_create([Run(agent_id=agent, name=name) for agent, name in sorted(missing)], ignore_conflicts=True)
    return held()


def spend(run: Run, cost: Decimal) -> str | None:
    """Pay for one call, or say which cap forbids it."""
    caps = config().runs
    if caps.max_calls is not None and run.calls >= caps.max_calls:
        return f"The run has used its cap of {caps.max_calls} calls."
    if caps.max_cost is not None and (run.cost + cost > caps.max_cost or run.cost >= caps.max_cost > 0):
        return f"The run has spent {run.cost.normalize():f} of its cap of {caps.max_cost:f} {caps.currency}."
    run.calls += 1
    charge(run, cost)
    return None


def refund(run: Run, cost: Decimal) -> None:
    """Take back a call that the remote only asked to postpone."""
    run.calls = max(run.calls - 1, 0)
    run.cost = max(run.cost - cost, Decimal(0))


def charge(run: Run, cost: Decimal) -> None:
    run.cost = min(run.cost + cost, LARGEST_COST)
