"""The bare ledger server over HTTP, with sessions, a key, and answers as event streams."""

import json
import uuid

from tests.fakes import mcp_ledger
from tests.fakes.http import Answer, Raw, Receiver

KEY = "Bearer k3y-for-the-ledger-server"


class Stream(Raw):
    """An event stream. It `ends` "open" until the server closes, "broken" in mid-chunk, or "closed" in good order."""

    def __init__(self, text, ends="open"):
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\nConnection: close"
        chunk = f"{len(text.encode()):x}\r\n{text}\r\n" if text else ""
        super().__init__(f"{head}\r\n\r\n{chunk}".encode() + (b"0\r\n\r\n" if ends == "closed" else b""))
        self.ends = ends


class LedgerOverHttp(Receiver):
    def __init__(self):
        super().__init__()
        self.sessions, self.calls, self.next_call = set(), [], None
        self.resumptions = []  # one step for each GET; the last repeats. A step may be a function of the last call
        self.leaves_streams_open = False

        class Handler(self._server.RequestHandlerClass):
            def write_raw(handler, raw):
                super().write_raw(raw)
                if getattr(raw, "ends", "") == "open":
                    self.released.wait()

        self._server.RequestHandlerClass = Handler

    def _step(self, step):
        return step(json.loads(self.calls[-1])) if callable(step) else step

    def answer(self, request):
        if request.headers["Authorization"] != KEY:
            return 401
        message = request.json if request.body else {}
        if message.get("method") == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            return Answer(200, mcp_ledger.answer(message), {"Mcp-Session-Id": session})
        if request.headers["Mcp-Session-Id"] not in self.sessions:
            return 404
        if request.method == "GET":
            return self._step(self.resumptions.pop(0) if len(self.resumptions) > 1 else self.resumptions[0])
        if not {"id", "method"} <= message.keys():
            return Answer(202, b"")
        if message["method"] == "tools/call":
            self.calls.append(request.body.decode())
            if step := self.next_call:
                self.next_call = None
                return self._step(step)
        progress = {"jsonrpc": "2.0", "method": "notifications/progress"}
        lines = [json.dumps(progress), "", *json.dumps(mcp_ledger.answer(message), indent=0).splitlines(), ""]
        stream = "".join(f"data: {line}\r\n" if line else "\r\n" for line in lines)
        if self.leaves_streams_open:
            return Stream(stream)
        return Answer(200, f": ping\r\n\r\n{stream}".encode(), {"Content-Type": "text/event-stream"})
