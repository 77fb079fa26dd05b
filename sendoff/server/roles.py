"""What `serve`, `web` and `worker` run: each role in a child process that is restarted if it dies."""

import gc
import logging
import multiprocessing
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Pipe, wait
from multiprocessing.process import BaseProcess

from django.core.management.base import CommandError
from django.db import connections
from django.urls import get_resolver

from approvals import checks
from approvals.gate import gate
from ledger import processes
from ledger.delivery.worker import Worker
from ledger.jobs.queue import all_jobs
from ledger.jobs.scheduler import Scheduler
from ledger.models import Process
from sendoff.config import config
from sendoff.server.application import serve

logger = logging.getLogger(__name__)

Role = Callable[[], None]
MAX_SOCKETS = 65_536
JOB_NICENESS = 10  # in a burst, deciding and sending go first


def supervise(roles: Mapping[str, Role]) -> None:
    """Return once a stop signal has come and every child has ended. A second Ctrl-C does not wait."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    connections.close_all()
    gc.freeze()  # so that collections in the children do not copy the memory that they share
    children = {name: _start(name, role) for name, role in roles.items()}
    while not signals:
        wait([child.sentinel for child in children.values()], timeout=0.5)
        for name, child in children.items():
            if not child.is_alive():
                time.sleep(1)  # the whole group may have been signalled; and a crash must not spin
                if not signals:
                    logger.error("The %s process ended with code %s, and is started again", name, child.exitcode)
                    children[name] = _start(name, roles[name])
    logger.info("Stopping. Sends in flight finish first; a second Ctrl-C stops at once and leaves them unknown.")
    for child in children.values():
        child.terminate()
    while running := [child for child in children.values() if child.is_alive()]:
        wait([child.sentinel for child in running], timeout=0.1)
        if signal.SIGINT in signals[1:]:
            for child in running:
                child.kill()


def _start(name: str, role: Role) -> BaseProcess:
    child = multiprocessing.get_context("fork").Process(target=_run_role, args=(role, os.getpid()), name=name)
    child.start()
    return child


def _run_role(role: Role, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor passes it on, once
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=(parent,), name="orphan-watch", daemon=True).start()
    role()
    os._exit(0)  # a thread that an adapter has hung must not keep the process alive


def end_descendants_on_exit() -> None:
    """Every process that is forked from this one, at any depth, ends as soon as this one does."""
    reader, writer = Pipe(duplex=False)

    def exit_at_end_of_pipe() -> None:
        wait([reader])
        os._exit(0)

    def watch() -> None:
        writer.close()
        threading.Thread(target=exit_at_end_of_pipe, name="orphan-watch", daemon=True).start()

    os.register_at_fork(after_in_child=watch)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None


def run(listener: socket.socket | None, *, work: bool, welcome: str, also: Mapping[str, Role] = {}) -> None:
    """Call `applying.start` first, but after taking the port: a command that cannot start must change nothing."""
    roles = dict(also)
    if listener:
        roles["web"] = partial(_serve_web, listener)
        get_resolver().reverse_dict  # noqa: B018 - import the views once, before the fork
    if work:
        all_jobs()  # likewise
        roles |= {"worker": _deliver, "jobs": _run_jobs}
    for found in checks.people_and_policies():
        if found.is_serious():
            logger.warning("%s: %s", found.obj, found.msg)
    print(welcome, flush=True)
    supervise(roles)


def _serve_web(listener: socket.socket) -> None:
    # Each waiting agent holds a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(MAX_SOCKETS, hard) if hard > 0 else MAX_SOCKETS
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    serve(listener)


def _deliver() -> None:
    with processes.Heartbeat(Process.Role.WORKER) as process:
        worker = Worker(gate, str(process))
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        worker.run()
    config().close_adapters()


def _run_jobs() -> None:
    os.nice(JOB_NICENESS)
    end_descendants_on_exit()
    Scheduler().run()
