"""What Claude Code tells no hook, but writes down: that its own rules denied a call, or a background command ended.

Neither format is documented. Whatever is not recognised here is no ending, so the call ends as unknown.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from sendoff_client.coding.calls import Ending, exited, refused

MAX_OUTPUT = 30_000  # bytes
_STOPPED = Ending("error", "It was stopped before it ended.")
_TRAILER = re.compile(rb"\n\[(?:exited with code (-?\d+)|killed)\]\n\Z")
_NOTIFICATION = re.compile(
    r"<task-notification>\s*<task-id>[^<]*</task-id>\s*<tool-use-id>(?P<call>[^<]*)</tool-use-id>"
    r"\s*(?:<output-file>(?P<output>[^<]*)</output-file>)?\s*<status>(?P<status>\w+)</status>"
)
_STATUS = re.compile(r"exit(?: code)? (\d+)\)?</summary>")


def ending_in_output(path: str) -> Ending | None:
    """A background command's output gets a last line when it ends."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(MAX_OUTPUT)
            file.seek(max(Path(path).stat().st_size - 100, 0))
            trailer = _TRAILER.search(file.read(200))
    except OSError:
        return None
    if trailer is None:
        return None
    if trailer[1] is None:
        return _STOPPED
    return exited(int(trailer[1]), _TRAILER.sub(b"", head).decode(errors="replace"))


def ending_in_notification(text: str, tool_use_id: str) -> Ending | None:
    found = _NOTIFICATION.match(text)
    if found is None or found["call"] != tool_use_id:
        return None
    if found["output"] and (ending := ending_in_output(found["output"])):
        return ending
    if status := _STATUS.search(text):
        return exited(int(status[1]), "")
    endings = {"completed": exited(0, ""), "failed": Ending("error", "It failed."), "killed": _STOPPED}
    return endings.get(found["status"])


@dataclass
class Transcript:
    """A conversation's transcript, read on from where it stood when one call began."""

    path: str
    tool_use_id: str
    offset: int
    answered_at: float | None = None  # when the call's result was found in it

    @classmethod
    def from_now(cls, path: Path, tool_use_id: str) -> Self:
        return cls(str(path), tool_use_id, path.stat().st_size if path.exists() else 0)

    def ending(self) -> Ending | None:
        with suppress(OSError), Path(self.path).open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                if self.tool_use_id.encode() in line:
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        if ending := self._ending_in(json.loads(line)):
                            return ending
                self.offset += len(line)
        return None

    def _ending_in(self, row: dict[str, Any]) -> Ending | None:
        if row["type"] == "queue-operation":
            return ending_in_notification(row["content"], self.tool_use_id)
        for block in row["message"]["content"]:
            if block.get("tool_use_id") == self.tool_use_id:
                self.answered_at = self.answered_at or time.time()
                if row["permissionDecision"]["decision"] == "reject":
                    return refused(str(block["content"]))
        return None
