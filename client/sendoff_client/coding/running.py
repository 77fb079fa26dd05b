"""The calls that are running: keeps each one's claim, and reports how it ended."""

import json
import os
import time
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from sendoff_client import exact, operations
from sendoff_client.coding.calls import Ending, cut_off
from sendoff_client.coding.claude_files import Transcript, ending_in_output
from sendoff_client.drivers import Flow, Link, Sleep
from sendoff_client.errors import SendoffError
from sendoff_client.exchanges import Deadline
from sendoff_client.performing import heartbeat, report

POLL = 0.5
HOOK_DELAY = 60  # how long after a call's end its hook may come
LONGEST_OUTAGE = 3600
LONGEST_WATCHED = 7 * 86400
LONGEST_UNWATCHED = 3600  # where nothing would tell that the agent has died


@dataclass(frozen=True)
class Running:
    operation: str
    nonce: str
    lease: float
    agent_pid: int | None = None
    transcript: Transcript | None = None
    in_background: bool = False
    output_path: str = ""  # of a command in the background
    ending: Ending | None = None  # known, and not yet reported


Calls = MutableMapping[str, Running]  # by `ToolUse.id`

_RUNNING = TypeAdapter(Running)


class CallFiles(Calls):
    """For a command hook, where each event is a process of its own."""

    def __init__(self) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.folder = state / "sendoff-client/running"

    def prepare(self) -> None:
        """Before a claim is won, so that a folder that cannot be written does not lose it."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > 2 * LONGEST_WATCHED:
                    path.unlink()

    def __getitem__(self, id: str) -> Running:
        try:
            return _RUNNING.validate_python(json.loads((self.folder / id).read_text()))
        except FileNotFoundError:
            raise KeyError(id) from None

    def __setitem__(self, id: str, running: Running) -> None:
        draft = self.folder / f"{id}.{os.getpid()}"
        draft.write_bytes(exact.dumps(running).encode("utf-8", errors="backslashreplace"))
        draft.replace(self.folder / id)

    def __delitem__(self, id: str) -> None:
        (self.folder / id).unlink(missing_ok=True)

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self.folder.glob("*") if not path.suffix)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def end(link: Link, calls: Calls, id: str, ending: Ending) -> Flow[bool]:
    """The first ending counts. False if Sendoff could not be told; `keep` then tries again."""
    running = calls.get(id)
    if running is None:
        return True
    ending = running.ending or ending
    calls[id] = replace(running, ending=ending)
    told = yield from report(
        link, running.operation, running.nonce, ending.outcome, result=ending.result, detail=ending.detail
    )
    if told is None:
        return False
    if ending.outcome == "failed":  # the agent was right not to run it, so nothing is left for an admin
        with suppress(SendoffError):
            yield from operations.cancel(link, told)
    calls.pop(id, None)
    return True


def keep(link: Link, calls: Calls, id: str) -> Flow[None]:
    """Send heartbeats until the call has been reported, and look for the endings that no hook is told of."""
    running = calls.get(id)
    if running is None:
        return
    longest = LONGEST_WATCHED if running.agent_pid else LONGEST_UNWATCHED
    limit, next_beat = Deadline(longest), Deadline(0)
    transcript = running.transcript
    while limit.left and (running := calls.get(id)):
        has_died = not _is_alive(running.agent_pid)  # asked first, so that its last words are read
        ending = seen_ending(running, transcript)
        if ending is None and has_died:
            ending = cut_off("The agent stopped while it was running.")
        if ending:
            yield from _end_patiently(link, calls, id, ending)
            return
        if not next_beat.left:
            next_beat = Deadline(running.lease / 4)
            with suppress(SendoffError):  # a claim that has lapsed still takes a late report
                yield from heartbeat(link, running.operation, running.nonce, running.lease, timeout=longest)
        yield Sleep(min(POLL, running.lease / 4))


def _end_patiently(link: Link, calls: Calls, id: str, ending: Ending) -> Flow[None]:
    patience = Deadline(LONGEST_OUTAGE)
    while not (yield from end(link, calls, id, ending)) and patience.left:
        yield Sleep(10)


def seen_ending(running: Running, transcript: Transcript | None) -> Ending | None:
    if running.ending:
        return running.ending
    if running.output_path and (ending := ending_in_output(running.output_path)):
        return ending
    if transcript is None:
        return None
    ending = transcript.ending()
    is_overdue = transcript.answered_at is not None and time.time() - transcript.answered_at > HOOK_DELAY
    if ending is None and is_overdue and not running.in_background:
        return cut_off("The agent went on, and no hook was told.")
    return ending


def _is_alive(pid: int | None) -> bool:
    if pid is None:
        return True
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
