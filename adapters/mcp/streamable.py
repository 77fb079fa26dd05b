"""An MCP server over Streamable HTTP."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from adapters import exact
from adapters.http_client import MAX_READ, NoReply, Remote, Reply, write_verdict
from adapters.mcp import wire
from adapters.outcome import Verdict

SESSION = "mcp-session-id"
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_FROM_A_HANDLER = (-32602, -32603)


class Streamable:
    def __init__(self, remote: Remote, headers: Mapping[str, str]) -> None:
        self.name, self.usable = remote.host, True
        self._remote, self._headers = remote, dict(headers) | _HEADERS

    def exchange(self, message: wire.Message, headers: Mapping[str, str], deadline: float) -> wire.Message:
        sent = self._headers | dict(headers)
        reply = self._remote.exchange("POST", "", sent, exact.dumps(message), deadline, MAX_READ)
        if message["method"] == "initialize" and (session := reply.headers.get(SESSION)):
            self._headers = self._headers | {SESSION: session}
        verdict = write_verdict(reply.status)
        if verdict is Verdict.DONE and "id" not in message:
            return {}
        answer = next((found for found in _messages(reply) if wire.answers(found, message.get("id"))), {})
        if answer and (verdict is Verdict.DONE or wire.error_of(answer).get("code") in _FROM_A_HANDLER):
            return answer
        meaning, detail = self._trouble(reply, verdict)
        if verdict is Verdict.INVALID and _may_be_the_tools(message, answer):
            meaning = Verdict.UNKNOWN
            detail = f"{self.name} answered {reply.status_and_complaint}, which does not say whether the tool ran."
        raise NoReply(reply.outcome(meaning, detail))

    def _trouble(self, reply: Reply, verdict: Verdict) -> tuple[Verdict, str]:
        if verdict is Verdict.DONE:
            size = f"with more than {MAX_READ >> 20} MB" if reply.cut else "without the answer to the call"
            return Verdict.UNKNOWN, f"{self.name} replied {size}."
        if reply.status in (400, 404) and SESSION in self._headers:
            self.usable = False
            return Verdict.UNREACHABLE, f"{self.name} no longer knows the session."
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


def _may_be_the_tools(request: wire.Message, answer: wire.Message) -> bool:
    """Servers also put a 4xx on an error that a tool raised."""
    refused = wire.error_of(answer).get("code") in wire.BEFORE_DISPATCH
    return request["method"] == "tools/call" and bool(answer) and not refused


def _messages(reply: Reply) -> Iterator[wire.Message]:
    if not reply.headers.get("content-type", "").lower().startswith("text/event-stream"):
        yield wire.read(reply.body)
        return
    for event in b"\n".join(reply.body.splitlines()).split(b"\n\n"):
        yield wire.read(b"\n".join(re.findall(rb"(?m)^data:(.*)", event)))
