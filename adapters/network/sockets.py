"""Sockets whose whole conversation ends by one deadline, however slowly the other side talks."""

import ipaddress
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import certifi

from adapters.outcome import Outcome, Verdict

MAX_RECEIVED = 1024 * 1024  # through `makefile`, which is how smtplib and imaplib read
TIMEOUT_SLACK = 0.1


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left


class TimedSocket(socket.socket):
    deadline = 0.0
    received = 0

    def _limit_next_call(self) -> None:
        # Setting a time-out hands the interpreter to another thread, which costs more than the call that follows.
        left = time_left(self.deadline)
        if abs((self.gettimeout() or 0) - left) > min(TIMEOUT_SLACK, left / 100):
            self.settimeout(left)

    def recv(self, *args: Any) -> bytes:
        self._limit_next_call()
        return super().recv(*args)

    def recv_into(self, *args: Any) -> int:
        if self.received > MAX_RECEIVED:
            raise ConnectionError("the reply is too long")
        self._limit_next_call()
        count = super().recv_into(*args)
        self.received += count
        return count

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        rest = memoryview(data)
        try:
            while rest:
                self._limit_next_call()
                rest = rest[self.send(rest[:65536], flags) :]
        except TimeoutError:
            self.discard_on_close()
            raise

    def discard_on_close(self) -> None:
        """After a plain close, the kernel would go on delivering what is in its buffer."""
        with suppress(OSError):
            self.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _TimedTlsSocket(TimedSocket, ssl.SSLSocket):
    pass


class _TimedContext(ssl.SSLContext):
    sslsocket_class = _TimedTlsSocket

    def wrap_socket(self, sock: Any, *args: Any, **options: Any) -> Any:
        sock.settimeout(time_left(sock.deadline))
        wrapped: Any = super().wrap_socket(sock, *args, **options)
        wrapped.deadline = sock.deadline
        return wrapped


@cache
def tls_context(protocol: str, ca_file: Path | None = None) -> ssl.SSLContext:
    """Verifies certificates and host names. One is shared per protocol, since each sets its own ALPN."""
    return with_authorities(_TimedContext(ssl.PROTOCOL_TLS_CLIENT), ca_file)


def start_tls(sock: TimedSocket, host: str, protocol: str, ca_file: Path | None) -> Any:
    with sock:  # wrapping takes the descriptor over, so this closes it only on failure
        return tls_context(protocol, ca_file).wrap_socket(sock, server_hostname=host)


def with_authorities(context: ssl.SSLContext, ca_file: Path | None = None) -> ssl.SSLContext:
    """Trust `ca_file`, or else the system's store, which SSL_CERT_FILE and SSL_CERT_DIR can name."""
    system = ssl.get_default_verify_paths()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise ssl.SSLCertVerificationError(0, f"ca_file {ca_file} cannot be used: {error}") from None
    elif system.cafile or system.capath:
        context.load_default_certs()
    else:
        context.load_verify_locations(certifi.where())
    return context


def _addresses(host: str, port: int, deadline: float) -> list[Any]:
    with suppress(ValueError):
        family = {4: socket.AF_INET, 6: socket.AF_INET6}[ipaddress.ip_address(host).version]
        return [(family, (host, port))]
    found: Future[list[Any]] = Future()

    def resolve() -> None:
        try:
            found.set_result([(row[0], row[4]) for row in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)])
        except (OSError, UnicodeError) as error:
            found.set_exception(OSError(f"{host} does not resolve: {error}"))

    threading.Thread(target=resolve, daemon=True).start()  # the resolver takes no time-out
    return found.result(time_left(deadline))


def is_private(host: str, deadline: float) -> bool:
    """Whether it has an address off the public internet. A name that only a proxy can resolve has none."""
    try:
        addresses = _addresses(host, 0, deadline)
    except OSError:
        return False
    return not all(ipaddress.ip_address(address[0]).is_global for _, address in addresses)


def connect(host: str, port: int, deadline: float) -> TimedSocket:
    addresses = _addresses(host, port, deadline)
    failure = OSError(f"{host} has no address")
    for tried, (family, address) in enumerate(addresses):
        share = time_left(deadline) / min(2, len(addresses) - tried)  # a dead address leaves time for the next
        sock = None
        try:
            sock = TimedSocket(family, socket.SOCK_STREAM)
            sock.deadline = deadline
            sock.settimeout(share)
            sock.connect(address)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock
        except OSError as error:
            failure = error
            if sock:
                sock.close()
    raise failure


def reason(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")[:300]


def not_reached(host: str, error: BaseException, stage: str = "connecting") -> Outcome:
    """A network error from before anything effectful was sent."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return Outcome(Verdict.DENIED, f"The certificate of {host} was not accepted: {reason(error)}.", stage)
    return Outcome(Verdict.UNREACHABLE, f"Could not reach {host}: {reason(error)}.", stage)
