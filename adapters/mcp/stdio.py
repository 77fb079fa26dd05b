"""An MCP server as a child process, spoken to in lines of JSON."""

import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import IO, Any

from adapters import exact
from adapters.http_client import MAX_READ, NoReply
from adapters.mcp import wire
from adapters.network.sockets import time_left
from adapters.outcome import Outcome, Verdict
from content.masking import excerpt

logger = logging.getLogger(__name__)

# Sendoff's own environment holds its secret key and the other channels' credentials.
INHERITED: tuple[str, ...] = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
# The server, and the `npx` or `uvx` that fetches it, must get out of the same network as Sendoff.
INHERITED += ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")
INHERITED += ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
GRACE = 2.0


class StdioTransport:
    """Stays in Sendoff's process group. Its input ends when Sendoff does, which tells it to exit."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        self.name = Path(command[0]).name
        self.usable = True
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=inherited | dict(env), cwd=cwd)
        except OSError as error:
            lasting = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
            detail = f"{self.name} could not be started: {error}."
            raise NoReply(Outcome(Verdict.DENIED if lasting else Verdict.UNREACHABLE, detail, "starting")) from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input = self._process.stdin
        os.set_blocking(self._input.fileno(), False)
        self._writing = threading.Lock()
        self._waiting: dict[Any, Future[wire.Message]] = {}
        self._stderr_tail: deque[str] = deque(maxlen=5)
        self._logging = threading.Thread(target=self._log, args=(self._process.stderr,), daemon=True)
        self._logging.start()
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()

    def exchange(self, message: wire.Message, headers: Mapping[str, str], deadline: float) -> wire.Message:
        if "id" not in message:
            self._write(message, deadline)
            return {}
        answer = self._waiting[message["id"]] = Future()
        try:
            self._write(message, deadline)
            return answer.result(time_left(deadline))
        except (TimeoutError, EOFError) as error:
            self.usable = False  # it may be stuck, and later calls must not be lost in it
            why = str(error) if isinstance(error, EOFError) else "did not answer in time"
            raise NoReply(self._outcome(Verdict.UNKNOWN, why, "waiting for the reply")) from None
        finally:
            del self._waiting[message["id"]]
            if not self.usable:
                self.retire()

    def retire(self) -> None:
        """Take no more calls, and end once those in flight have."""
        self.usable = False
        if not self._waiting:
            threading.Thread(target=self.close, daemon=True).start()

    def close(self) -> None:
        self.usable = False
        if self._writing.acquire(timeout=GRACE):
            self._input.close()
            self._writing.release()
        for stop in (self._process.terminate, self._process.kill):
            with suppress(TimeoutExpired):
                self._process.wait(GRACE)
            stop()
        self._process.wait()

    def _write(self, message: wire.Message, deadline: float) -> None:
        line = exact.dumps(message) + b"\n"
        rest = memoryview(line)
        try:
            if not self._writing.acquire(timeout=time_left(deadline)):
                raise TimeoutError
            try:
                if not self.usable and "method" in message:
                    raise BrokenPipeError
                writable = select.poll()
                writable.register(self._input, select.POLLOUT)
                while rest:
                    writable.poll(1000 * min(time_left(deadline), 60))
                    with suppress(BlockingIOError):
                        rest = rest[os.write(self._input.fileno(), rest) :]
            finally:
                if 0 < len(rest) < len(line):
                    self.usable = False  # half a line would garble the next
                self._writing.release()
        except (OSError, ValueError) as error:
            why = "took no input in time"
            if not isinstance(error, TimeoutError):
                why = "has ended"
                self.usable = False
            verdict = Verdict.UNREACHABLE if len(rest) == len(line) else Verdict.UNKNOWN
            raise NoReply(self._outcome(verdict, why, "sending the request")) from None

    def _outcome(self, verdict: Verdict, why: str, stage: str) -> Outcome:
        return Outcome(verdict, f"{self.name} {why}.", stage, excerpt("\n".join(list(self._stderr_tail))))

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            while len(line := output.readline(MAX_READ + 1)) <= MAX_READ and line:
                self._take(wire.read(line))
        self.usable = False
        self._logging.join(0.5)  # a crash explains itself on stderr
        why = f"sent an answer larger than {MAX_READ >> 20} MB" if line else "ended without answering"
        for answer in list(self._waiting.values()):
            if not answer.done():
                answer.set_exception(EOFError(why))
        self.close()

    def _take(self, message: wire.Message) -> None:
        id = message.get("id")
        if not isinstance(id, int | str):
            return
        if "method" in message:
            with suppress(NoReply):
                self._write(wire.answer_to(message), time.monotonic() + GRACE)
        elif wire.answers(message, id) and (answer := self._waiting.get(id)) and not answer.done():
            answer.set_result(message)

    def _log(self, errors: IO[bytes]) -> None:
        with errors:
            while line := errors.readline(65536):
                self._stderr_tail.append(line.decode(errors="replace").rstrip())
                logger.debug("%s: %s", self.name, self._stderr_tail[-1])
