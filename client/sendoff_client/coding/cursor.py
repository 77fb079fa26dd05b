"""Cursor's hook events."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sendoff_client import exact
from sendoff_client.coding import calls, running
from sendoff_client.coding.approval import Approval
from sendoff_client.coding.calls import Ending, ToolUse
from sendoff_client.coding.running import Calls, Running
from sendoff_client.drivers import Flow

Event = Mapping[str, Any]

_EXIT = re.compile(r"exit(?:ed with)? code:? (-?\d+)", re.IGNORECASE)


@dataclass
class Cursor:
    approval: Approval
    calls: Calls
    start_keeping: Callable[[str], None]  # has `running.keep` run for this call

    def handle(self, event: Event) -> Flow[dict[str, Any]]:
        """The hook's output. An empty one is no opinion."""
        name = event["hook_event_name"]
        if name == "preToolUse":
            return (yield from self._before(_tool_use(event)))
        if name not in ("postToolUse", "postToolUseFailure"):
            raise ValueError(f"it takes preToolUse, postToolUse and postToolUseFailure, not {name}")
        id = calls.call_id(event["conversation_id"], event["tool_use_id"])
        ending = _success(event) if name == "postToolUse" else _failure(event)
        yield from running.end(self.approval.link, self.calls, id, ending)
        return {}

    def _before(self, call: ToolUse) -> Flow[dict[str, Any]]:
        if not self.approval.is_needed(call):
            return {}
        # Cursor tells its model nothing of an input that a hook has replaced.
        decision = yield from self.approval.ask(call, can_edit=False)
        held = decision.claim
        if held is None:
            return {"permission": "deny", "user_message": decision.message, "agent_message": decision.message}
        self.calls[call.id] = Running(held.operation.id, held.nonce, held.lease)
        self.start_keeping(call.id)
        return {"permission": "allow"}


def _tool_use(event: Event) -> ToolUse:
    arguments, conversation = dict(event["tool_input"]), event["conversation_id"]
    directory = Path(event.get("cwd") or (event.get("workspace_roots") or [Path.cwd()])[0])
    if event["tool_name"] == "Shell":
        directory /= arguments.get("working_directory") or arguments.get("cwd") or ""
    id = calls.call_id(conversation, event["tool_use_id"])
    return ToolUse(id, event["tool_name"], arguments, str(directory), conversation, event.get("agent_message") or "")


def _success(event: Event) -> Ending:
    output = event.get("tool_output")
    with suppress(ValueError, TypeError):
        output = exact.loads(output)  # type: ignore[arg-type]
    fields = output if isinstance(output, dict) else {}
    if event["tool_name"] != "Shell":
        return calls.reported(exact.dumps(output)) if fields.get("isError") else Ending("done", result=output)
    if not isinstance(fields.get("exitCode"), int):
        return calls.cut_off("Cursor gave no exit status. It may have gone on in the background.")
    text = "".join(str(fields.get(name) or "") for name in ("output", "stdout", "stderr"))
    return calls.exited(fields["exitCode"], text)


def _failure(event: Event) -> Ending:
    error = str(event.get("error_message", ""))
    if event.get("failure_type") == "permission_denied":
        return calls.refused(error)
    if event.get("is_interrupt") or event.get("failure_type") != "error":
        return calls.cut_off(f"Cursor reported: {error}")
    status = _EXIT.search(error)
    if status and event["tool_name"] == "Shell" and int(status[1]):
        return calls.exited(int(status[1]), error)
    return calls.reported(error)
