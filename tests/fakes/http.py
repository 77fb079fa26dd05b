"""A loopback HTTP server that records every request and answers from a script.

    with Receiver() as receiver:
        receiver.script("/v1/refunds", 503, DROP, Answer(200, {"id": "re_1"}))  # the last step repeats
        ...
        [first, *_] = receiver.to("/refunds")

`Receiver(answer)` or a subclass's `answer` decides by function instead. Anything unscripted gets 200.
`Receiver(per_second=2)` answers 429 beyond that rate, and keeps those requests in `throttled`, not in `requests`.
"""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

DROP = "drop"  # take the request, then hang up without a reply
HANG = "hang"  # take the request, then stay silent until `release()` (200) or `close()`


@dataclass
class Answer:
    status: int = 200
    body: object = None  # bytes as they are, anything else as JSON
    headers: dict = field(default_factory=dict)
    delay: float = 0


# 200s that report a failure, as Slack, Cloudflare, GraphQL, JSON-RPC and JSend word it.
FAILING_200S = [
    Answer(200, {"ok": False, "error": "no_such_room"}),
    Answer(200, {"success": False, "errors": [{"code": 1004, "message": "Validation failed"}], "result": None}),
    Answer(200, {"data": None, "errors": [{"message": "Not allowed"}]}),
    Answer(200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "Invalid params"}}),
    Answer(200, {"status": "error", "message": "The account is locked"}),
]


@dataclass
class Raw:
    """These bytes instead of a reply, one every `pace` seconds if that is given; then hang up."""

    data: bytes
    pace: float = 0


@dataclass
class Request:
    method: str
    target: str  # as it was on the wire
    headers: Message
    body: bytes
    client_port: int

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)


def refusing_socket():
    """A bound socket that does not listen: connections to its port are refused for as long as it is open."""
    sock = socket.socket()
    sock.bind(("127.0.0.1", 0))
    return sock


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        receiver, length = self.server.receiver, int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length), self.client_address[1])
        if len(request.body) < length:
            self.close_connection = True
            return
        if not receiver.admit(request):
            self.write_answer(receiver.too_many_requests)
            return
        step = receiver.answer(request)
        if step == HANG:
            receiver.released.wait()
            step = 200
        if step == DROP:
            self.close_connection = True
        elif isinstance(step, Raw):
            self.write_raw(step)
        else:
            self.write_answer(Answer(step, {"id": f"r{len(receiver.requests)}"}) if isinstance(step, int) else step)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def write_raw(self, raw):
        self.close_connection = True
        for piece in [raw.data[n : n + 1] for n in range(len(raw.data))] if raw.pace else [raw.data]:
            self.connection.sendall(piece)
            time.sleep(raw.pace)

    def write_answer(self, answer):
        time.sleep(answer.delay)
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body or {}).encode()
        body = b"" if answer.status in (204, 304) else body
        self.send_response(answer.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        pass  # clients are killed on purpose


class Receiver:
    too_many_requests = Answer(429, {"message": "Too many requests"}, {"Retry-After": "1"})

    def __init__(self, answer=None, *, port=0, tls=None, per_second=None):
        """`tls` is a server-side SSLContext."""
        self.per_second, self.throttled, self._admitted_at = per_second, [], []
        self.requests, self.lock, self.released = [], threading.RLock(), threading.Event()
        self._scripts = {}
        if answer:
            self.answer = answer
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.receiver, self._server.connections = self, set()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def admit(self, request):
        with self.lock:
            if self.per_second is not None:
                now = time.monotonic()
                self._admitted_at = [at for at in self._admitted_at if now - at < 1]
                if len(self._admitted_at) >= self.per_second:
                    self.throttled.append(request)
                    return False
                self._admitted_at.append(now)
            self.requests.append(request)
            return True

    def script(self, suffix, *steps):
        """One step for each request whose path ends so: a status, DROP, HANG, an Answer or a Raw."""
        self._scripts[suffix] = list(steps)

    def next_step(self, request):
        with self.lock:
            for suffix, steps in self._scripts.items():
                if request.path.endswith(suffix) and steps:
                    return steps.pop(0) if len(steps) > 1 else steps[0]
        return None

    def answer(self, request):
        return self.next_step(request) or 200

    def to(self, suffix):
        return [request for request in list(self.requests) if request.path.endswith(suffix)]

    def release(self):
        self.released.set()

    def hang_up(self):
        """Close every open connection, as a server does with idle ones."""
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()
        self.release()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
