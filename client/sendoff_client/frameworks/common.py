"""What the frameworks share: one tool call, from a model's arguments to the words that it gets back."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sendoff_client import wording
from sendoff_client.drivers import Flow
from sendoff_client.errors import Conflict, Invalid, Unreachable
from sendoff_client.gating import Action, Gate, Invocation
from sendoff_client.models import Operation


@dataclass(frozen=True)
class ToolCall:
    arguments: Mapping[str, Any]
    id: str | None
    conversation: str | None = None
    context: Any = None  # the framework's own; it fills the function's unreviewed parameters


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        action = getattr(function, "__sendoff__", None)
        if not isinstance(action, Action):
            raise TypeError("as_tool takes a function decorated with @sendoff.gate() or @sendoff.proposal(channel)")
        self.action, self.link, self.name = action, action.link, action.name
        self.description, self.schema = inspect.getdoc(function) or "", action.signature.schema()
        self._receiver = getattr(function, "__self__", None)

    def _invocation(self, call: ToolCall) -> Invocation:
        signature = self.action.signature
        needed = [parameter.name for parameter in signature.unreviewed if parameter.default is parameter.empty]
        unreviewed = {name: self._receiver if name == signature.receiver else call.context for name in needed}
        return Invocation(call.arguments, unreviewed)

    def propose(self, call: ToolCall) -> Flow[Operation | str]:
        """The operation, or words for the model if there is none. A resumed call finds the same one."""
        # The arguments count too, because some models number their calls from 0 each time.
        identity = [str(call.conversation), call.id, call.arguments] if call.id else None
        try:
            return (yield from self.action.propose(self._invocation(call), identity))
        except Conflict as conflict:
            return f"Not done: another call has this one's key. Its state: {conflict.operation.message}"
        except (Invalid, Unreachable) as error:
            return wording.trouble(error)

    def answer(self, call: ToolCall, proposed: Operation | str | None = None) -> Flow[str]:
        """No outcome is raised: frameworks turn exceptions into "try again"."""
        proposed = proposed or (yield from self.propose(call))
        if isinstance(proposed, str):
            return proposed
        try:
            ending = yield from self.action.finish(self._invocation(call), proposed, self.action.timeout)
        except Unreachable as error:
            return wording.trouble(error)
        operation = ending.operation
        result = ending.value if ending.ran else operation.receipt and operation.receipt.result
        return wording.outcome(operation, by_agent=isinstance(self.action, Gate), result=result)


def pause_for(proposed: Operation | str) -> dict[str, str] | None:
    """What to pause the run with, if it has to wait for a person."""
    if isinstance(proposed, str) or proposed.state != "pending":
        return None
    return {"sendoff_operation": proposed.id, "url": proposed.url, "message": proposed.message}
