"""The real tinyproxy, on loopback. It can reach nothing but loopback.

    with Tinyproxy(tmp_path) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)  # now https://crm.example.test:PORT is 127.0.0.1:PORT

Proxy variables never apply to loopback, so tests use names under example.test. tinyproxy cannot map names itself, and
passes them to a second proxy that does.
"""

import select
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.helpers import free_port, missing, until

DOMAIN = ".example.test"


class _ToLoopback(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.hosts.append(address.hostname)
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.ports.get(address.port, address.port))) as server,
        ):
            if method == "CONNECT":
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                server.sendall(f"{method} /{target.split('/', 3)[3]} {version}\r\n".encode())
            other = {server: self.connection, self.connection: server}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Tinyproxy:
    def __init__(self, folder, *lines, credentials=""):
        """`lines` are more of its configuration. `credentials` is "user:password"."""
        if not shutil.which("tinyproxy"):
            missing("tinyproxy")
        self._names = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _ToLoopback)
        self._names.daemon_threads = True
        self._names.hosts = self.hosts = []  # the names under example.test that were asked for
        self._names.ports = self.ports = {}  # to send one port, such as 443, to another
        threading.Thread(target=self._names.serve_forever, args=(0.01,), daemon=True).start()
        self.port = free_port()
        self.url = f"http://{credentials}{'@' if credentials else ''}127.0.0.1:{self.port}"
        self._log, allowed, config = (folder / f"tinyproxy-{self.port}.{end}" for end in ("log", "allowed", "conf"))
        allowed.write_text("^127\\.0\\.0\\.1$\n\\.example\\.test$\n")
        settings = [
            f"Port {self.port}",
            "Listen 127.0.0.1",
            "Timeout 60",
            "MaxClients 100",
            "LogLevel Info",
            f'LogFile "{self._log}"',
            f'Filter "{allowed}"',
            "FilterDefaultDeny Yes",
            f'Upstream http 127.0.0.1:{self._names.server_address[1]} "{DOMAIN}"',
            *lines,
        ]
        if credentials:
            settings.append(f"BasicAuth {credentials.replace(':', ' ')}")
        config.write_text("\n".join(settings) + "\n")
        self._process = subprocess.Popen(["tinyproxy", "-d", "-c", config])
        until(lambda: self._log.exists() and "Accepting connections" in self._log.read_text(), "tinyproxy to start")

    @property
    def requests(self):
        """The first line of each request that it got."""
        lines = self._log.read_text().splitlines()
        return [line.partition("): ")[2] for line in lines if "Request (file descriptor" in line]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._names.shutdown()
        self._names.server_close()
