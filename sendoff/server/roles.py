"""What `serve`, `web` and `worker` run."""

import logging
import os
import resource
import signal
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from django.core.management.base import CommandError
from django.urls import get_resolver

from approvals import checks
from approvals.gate import gate
from ledger import processes
from ledger.delivery.worker import Worker
from ledger.jobs.registry import all_jobs
from ledger.jobs.scheduler import Scheduler
from ledger.models import Process
from sendoff.config import config
from sendoff.server.application import serve
from sendoff.server.supervisor import Role, end_descendants_on_exit, supervise

logger = logging.getLogger(__name__)

MAX_SOCKETS = 65_536
JOB_NICENESS = 10  # in a burst, deciding and sending go first


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None


def run(listener: socket.socket | None, *, work: bool, welcome: str, also: Mapping[str, Role] = {}) -> None:
    """The port is taken beforehand, since a command that cannot start must not outdate one that is running."""
    roles = dict(also)
    if listener:
        roles["web"] = partial(_serve_web, listener)
        get_resolver().reverse_dict  # noqa: B018 - import the views once, before the fork
    if work:
        all_jobs()  # likewise
        roles |= {"worker": _deliver, "jobs": _run_jobs}
    processes.take_over()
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
