"""A loopback TCP relay that can be cut, as a network would be."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self._target, self._sockets, self._cut = ("127.0.0.1", target_port), [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._cut:
                    client.close()
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65536)) and not self._cut:
                sink.sendall(data)
        _end(source, sink)

    def cut(self):
        self._cut = True
        _end(*self._sockets)

    def mend(self):
        self._cut = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        _end(self._listener)
        for each in (self._listener, *self._sockets):
            each.close()


def _end(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
