"""Models invent a new key on each retry, so content is compared too. Nothing is merged silently."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from approvals.actions.answers import Refusal
from approvals.messages import message_for
from ledger.models import Operation
from ledger.sql import rows
from ledger.states import State
from ledger.transitions import Change

WINDOW = timedelta(hours=1)
_SETTLED = (State.SENT, State.REJECTED, State.ABANDONED)

_CANDIDATES = """JOIN ledger_version v ON v.operation_id = t.id WHERE v.content_hash IN %s
    AND t.state NOT IN ('cancelled', 'expired')
    AND (t.state NOT IN ('sent', 'rejected', 'abandoned') OR t.updated_at > %s OR t.run IN %s)"""


class Twins:
    """The operations that share content with a set of drafts. Use it while holding their agents' locks."""

    def __init__(self, change: Change, contents: Iterable[str], runs: Iterable[str | None]) -> None:
        self._since, wanted = change.now - WINDOW, list(set(contents))
        self._by_content: dict[str, list[Operation]] = defaultdict(list)
        named = list({run or "" for run in runs})
        for operation in rows.select(Operation, _CANDIDATES, wanted, self._since, named, also="v.content_hash"):
            self.add(operation.__dict__["also"], operation)

    def add(self, content: str, operation: Operation) -> None:
        self._by_content[content].append(operation)

    def check(self, content: str, operation: Operation) -> None:
        """Refuse unless `repeat_of` names the newest twin: a retried repeat must not repeat again."""
        twins = [other for other in self._by_content[content] if self._is_twin(other, operation)]
        if twins and (twin := _newest(twins)).id != operation.repeat_of_id:
            message = (
                f"Not submitted: operation {twin.id} has the same content. Its state: {message_for(twin)} "
                f"Only if a second, separate copy is really wanted, submit it with repeat_of set to {twin.id}."
            )
            raise Refusal(409, "twin", message, twin)

    def _is_twin(self, other: Operation, operation: Operation) -> bool:
        if other.id == operation.id or (other.agent_id, other.channel) != (operation.agent_id, operation.channel):
            return False
        if not other.final:
            return True
        recent = other.run == operation.run if operation.run else other.updated_at > self._since
        return other.state in _SETTLED and recent


def _newest(twins: list[Operation]) -> Operation:
    """Ids follow the clock, which may step back. A repeat is always newer than what it repeats."""
    repeated = {twin.repeat_of_id for twin in twins}
    return max(twins, key=lambda twin: (twin.id not in repeated, twin.id))
