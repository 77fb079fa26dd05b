"""Starts each system on a fresh database, with durable commits."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.helpers import free_port, until
from tests.installation import Installation

PEERS = ("langgraph", "dbos")
_ROOT = Path(__file__).parents[1]

CONFIG = """
[channels.crm]
adapter = "http"
base_url = "{receiver}"
concurrency = 64

[[policies]]
channel = "crm"
when = {{ field = "json.amount", over = 1000 }}
reviewers = "finance"
"""


@dataclass
class System:
    port: int
    recorded: Callable[[], int]  # how many sends it has durably recorded as done
    installation: Installation | None = None
    agent: str = ""
    reviewer: str = ""


@contextmanager
def start(name: str, database_url: str | None, receiver: str, measure: str) -> Iterator[System]:
    with tempfile.TemporaryDirectory(prefix="sendoff-bench-") as folder:
        if name in PEERS:
            yield from _peer(name, folder, database_url, receiver, measure)
        else:
            yield from _sendoff(folder, database_url, receiver)


def _sendoff(folder: str, database_url: str | None, receiver: str) -> Iterator[System]:
    with closing(Installation(folder, database_url, lease=30)) as installation:
        installation.configure(CONFIG.format(receiver=receiver))
        installation.populate()
        installation.cli("user", "change", "mira@example.test", "--group", "finance")
        installation.start("serve")

        def recorded() -> int:
            return installation.query("SELECT count(*) FROM ledger_operation WHERE state = 'sent'")[0][0]

        yield System(installation.port, recorded, installation, installation.agent, installation.admin)


def _peer(name: str, folder: str, database_url: str | None, receiver: str, measure: str) -> Iterator[System]:
    port = free_port()
    command = [_ROOT / ".venv-peers/bin/python", _ROOT / f"benchmarks/peers/with_{name}.py"]
    environment = {"PORT": str(port), "RECEIVER": receiver, "DATABASE_URL": database_url or "", "MEASURE": measure}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return client.get("/healthz").is_success
        return False

    with client, subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True) as process:
        try:
            until(is_up, name)
            yield System(port, lambda: client.get("/healthz").json())
        finally:
            os.killpg(process.pid, signal.SIGKILL)
