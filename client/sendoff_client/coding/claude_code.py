"""Claude Code's hook events, which the Claude Agent SDK has too."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sendoff_client.coding import calls, running
from sendoff_client.coding.approval import Approval, Decision
from sendoff_client.coding.calls import Ending, ToolUse
from sendoff_client.coding.claude_files import Transcript
from sendoff_client.coding.running import Calls, Running
from sendoff_client.drivers import Flow

Event = Mapping[str, Any]

BEFORE = "PreToolUse"
CAUTION = "It ran, with an error. Part of it may have been done, so check before you run it again."
_COMMAND_TOOLS = ("Bash", "PowerShell", "Monitor")
_EXIT = re.compile(r"(?:Error: )?Exit code (-?\d+)\s*(.*)", re.DOTALL)
_NO_ANSWER = re.compile(r"timed out|connection closed|transport (closed|dropped)", re.IGNORECASE)
_DENIED = re.compile(r"Permission to use .* has been denied|Claude requested permissions to ", re.DOTALL)


@dataclass
class ClaudeCode:
    approval: Approval
    calls: Calls
    start_keeping: Callable[[str], None]  # has `running.keep` run for this call
    pid: int | None = None

    def handle(self, event: Event) -> Flow[dict[str, Any]]:
        """The hook's output. An empty one is no opinion."""
        name = event["hook_event_name"]
        if name == BEFORE:
            return (yield from self._before(event))
        if name in ("PostToolUse", "PostToolUseFailure"):
            return (yield from self._after(event))
        if name == "PermissionDenied":
            yield from self._end(event, event["tool_use_id"], calls.refused(str(event.get("reason", ""))))
        if name == "PostToolBatch":
            yield from self._after_batch(event)
        return {}

    def _before(self, event: Event) -> Flow[dict[str, Any]]:
        call = _tool_use(event)
        if not self.approval.is_needed(call):
            return {}
        decision = yield from self.approval.ask(call)
        if held := decision.claim:
            self.calls[call.id] = Running(held.operation.id, held.nonce, held.lease, self.pid, _transcript(event))
            self.start_keeping(call.id)
        return _output(decision)

    def _after(self, event: Event) -> Flow[dict[str, Any]]:
        id = calls.call_id(event["session_id"], event["tool_use_id"])
        known, response = self.calls.get(id), event.get("tool_response")
        if known is None:
            return {}
        if isinstance(response, dict) and _went_to_background(event["tool_name"], response):
            self.calls[id] = replace(known, in_background=True, output_path=response.get("backgroundOutputPath", ""))
            return {}
        ending = _ending(event)
        yield from running.end(self.approval.link, self.calls, id, ending)
        if ending.outcome != "error":
            return {}
        return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], "additionalContext": CAUTION}}

    def _after_batch(self, event: Event) -> Flow[None]:
        """A call that was denied after its approval gets no event of its own."""
        for call in event["tool_calls"]:
            response = str(call.get("tool_response"))
            if _DENIED.match(response):
                yield from self._end(event, call["tool_use_id"], calls.refused(response))

    def _end(self, event: Event, tool_use_id: str, ending: Ending) -> Flow[None]:
        id = calls.call_id(event["session_id"], tool_use_id)
        known = self.calls.get(id)
        if known and not known.in_background:
            yield from running.end(self.approval.link, self.calls, id, ending)


def own_pid() -> int | None:
    """Of the Claude Code that started this hook. Only POSIX can ask whether a process lives without signalling it."""
    pid = os.environ.get("CLAUDE_PID", "")
    return int(pid) if pid.isdecimal() and os.name == "posix" else None


def _tool_use(event: Event) -> ToolUse:
    tool, arguments, conversation = event["tool_name"], dict(event["tool_input"]), event["session_id"]
    reason = ""
    if tool in ("Bash", "PowerShell"):  # Claude words this anew on each try, which would hide that it is the same call
        reason = str(arguments.pop("description", None) or "")
    id = calls.call_id(conversation, event["tool_use_id"])
    return ToolUse(id, tool, arguments, event.get("cwd") or str(Path.cwd()), conversation, reason)


def _transcript(event: Event) -> Transcript | None:
    if not event.get("transcript_path"):
        return None
    path = Path(event["transcript_path"])
    if event.get("agent_id"):
        path = path.with_suffix("") / "subagents" / f"agent-{event['agent_id']}.jsonl"
    return Transcript.from_now(path, event["tool_use_id"])


def _went_to_background(tool: str, response: dict[str, Any]) -> bool:
    return tool in _COMMAND_TOOLS and bool(response.get("backgroundTaskId") or response.get("taskId"))


def _ending(event: Event) -> Ending:
    is_command = event["tool_name"] in _COMMAND_TOOLS
    if event["hook_event_name"] == "PostToolUse":
        response = event.get("tool_response")
        if is_command and isinstance(response, dict) and response.get("interrupted"):
            return calls.cut_off("It was interrupted.")
        return Ending("done", result=response)
    error = str(event.get("error", ""))
    if event.get("is_interrupt"):
        return calls.cut_off(f"It was interrupted. {error}")
    if is_command and (status := _EXIT.match(error)):
        return calls.exited(int(status[1]), status[2])
    if _DENIED.match(error) and not event["tool_name"].startswith("mcp__"):  # a server's error can say anything
        return calls.refused(error)
    if is_command or _NO_ANSWER.search(error):
        return calls.cut_off(f"The tool reported: {error}")
    return calls.reported(error)


def _output(decision: Decision) -> dict[str, Any]:
    output: dict[str, Any] = {"permissionDecision": "deny", "permissionDecisionReason": decision.message}
    if decision.claim:
        output |= {"permissionDecision": "allow", "updatedInput": decision.arguments}
    if decision.notes:
        output["additionalContext"] = decision.notes
    return {"hookSpecificOutput": {"hookEventName": BEFORE} | output}
