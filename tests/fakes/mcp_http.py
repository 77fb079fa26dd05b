"""The bare ledger server over HTTP, with sessions, a key, and answers as event streams."""

import json
import uuid

from tests.fakes import mcp_ledger
from tests.fakes.http import Answer, Receiver

KEY = "Bearer k3y-for-the-ledger-server"


class LedgerOverHttp(Receiver):
    def __init__(self):
        super().__init__()
        self.sessions, self.calls, self.next_call = set(), [], None

    def answer(self, request):
        if request.headers["Authorization"] != KEY:
            return 401
        message = request.json if request.body else {}
        if message.get("method") == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            return Answer(200, mcp_ledger.answer(message), {"Mcp-Session-Id": session})
        if request.headers["Mcp-Session-Id"] not in self.sessions:
            return 404
        if "id" not in message:
            return Answer(202, b"")
        if message["method"] == "tools/call":
            self.calls.append(request.body.decode())
            if step := self.next_call:
                self.next_call = None
                return step
        progress = {"jsonrpc": "2.0", "method": "notifications/progress"}
        lines = [json.dumps(progress), "", *json.dumps(mcp_ledger.answer(message), indent=0).splitlines(), ""]
        stream = "".join(f"data: {line}\r\n" if line else "\r\n" for line in lines)
        return Answer(200, f": ping\r\n\r\n{stream}".encode(), {"Content-Type": "text/event-stream"})
