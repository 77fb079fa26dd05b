"""What `serve`, `web` and `worker` run."""

import logging
import multiprocessing
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from uuid import uuid4

from django.core.management.base import CommandError
from django.db import Error, connection
from django.urls import get_resolver
from django_q.models import OrmQ

from approvals import checks
from approvals.gate import gate
from approvals.slack import serving as slack
from ledger import processes
from ledger.delivery.worker import Worker
from ledger.jobs import Lane, running
from ledger.jobs.registry import definitions
from ledger.models import Process
from ledger.sql import rows
from sendoff.config import config
from sendoff.server.supervisor import Role, supervise

logger = logging.getLogger(__name__)

MAX_SOCKETS = 65_536
JOB_NICENESS = 10  # in a burst, deciding and sending go first
JOB_PROCESSES = {Lane.QUICK: 3, Lane.SLOW: 3}


def listen_on(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from None


def run(listener: socket.socket | None, *, work: bool, welcome: str, also: Mapping[str, Role] = {}) -> None:
    """The port is taken beforehand, since a command that cannot start must not outdate one that is running."""
    roles = dict(also)
    if listener:
        roles["web"] = partial(_serve_web, listener)
        get_resolver().reverse_dict  # noqa: B018 - import the views once, before the fork
    if work:
        definitions()
        roles |= {"worker": _deliver} | {f"{lane} jobs": partial(_run_jobs, lane) for lane in Lane}
    processes.take_over()
    OrmQ.objects.exclude(key__in=[running.queue_name(lane) for lane in Lane]).delete()
    for found in checks.people_and_policies():
        if found.is_serious():
            logger.warning("%s: %s", found.obj, found.msg)
    print(welcome, flush=True)
    supervise(roles)


def _serve_web(listener: socket.socket) -> None:
    from sendoff.server.front import serve

    # Each waiting agent holds a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, min(MAX_SOCKETS, hard if hard > 0 else MAX_SOCKETS)), hard)
        )
    with processes.Heartbeat(Process.Role.WEB), slack.listening():
        serve(listener)
    _close_adapters()


def _deliver() -> None:
    with processes.Heartbeat(Process.Role.WORKER) as process:
        worker, stopped = Worker(gate, str(process)), threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: worker.stop())
        threading.Thread(target=running.dispatch, args=(stopped,), name="dispatcher", daemon=True).start()
        worker.run()
        stopped.set()
    _close_adapters()


def _close_adapters() -> None:
    for channel in config().routes.values():
        channel.adapter.close()


def _run_jobs(lane: Lane) -> None:
    """A django-q2 cluster, started when the lane first has work. Jobs are safe to repeat, so it stops at once."""
    from django_q.brokers import get_broker
    from django_q.cluster import Sentinel

    os.nice(JOB_NICENESS)
    queue = running.queue_name(lane)
    while not _has_tasks(queue):
        time.sleep(0.5)
    sentinel = Sentinel(threading.Event(), threading.Event(), uuid4(), get_broker(queue), start=False)
    sentinel.pool_size = JOB_PROCESSES[lane]
    signal.signal(signal.SIGTERM, _end_cluster)
    try:
        sentinel.start()
    finally:
        _end_cluster()


def _has_tasks(queue: str) -> bool:
    with suppress(Error):
        return bool(rows.query('SELECT 1 FROM django_q_ormq WHERE "key" = %s LIMIT 1', queue))
    connection.close()
    return False


def _end_cluster(*_: object) -> None:
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)
