"""Has files drawn by child processes, within limits of time and number."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

SECONDS_FOR_ONE = 8.0
SECONDS_FOR_ALL = 15.0
MAX_REMEMBERED = 32 * 2**20  # characters

# A file is what its first bytes say, whatever its name and type claim. SVG is a program, and is not among them.
_SIGNATURES = {
    "PNG": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "JPEG": re.compile(rb"\xff\xd8\xff"),
    "GIF": re.compile(rb"GIF8[79]a"),
    "WEBP": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "PDF": re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}%PDF-"),
}
_COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]


@dataclass(frozen=True)
class Drawing:
    pages: list[str] = field(default_factory=list)  # each a data: address
    total: int = 0  # pages or frames in the file
    embedded_files: int = 0
    problem: str = ""


UNREADABLE = Drawing(problem="It cannot be drawn: it is damaged, locked or too large.")
TOO_SLOW = Drawing(problem="It takes too long to draw.")
BUSY = Drawing(problem="There was no time to draw it. Reload the page to try again.")

# Pages share a few threads, and most of those must stay free however slow the files are.
_callers = threading.BoundedSemaphore(4)
_children = threading.BoundedSemaphore(2)
_remembered: dict[bytes, Drawing] = {}
_remembering = threading.Lock()


def kind_of(data: bytes) -> str:
    """Empty for a file that is not drawn."""
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), "")


def draw(files: Sequence[bytes]) -> list[Drawing]:
    """For files that have a `kind_of`."""
    deadline = time.monotonic() + SECONDS_FOR_ALL
    return [_drawing_of(data, deadline) for data in files]


def _drawing_of(data: bytes, deadline: float) -> Drawing:
    key = hashlib.sha256(data).digest()
    known = _remembered.get(key)
    if known:
        return known
    if not _callers.acquire(blocking=False):
        return BUSY
    try:
        patience = deadline - SECONDS_FOR_ONE - time.monotonic()
        if patience <= 0 or not _children.acquire(timeout=patience):
            return BUSY
        try:
            return _remembered.get(key) or _remember(key, _run_child(data))
        except OSError:  # no process could be started
            return BUSY
        finally:
            _children.release()
    finally:
        _callers.release()


def _run_child(data: bytes) -> Drawing:
    without_secrets = {
        name: os.environ[name] for name in ("HOME", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
    }
    try:
        done = subprocess.run(
            [*_COMMAND, kind_of(data)],
            input=data,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=without_secrets,
            timeout=SECONDS_FOR_ONE,
            check=True,
        )
        return Drawing(**json.loads(done.stdout))
    except subprocess.TimeoutExpired:
        return TOO_SLOW
    except (subprocess.CalledProcessError, ValueError):
        return UNREADABLE


def _remember(key: bytes, drawing: Drawing) -> Drawing:
    """Failures too, so that a hostile file costs its time once."""
    with _remembering:
        _remembered[key] = drawing
        while sum(10_000 + sum(map(len, each.pages)) for each in _remembered.values()) > MAX_REMEMBERED:
            del _remembered[next(iter(_remembered))]
    return drawing
