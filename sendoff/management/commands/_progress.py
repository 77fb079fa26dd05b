import sys
import time
from contextlib import AbstractContextManager


class Progress(AbstractContextManager["Progress"]):
    """Shows a long command's progress on standard error: in place on a terminal, else a line now and then."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._interval = 0.2 if self._in_place else 5
        self._shown_at = time.monotonic()

    def __call__(self, what: str, done: int, total: int | None = None) -> None:
        if time.monotonic() - self._shown_at >= self._interval:
            self._shown_at = time.monotonic()
            line = f"{what}: {done:,}"
            if total:
                line += f" of {total:,} ({done / total:.0%})"
            self.clear()
            print(line, end="" if self._in_place else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._in_place:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def __exit__(self, *exception: object) -> None:
        self.clear()
