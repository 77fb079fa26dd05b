"""Caps on what one run may spend. Failed attempts count, and a call is paid for before it is made."""

from collections.abc import Iterable
from decimal import Decimal

from ledger.config import config
from ledger.models import Run
from ledger.reasons import Code, Reason, reason
from ledger.transitions import Change

RunKey = tuple[int, str]  # the agent's id and the run's name
LARGEST_COST = Decimal(10**9 - 1)  # what the column holds


def runs(change: Change, keys: Iterable[RunKey]) -> dict[RunKey, Run]:
    """Lock these runs, creating those that are new."""
    wanted = set(keys)

    def lock() -> dict[RunKey, Run]:
        agents, names = {agent for agent, _ in wanted}, {name for _, name in wanted}
        found = change.track(Run.objects.load(agent_id=agents, name=names, lock=True))
        return {(run.agent_id, run.name): run for run in found}

    locked = lock()
    missing = sorted(wanted - locked.keys())
    if not missing:
        return locked
    Run.objects.bulk_create([Run(agent_id=agent, name=name) for agent, name in missing], ignore_conflicts=True)
    return lock()


def run(change: Change, key: RunKey) -> Run:
    return runs(change, [key])[key]


def spend(run: Run, cost: Decimal) -> Reason | None:
    """Pay for one call, or say which cap forbids it."""
    caps = config().runs
    if caps.max_calls is not None and run.calls >= caps.max_calls:
        return reason(Code.RUN_CALL_CAP, cap=caps.max_calls)
    if caps.max_cost is not None and (run.cost + cost > caps.max_cost or run.cost >= caps.max_cost > 0):
        spent = f"{run.cost.normalize():f}"
        return reason(Code.RUN_COST_CAP, spent=spent, cap=f"{caps.max_cost:f}", currency=caps.currency)
    run.calls += 1
    charge(run, cost)
    return None


def refund(run: Run, cost: Decimal) -> None:
    """Take back a call that the remote only asked to postpone."""
    run.calls = max(run.calls - 1, 0)
    run.cost = max(run.cost - cost, Decimal(0))


def charge(run: Run, cost: Decimal) -> None:
    run.cost = min(run.cost + cost, LARGEST_COST)
