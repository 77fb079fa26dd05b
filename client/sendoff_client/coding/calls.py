"""A coding agent's call of a tool, and how it ended, whichever program reports them."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sendoff_client import exact
from sendoff_client.errors import storable
from sendoff_client.performing import Outcome

SHELL_TOOLS = ("Bash", "Monitor", "Shell")
# Calling one of these again is ordinary work, so it asks again. Any other tool's repeat gets the earlier result.
REPEATED_TOOLS = (*SHELL_TOOLS, "PowerShell", "Edit", "MultiEdit", "NotebookEdit", "StrReplace", "Write", "Delete")
MAX_REPLACED = 200_000  # bytes


@dataclass(frozen=True)
class ToolUse:
    id: str  # see `call_id`
    tool: str
    arguments: dict[str, Any]
    directory: str
    conversation: str
    reason: str = ""

    @property
    def place(self) -> dict[str, str]:
        return {"directory": self.directory, "host": socket.gethostname(), "conversation": self.conversation}

    def payload(self) -> dict[str, Any]:
        payload: dict[str, Any] = {"tool": self.tool, "arguments": self.arguments, **self.place}
        if self.tool == "Write":
            payload["replaces"] = self._replaced()
        return payload

    def _replaced(self) -> str:
        """The text that a reviewer's diff starts from. Empty if there is none, or it is too large or no text."""
        with suppress(OSError, ValueError, TypeError):
            path = Path(self.directory, self.arguments.get("file_path") or self.arguments.get("path") or "")
            if path.is_file() and path.stat().st_size <= MAX_REPLACED:
                text = path.read_bytes().decode()
                return "" if "\0" in text else text
        return ""


def call_id(conversation: str, tool_use_id: str) -> str:
    return exact.key_of(conversation, tool_use_id)


@dataclass(frozen=True)
class Ending:
    """What Sendoff is told. `failed` means that the call never ran."""

    outcome: Outcome
    detail: str = ""
    result: Any = None


def exited(status: int, output: str) -> Ending:
    result = {"exit_code": status, "output": storable(output, 100_000)}
    if status == 0:
        return Ending("done", result=result)
    return Ending("error", storable(f"It exited with status {status}.\n{output.strip()}"), result)


def reported(error: str) -> Ending:
    return Ending("error", storable(f"The tool reported: {error}"))


def cut_off(why: str) -> Ending:
    return Ending("unknown", storable(f"Nobody saw how it ended. {why}"))


def refused(why: str) -> Ending:
    return Ending("failed", storable(f"The agent's own permissions stopped it. {why}"))
