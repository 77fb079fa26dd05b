"""An MCP server over Streamable HTTP."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import httpx

from adapters import exact
from adapters.http_client import MAX_READ, MAX_REPLY, NoReply, Remote, Reply, read_verdict, write_verdict
from adapters.mcp import wire
from adapters.outcome import Outcome, Verdict
from content.masking import mask_tokens

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
SESSION = "mcp-session-id"
RESUME_AFTER = 0.5  # unless the server names a wait
SHORTEST_WAIT = 0.05
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_FROM_A_HANDLER = (-32602, -32603)


class EventStream:
    """One stream, which may continue over several connections."""

    def __init__(self) -> None:
        self.last_id = ""  # of the last whole event, so that one which was cut short comes again
        self.retry: float | None = None  # the seconds that the server wants before a reconnection
        self.restart()

    def restart(self) -> None:
        """Forget whatever the last connection left unfinished."""
        self._line = bytearray()
        self._after_return = False
        self._data: list[bytes] = []
        self._id = self.last_id

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")  # the second half of a line's end
        self._after_return = chunk.endswith(b"\r")
        *ended, rest = _LINE_END.split(chunk)
        events = []
        for piece in ended:
            line = bytes(self._line + piece)
            self._line.clear()
            if line:
                self._read_field(line)
                continue
            self.last_id = self._id
            if self._data:
                events.append(b"\n".join(self._data))
            self._data = []
        self._line += rest
        return events

    def unfinished(self) -> bytes:
        """The data of an event that lacks its blank line, which some servers leave out before they hang up."""
        self._read_field(bytes(self._line))
        self._line.clear()
        return b"\n".join(self._data)

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
        elif name == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace").strip()
        elif name == b"retry" and value.isdigit() and len(value) < 10:
            self.retry = int(value) / 1000


class HttpTransport:
    def __init__(self, remote: Remote, headers: Mapping[str, str]) -> None:
        self.name = remote.host
        self.usable = True
        self._remote = remote
        self._headers = dict(headers) | _HEADERS

    def exchange(self, message: wire.Message, headers: Mapping[str, str], deadline: float) -> wire.Message:
        call = _Call(self._remote, message, self._headers | dict(headers), deadline)
        call.run()
        reply, answer = call.reply, call.answer
        if message["method"] == "initialize" and SESSION in call.headers:
            self._headers = self._headers | {SESSION: call.headers[SESSION]}
        verdict = write_verdict(reply.status)
        if verdict is Verdict.DONE and "id" not in message:
            return {}
        if answer and (verdict is Verdict.DONE or wire.error_of(answer).get("code") in _FROM_A_HANDLER):
            return answer
        meaning, detail = self._failure(reply, verdict)
        if verdict is Verdict.INVALID and _may_be_the_tools(message, answer, reply):
            meaning = Verdict.UNKNOWN
            detail = f"{self.name} answered {reply.status_and_complaint}, which does not say whether the tool ran."
        raise NoReply(reply.outcome(meaning, detail))

    def _failure(self, reply: Reply, verdict: Verdict) -> tuple[Verdict, str]:
        if verdict is Verdict.DONE:
            if reply.cut:
                return Verdict.UNKNOWN, f"{self.name} replied with more than {MAX_READ >> 20} MB."
            return Verdict.UNKNOWN, f"{self.name} replied {reply.status_and_complaint}, without the answer to the call."
        if reply.status in (400, 404) and SESSION in self._headers:
            self.usable = False
            detail = f"{self.name} no longer knows the session: it answered {reply.status_and_complaint}."
            return Verdict.UNREACHABLE, detail
        if verdict is Verdict.INVALID and reply.status != 413:
            verdict = Verdict.DENIED  # the address or the protocol is wrong, which an agent cannot fix
        return verdict, f"{self.name} answered {reply.status_and_complaint}."

    def retire(self) -> None:
        self.usable = False

    def close(self) -> None:
        if self.usable and SESSION in self._headers:
            with suppress(NoReply):
                self._remote.exchange("DELETE", "", self._headers, b"", time.monotonic() + 2)
        self.usable = False


@dataclass
class _Call:
    """Posts one message, once, and reads until its answer. A stream that ends early is resumed with a GET."""

    remote: Remote
    message: wire.Message
    headers: dict[str, str]
    deadline: float
    reply: Reply = field(init=False)  # to the POST
    answer: wire.Message = field(default_factory=dict)
    _events: EventStream = field(default_factory=EventStream)
    _received: bytearray = field(default_factory=bytearray)

    def run(self) -> None:
        """Raises `NoReply`."""
        try:
            self._post()
        except NoReply:
            if not self._events.last_id:
                raise
        if self._events.last_id and self._is_waiting():
            self._resume()
        if self._received and not self.answer:
            self.reply = replace(self.reply, body=bytes(self._received[:MAX_REPLY]), cut=len(self._received) > MAX_READ)

    def _is_waiting(self) -> bool:
        return not self.answer and len(self._received) <= MAX_READ

    def _post(self) -> None:
        with self.remote.stream("POST", "", self.headers, exact.dumps(self.message), self.deadline) as response:
            self.reply = Reply.of(response)
            if self.message["method"] == "initialize" and self.reply.headers.get(SESSION):
                self.headers[SESSION] = self.reply.headers[SESSION]
            if not _is_event_stream(response):
                self.reply = self.remote.read_reply(response, MAX_READ)
                self._take(self.reply.body)
            elif "id" in self.message:
                self._listen(response)

    def _resume(self) -> None:
        """The server has the call, so whatever goes wrong from here on leaves its outcome unknown."""
        problem = ""
        while self._is_waiting():
            wait = RESUME_AFTER
            if self._events.retry is not None:
                wait = max(self._events.retry, SHORTEST_WAIT)
            if not self._events.last_id or time.monotonic() + wait >= self.deadline:
                raise self._lost(problem or "The answer did not come in time.")
            time.sleep(wait)
            try:
                refusal = self._get()
            except NoReply as failure:
                problem = failure.outcome.detail
                continue
            problem = ""
            if refusal:
                problem = f"Asked for the rest, it answered {refusal.status_and_complaint}."
                if not read_verdict(refusal.status).retryable:
                    raise self._lost(problem)

    def _get(self) -> Reply | None:
        """Returns the reply if it is no stream."""
        headers = self.headers | {"Accept": "text/event-stream", "Last-Event-ID": self._events.last_id}
        del headers["Content-Type"]
        with self.remote.stream("GET", "", headers, b"", self.deadline) as response:
            if not response.is_success or not _is_event_stream(response):
                return self.remote.read_reply(response, MAX_REPLY)
            self._listen(response)
        return None

    def _lost(self, why: str) -> NoReply:
        detail = f"The stream from {self.remote.host} ended before the answer to the call. {why}"
        return NoReply(Outcome(Verdict.UNKNOWN, detail, "waiting for the reply"))

    def _listen(self, response: httpx.Response) -> None:
        self._events.restart()
        for chunk in response.iter_raw():
            self._received += chunk
            for data in self._events.feed(chunk):
                self._take(data)
            if not self._is_waiting():
                return
        self._take(self._events.unfinished())

    def _take(self, data: bytes) -> None:
        if self.answer:
            return
        if self.remote.tokens:
            data = mask_tokens(data)
        message = wire.read(data)
        if wire.answers(message, self.message.get("id")):
            self.answer = message
            self.reply = replace(self.reply, body=data)
        elif "method" in message and "id" in message:  # the server may hold its answer back until it has ours
            with suppress(NoReply):
                self.remote.exchange("POST", "", self.headers, exact.dumps(wire.answer_to(message)), self.deadline)


def _is_event_stream(response: httpx.Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")


def _may_be_the_tools(request: wire.Message, answer: wire.Message, reply: Reply) -> bool:
    """Servers also put a 4xx on an error that a tool raised."""
    refused = wire.error_of(answer).get("code") in wire.BEFORE_DISPATCH
    return request["method"] == "tools/call" and (bool(answer) or reply.cut) and not refused
