"""Runs each role in a child process, restarts one that dies, and stops them all together."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Pipe, wait
from multiprocessing.process import BaseProcess

from django.db import connections

logger = logging.getLogger(__name__)

Role = Callable[[], None]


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
