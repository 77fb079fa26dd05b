"""Asks for a call's approval. Only a claim that was won lets a tool run; any fault denies it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sendoff_client import exact, operations, wording
from sendoff_client.coding import patterns
from sendoff_client.coding.calls import REPEATED_TOOLS, SHELL_TOOLS, ToolUse
from sendoff_client.drivers import Flow, Link, Sleep
from sendoff_client.errors import NoEffect, SendoffError, described
from sendoff_client.exchanges import Deadline
from sendoff_client.gating import approved_arguments
from sendoff_client.models import Operation
from sendoff_client.operations import Options
from sendoff_client.performing import Claim, claim, report

REPORT_DELAY = 3.0  # how long the end of a call may take to reach Sendoff


@dataclass(frozen=True)
class Decision:
    """The tool may run, with `arguments`, only if there is a claim."""

    message: str
    claim: Claim | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    notes: str = ""  # for the model


@dataclass
class Approval:
    link: Link
    channel: str
    timeout: float
    repeats: bool = False
    only: Sequence[str] = ()
    options: Options = field(default_factory=Options)

    def is_needed(self, call: ToolUse) -> bool:
        command = call.arguments.get("command")
        if not self.only or call.tool not in SHELL_TOOLS or not isinstance(command, str):
            return True
        return patterns.asks(command, self.only)

    def ask(self, call: ToolUse, *, can_edit: bool = True) -> Flow[Decision]:
        """Without `can_edit`, the model has to make the call again as the reviewer edited it."""
        try:
            return (yield from self._decide(call, can_edit))
        except SendoffError as error:
            return Decision(wording.trouble(error))
        except Exception as error:
            return Decision(f"Not run: the approval hook failed ({described(error)}).")

    def _decide(self, call: ToolUse, can_edit: bool) -> Flow[Decision]:
        deadline = Deadline(self.timeout)
        operation = yield from self._propose(call)
        if operation.state == "sending":
            return Decision(f"Not run: operation {operation.id} is the same call, and is still running.")
        if operation.underway and not operation.claimable:
            operation = yield from operations.wait(self.link, operation, deadline.left)
        if operation.claimable and not can_edit and _differs(operation, call):
            again = "Call the tool again with exactly those arguments, and it runs at once."
            return Decision(f"Not run yet. {wording.edit(operation)} {again} {wording.reviewers_comment(operation)}")
        held = yield from claim(self.link, operation, deadline)
        if not isinstance(held, Claim):
            return Decision(wording.outcome(held, by_agent=True, result=held.receipt and held.receipt.result))
        try:
            arguments = _approved_here(held.operation, call, can_edit)
        except NoEffect as error:
            yield from report(self.link, held.operation.id, held.nonce, "failed", detail=described(error))
            return Decision(described(error))
        notes = wording.reviewers_comment(held.operation)
        if held.operation.edited:
            notes = f"{wording.edit(held.operation)} {notes}".strip()
        return Decision(f"Approved by {', '.join(held.operation.approvals)}.", held, arguments, notes)

    def _propose(self, call: ToolUse) -> Flow[Operation]:
        """A call that was left pending is joined. One that has ended is proposed anew, if repeating it is ordinary."""
        payload, options = call.payload(), self.options.copy()
        options["key"] = exact.key_of(call.id, self.channel, payload)
        if call.reason:
            options.setdefault("reason", call.reason[:10_000])
        patience = Deadline(REPORT_DELAY)
        operation = yield from operations.submit(self.link, self.channel, payload, **options)
        while operation.twin and operation.state == "sending" and patience.left:
            yield Sleep(0.3)
            operation = yield from operations.submit(self.link, self.channel, payload, **options)
        may_repeat = self.repeats or call.tool in REPEATED_TOOLS
        if operation.twin and operation.state in ("sent", "failed") and may_repeat:
            options["repeat_of"] = operation
            operation = yield from operations.submit(self.link, self.channel, payload, **options)
        return operation


def _differs(operation: Operation, call: ToolUse) -> bool:
    return (operation.payload or {}).get("arguments", {}) != call.arguments


def _approved_here(operation: Operation, call: ToolUse, can_edit: bool) -> dict[str, Any]:
    """The arguments to run with. A reviewer can change those, but cannot move the call elsewhere."""
    for name, actual in call.place.items():
        approved = (operation.payload or {}).get(name, actual)
        if approved != actual:
            raise NoEffect(f"Not run: the approved version names the {name} {approved!r}, not {actual!r}.")
    if not can_edit and _differs(operation, call):
        raise NoEffect("Not run: the approved version has other arguments.")
    return approved_arguments(operation, call.tool)
