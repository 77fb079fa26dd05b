"""What the ledger asks before every attempt. `approvals.gate` answers."""

from collections.abc import Sequence
from typing import Protocol

from ledger.models import Operation
from ledger.reasons import Reason
from ledger.transitions import Change


class Gate(Protocol):
    def screen(self, change: Change, operations: Sequence[Operation]) -> list[Operation]:
        """Those whose approval still holds for exactly the stored bytes. The gate moves the others aside."""

    def allows_fallback(self, operation: Operation, fallback: str) -> bool:
        """Whether the votes also meet the policy of the fallback channel."""

    def reopen(self, change: Change, operation: Operation, why: Reason) -> None:
        """Void its votes and put it before a person again."""
