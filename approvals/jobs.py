from functools import partial
from uuid import UUID

from django.db.models import F

from approvals.config import config
from approvals.gate import gate, isolated
from approvals.policies import totals
from ledger import jobs
from ledger.models import Operation, with_versions
from ledger.reasons import Code, reason
from ledger.states import State
from ledger.transitions import Change, transact

AT_ONCE = 50
TIDY_EVERY = 600
_REVIEWED = (State.PENDING, State.APPROVED)
_NO_CHANNEL = reason(Code.NO_CHANNEL)


@jobs.job("approvals.refresh", at_start=True)
def refresh(key: str = "") -> None:
    """Show reviewers at once what a new configuration has changed. The gate would catch it later in any case."""
    totals.catch_up(config())
    for state in _REVIEWED:
        ids = _possibly_changed(state)
        for start in range(0, len(ids), AT_ONCE):
            transact(partial(_reopen_changed, ids=ids[start : start + AT_ONCE]))


@jobs.job("approvals.totals", at_start=True, when=lambda: bool(config().counters))
def tidy_totals(key: str = "") -> float:
    """Only keeps sums quick. They are right without it."""
    totals.catch_up(config())
    totals.retire_old(config())
    return TIDY_EVERY


def _possibly_changed(state: State) -> list[UUID]:
    current = Operation.objects.filter(state=state, versions__number=F("version"))
    found = current.values_list("id", "channel", "versions__destination", "versions__terms", "cause")
    routes = config().routes
    rules = config().rules_digest
    return [
        id
        for id, name, place, terms, cause in found
        if name not in routes or not routes[name].goes_to(place) or rules not in terms or cause == _NO_CHANNEL
    ]


def _reopen_changed(change: Change, ids: list[UUID]) -> None:
    change.require_current_config()
    for operation in with_versions(list(change.operations(ids).values())):
        with isolated(change, operation):
            why = operation.state in _REVIEWED and gate.what_changed(operation)
            if why:
                gate.reopen(change, operation, why)
            elif operation.state == State.PENDING and operation.cause == _NO_CHANNEL:
                operation.set_cause()  # its channel is back as it was
