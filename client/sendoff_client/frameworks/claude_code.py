"""Claude Code's hook events. Only a claim that was won lets a tool run; anything else denies it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sendoff_client import exact, operations, wording
from sendoff_client.drivers import Flow, Link
from sendoff_client.errors import NoEffect, SendoffError, described
from sendoff_client.exchanges import Deadline
from sendoff_client.gating import approved_arguments
from sendoff_client.operations import Options
from sendoff_client.performing import Claim, claim, report

BEFORE, AFTER, AFTER_FAILURE = "PreToolUse", "PostToolUse", "PostToolUseFailure"


@dataclass
class Hook:
    link: Link
    channel: str
    timeout: float
    repeats: bool
    options: Options = field(default_factory=Options)

    def before(self, event: Mapping[str, Any]) -> Flow[tuple[dict[str, Any], Claim | None]]:
        """The hook's output, and the claim if the tool may run."""
        try:
            return (yield from self._decide(event))
        except SendoffError as error:
            return denial(wording.trouble(error)), None
        except Exception as error:
            return denial(f"Not run: the approval hook failed ({described(error)})."), None

    def _decide(self, event: Mapping[str, Any]) -> Flow[tuple[dict[str, Any], Claim | None]]:
        tool, deadline = event["tool_name"], Deadline(self.timeout)
        arguments, options = dict(event["tool_input"]), self.options.copy()
        # Claude words this label anew on each try, which would hide that the command is the same.
        label = tool == "Bash" and arguments.pop("description", None)
        if label:
            options.setdefault("reason", str(label)[:10_000])
        payload = {"tool": tool, "arguments": arguments}
        options["key"] = exact.key_of(call_id(event), self.channel, payload)
        submit = operations.submit_again_if_done if self.repeats else operations.submit
        held = yield from claim(self.link, (yield from submit(self.link, self.channel, payload, **options)), deadline)
        if not isinstance(held, Claim):
            return denial(wording.outcome(held, by_agent=True, result=held.receipt and held.receipt.result)), None
        try:
            approved = approved_arguments(held.operation, tool)
        except NoEffect as error:
            yield from report(self.link, held.operation.id, held.nonce, "failed", detail=described(error))
            return denial(described(error)), None
        extra: dict[str, Any] = {"updatedInput": approved}
        notes = wording.reviewers_comment(held.operation)
        if held.operation.edited:
            notes = f"{wording.edit(held.operation)} {notes}".strip()
        if notes:
            extra["additionalContext"] = notes
        return _output("allow", f"Approved by {', '.join(held.operation.approvals)}.", **extra), held

    def after(self, event: Mapping[str, Any], id: str, nonce: str) -> Flow[None]:
        if event["hook_event_name"] == AFTER:
            yield from report(self.link, id, nonce, "done", result=event.get("tool_response"))
        else:  # a command that fails may have done half its work
            detail = described(NoEffect(f"The tool reported: {event.get('error', 'a failure')}"))
            yield from report(self.link, id, nonce, "unknown", detail=detail)

    def as_command(self, event: Mapping[str, Any]) -> Flow[dict[str, Any]]:
        """Each event is a process of its own, so the claim waits in a file, and another process keeps it."""
        path = _claims_folder() / call_id(event)
        if event["hook_event_name"] == BEFORE:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            output, held = yield from self.before(event)
            if held:
                path.write_text(json.dumps([held.operation.id, held.nonce, held.lease]))
                keeper = [sys.executable, "-P", "-m", "sendoff_client.frameworks.claim_keeper", str(path)]
                subprocess.Popen(keeper, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            return output
        if event["hook_event_name"] in (AFTER, AFTER_FAILURE) and path.exists():
            yield from self.after(event, *json.loads(path.read_text())[:2])
            path.unlink()
        return {}


def call_id(event: Mapping[str, Any]) -> str:
    return exact.key_of(event["session_id"], event["tool_use_id"])


def denial(reason: str) -> dict[str, Any]:
    return _output("deny", reason)


def _output(decision: str, reason: str, **extra: Any) -> dict[str, Any]:
    decided = {"hookEventName": BEFORE, "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": decided | extra}


def _claims_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "sendoff-client/claims"
