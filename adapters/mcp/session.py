"""One conversation with an MCP server, in whichever revision of the protocol it speaks."""

import itertools
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from adapters.http_client import NoReply
from adapters.mcp import wire
from adapters.mcp.stdio import StdioTransport
from adapters.mcp.streamable import HttpTransport
from adapters.mcp.tools import Tool
from adapters.outcome import Outcome, Verdict
from content.masking import excerpt

WITH_HANDSHAKE = "2025-11-25"
WITHOUT_HANDSHAKE = "2026-07-28"
MAX_PAGES = 100

# `exchange` writes one message, once, and returns its answer or raises `NoReply`.
Transport = StdioTransport | HttpTransport


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.revision = ""
        self._ids = itertools.count(1)
        self._client = {"name": "sendoff", "version": version("sendoff")}

    def open(self, deadline: float) -> None:
        """The handshake goes first, because an old server may crash on a request that it does not know."""
        hello = {"protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": self._client}
        try:
            agreed = self._result("initialize", hello, deadline).get("protocolVersion")
        except NoReply as refusal:
            if refusal.outcome.verdict is not Verdict.DENIED:
                raise
            self._discover(refusal.outcome, deadline)
        else:
            self.revision = agreed if isinstance(agreed, str) and agreed.isprintable() else WITH_HANDSHAKE
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            self.transport.exchange(ready, {"MCP-Protocol-Version": self.revision}, deadline)

    def _discover(self, refused_handshake: Outcome, deadline: float) -> None:
        self.revision = WITHOUT_HANDSHAKE
        try:
            self._result("server/discover", {}, deadline)
        except NoReply as failure:
            # Either refusal may be the one that says what is wrong.
            detail = " ".join(dict.fromkeys([refused_handshake.detail, failure.outcome.detail]))
            reply = "\n".join(dict.fromkeys([refused_handshake.reply, failure.outcome.reply]))
            raise NoReply(replace(failure.outcome, detail=detail, reply=reply.strip())) from None

    def tools(self, deadline: float) -> dict[str, Tool]:
        found: dict[str, Tool] = {}
        params: dict[str, Any] = {}
        for _ in range(MAX_PAGES):
            page = self._result("tools/list", params, deadline)
            listed = page["tools"] if isinstance(page.get("tools"), list) else []
            found |= {tool.name: tool for tool in map(Tool.read, listed) if tool}
            params = {"cursor": page.get("nextCursor")}
            if not params["cursor"]:
                return found
        raise NoReply(Outcome(Verdict.DENIED, f"The list of {self.transport.name}'s tools does not end."))

    def call(self, tool: Tool, arguments: dict[str, Any], deadline: float, request_id: str = "") -> wire.Message:
        params: dict[str, Any] = {"name": tool.name, "arguments": arguments}
        headers = {}
        if request_id:
            params["_meta"] = {"sendoff/requestId": request_id}
            headers["X-Request-Id"] = request_id
        if self.revision == WITHOUT_HANDSHAKE:
            from mcp.shared.inbound import encode_header_value, mcp_param_headers, x_mcp_header_map  # slow to load

            headers["Mcp-Name"] = encode_header_value(tool.name)
            headers |= mcp_param_headers(x_mcp_header_map(tool.schema), arguments)
        return self._request("tools/call", params, headers, deadline)

    def _result(self, method: str, params: dict[str, Any], deadline: float) -> dict[str, Any]:
        answer = self._request(method, params, {}, deadline)
        if isinstance(answer.get("result"), dict):
            return answer["result"]
        error = wire.error_of(answer)
        verdict = Verdict.UNREACHABLE if error.get("code") == -32603 else Verdict.DENIED
        said = excerpt(str(error.get("message")), 500).rstrip(".")
        raise NoReply(Outcome(verdict, f"{self.transport.name} refused {method}: {said}."))

    def _request(self, method: str, params: dict[str, Any], headers: dict[str, str], deadline: float) -> wire.Message:
        if self.revision:
            headers["MCP-Protocol-Version"] = self.revision
        if self.revision == WITHOUT_HANDSHAKE:
            envelope = {"protocolVersion": self.revision, "clientInfo": self._client, "clientCapabilities": {}}
            meta = {f"io.modelcontextprotocol/{name}": value for name, value in envelope.items()}
            params = params | {"_meta": params.get("_meta", {}) | meta}
            headers["Mcp-Method"] = method
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return self.transport.exchange(message, headers, deadline)
