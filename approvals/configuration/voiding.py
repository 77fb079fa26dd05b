"""Which approvals a configuration would void, worked out before it is in force."""

import math
import time
from dataclasses import dataclass, field

from approvals.config import ApprovalsConfig, config
from approvals.gate import gate
from approvals.policies import totals
from ledger.config import using
from ledger.models import Operation, with_versions
from ledger.states import State

AT_ONCE = 25
EXAMPLES = 5
MAX_FOR_A_PAGE = 2000  # operations
SECONDS_FOR_A_PAGE = 3.0


@dataclass
class Voided:
    approvals: int = 0
    operations: int = 0
    examples: list[Operation] = field(default_factory=list)
    is_partial: bool = False  # some were not checked, for want of time or of their channel's secret

    def add(self, operation: Operation) -> None:
        self.approvals += len(operation.approvals)
        self.operations += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(operation)


def voided_by(proposed: ApprovalsConfig, *, quickly: bool = False) -> Voided:
    """The approvals that stand now, and would not then. `quickly` stops at the limits for a page."""
    deadline = time.monotonic() + SECONDS_FOR_A_PAGE if quickly else math.inf
    voted = Operation.objects.filter(state__in=(State.PENDING, State.APPROVED)).exclude(approvals=[])
    if proposed.rules_digest == config().rules_digest:
        voted = voted.filter(channel__in=_moved_channels(proposed))
    ids = voted.order_by().values_list("id", flat=True)
    wanted = list(ids[: MAX_FOR_A_PAGE + 1] if quickly else ids)
    found = Voided(is_partial=quickly and len(wanted) > MAX_FOR_A_PAGE)
    if wanted and not totals.catch_up(proposed, patience=deadline - time.monotonic()):
        return Voided(is_partial=True)
    for start in range(0, len(wanted), AT_ONCE):
        if time.monotonic() > deadline:
            found.is_partial = True
            break
        operations = with_versions(list(Operation.objects.filter(id__in=wanted[start : start + AT_ONCE])))
        if any(operation.channel in proposed.unusable_channels for operation in operations):
            found.is_partial = True
        with using(proposed):
            changed = [operation for operation in operations if gate.what_changed(operation)]
        for operation in changed:
            if not gate.what_changed(operation):
                found.add(operation)
    return found


def _moved_channels(proposed: ApprovalsConfig) -> list[str]:
    """Those that it removes, or gives another destination."""
    after = {name: channel.destination for name, channel in proposed.routes.items()}
    return [name for name, channel in config().routes.items() if channel.destination != after.get(name)]
