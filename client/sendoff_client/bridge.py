"""MCP over stdio, for hosts that cannot speak HTTP: each line goes to /mcp as it is, and its answer comes back."""

import asyncio
import base64
import json
import re
import sys
import threading
from typing import Any

import httpx

from sendoff_client import exact
from sendoff_client.drivers import Flow, Link, Send, Sleep
from sendoff_client.exchanges import NOT_SENT, Deadline, json_in, refusal_in

ANSWER_TIMEOUT = 330.0
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?)[!-~]([ -~]*[!-~])?")
_PARSE_ERROR, _INVALID_REQUEST, _SERVER_ERROR = -32700, -32600, -32000

NOT_STORED = "Sendoff at {url} cannot be reached, so nothing was done. Try again later; do not take another route."
IN_DOUBT = (
    "Sendoff at {url} gave no answer, but may have stored this call. Do not take another route. "
    "The same call with exactly the same arguments finds the operation, and does not send it twice."
)


class Bridge:
    def __init__(self, link: Link) -> None:
        self.link, self._version = link, ""
        self._requests: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        """Until the input ends and every request is answered. Requests overlap, since one may wait for a person."""
        lines, loop = asyncio.Queue[bytes](), asyncio.get_running_loop()

        def read() -> None:
            with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:  # sys.stdin's lock would hold up an exit
                for line in stdin:
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

        threading.Thread(target=read, daemon=True).start()
        async with asyncio.TaskGroup() as tasks:
            while line := await lines.get():
                if line.strip():
                    self._take(line, tasks)
        await self.link.aclose()

    def _take(self, line: bytes, tasks: asyncio.TaskGroup) -> None:
        try:
            message = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            return _write(_error(None, _PARSE_ERROR, f"The line is not JSON: {error}"))
        if not isinstance(message, dict) or not isinstance(params := message.get("params") or {}, dict):
            return _write(_error(None, _INVALID_REQUEST, "Send one JSON-RPC object on each line."))
        if message.get("method") == "notifications/cancelled":  # over HTTP, hanging up is how to cancel
            task = self._requests.get(repr(params.get("requestId")))
            if task:
                task.cancel()
        elif "method" in message and "id" in message:  # the server keeps no session, so nothing else concerns it
            name = repr(message["id"])
            self._requests[name] = tasks.create_task(self.link.adrive(self._forward(line, message, params)))
            self._requests[name].add_done_callback(lambda _: self._requests.pop(name, None))
        return None

    def _forward(self, line: bytes, message: dict[str, Any], params: dict[str, Any]) -> Flow[None]:
        send = Send("POST", "/mcp", line, ANSWER_TIMEOUT, headers=self._headers(str(message["method"]), params))
        deadline = Deadline(self.link.patience)
        while True:
            try:
                return _write(self._answer(message, (yield send)))
            except NOT_SENT:
                if not deadline.left:
                    return _write(_error(message["id"], _SERVER_ERROR, NOT_STORED.format(url=self.link.url)))
            except httpx.RequestError:
                return _write(_error(message["id"], _SERVER_ERROR, IN_DOUBT.format(url=self.link.url)))
            yield Sleep(min(deadline.left, 0.5))

    def _headers(self, method: str, params: dict[str, Any]) -> dict[str, str]:
        """HTTP wants parts of the message repeated as headers."""
        meta = params.get("_meta")
        version = (meta.get(_VERSION_KEY) if isinstance(meta, dict) else None) or self._version
        named = {"Mcp-Method": method, "Mcp-Name": params.get("name") or params.get("uri")}
        named["MCP-Protocol-Version"] = "" if method == "initialize" else version
        headers = {name: _header(str(value)) for name, value in named.items() if value}
        return headers | {"Accept": "application/json, text/event-stream"}

    def _answer(self, message: dict[str, Any], response: httpx.Response) -> bytes:
        answer = json_in(response)
        if "jsonrpc" not in answer:
            doubt = f" {IN_DOUBT.format(url=self.link.url)}" if response.is_server_error else ""
            return _error(message["id"], _SERVER_ERROR, f"{refusal_in(self.link, response)}{doubt}")
        if answer.get("id") != message["id"]:  # refused before its id was read
            return exact.encode(exact.dumps(answer | {"id": message["id"]}))
        if message["method"] == "initialize":
            self._version = answer.get("result", {}).get("protocolVersion", "")
        return response.content.replace(b"\n", b"").replace(b"\r", b"")


def _header(value: str) -> str:
    if _PLAIN_HEADER.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _error(id: Any, code: int, message: str) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).encode()


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
