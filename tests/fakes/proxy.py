"""A reverse proxy on loopback that serves Sendoff under a prefix, and rewrites Host as nginx does by default."""

import socket

from tests.fakes.http import Raw, Receiver


class Proxy(Receiver):
    def __init__(self, upstream_port, prefix, *, tls=None):
        super().__init__(tls=tls)
        self.upstream, self.prefix = ("127.0.0.1", upstream_port), prefix
        self.strips_prefix, self.reply_headers = True, {}
        handler = self._server.RequestHandlerClass
        self._server.RequestHandlerClass = type("Handler", (handler,), {"do_HEAD": handler.do_GET})
        self.strays = []  # requests that left the prefix

    def answer(self, request):
        if not request.target.startswith(f"{self.prefix}/"):
            self.strays.append(request.target)
            return 404
        target = request.target.removeprefix(self.prefix) if self.strips_prefix else request.target
        headers = {name.title(): value for name, value in request.headers.items()}
        headers |= {"Host": "{}:{}".format(*self.upstream), "Connection": "close"}
        with socket.create_connection(self.upstream) as upstream, upstream.makefile("rb") as reply:
            upstream.sendall(
                f"{request.method} {target} HTTP/1.1\r\n".encode() + _lines(headers) + b"\r\n" + request.body
            )
            head, _, body = reply.read().partition(b"\r\n\r\n")
        return Raw(head + b"\r\n" + _lines(self.reply_headers) + b"\r\n" + body)


def _lines(headers):
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
