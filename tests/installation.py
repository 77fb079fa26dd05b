"""Sendoff as its users run it: real commands and processes in a scratch home, reached over HTTP."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx

from tests.helpers import PASSWORD, free_port, until

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "manage.py")]
_NOT_INHERITED = ("DATABASE_URL", "DJANGO_SETTINGS_MODULE", "DJANGO_ALLOW_ASYNC_UNSAFE", "PYTHONDONTWRITEBYTECODE")


class Installation:
    def __init__(self, home, database_url=None, *, command=COMMAND, lease=3):
        self.home, self.command, self.lease, self.port, self.processes = Path(home), command, lease, free_port(), {}
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.env |= {"SENDOFF_HOME": str(home)} | ({"DATABASE_URL": database_url} if database_url else {})
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.agent = self.admin = None

    def configure(self, *tables, public_url=None):
        head = f'public_url = "{public_url or self.url}"\nlease = {self.lease}\n'
        draft = self.home / "sendoff.toml.new"  # a process that is starting must not read half of it
        draft.write_text(head + "\n".join(tables), "utf-8")
        draft.replace(self.home / "sendoff.toml")

    # Commands

    def run(self, *arguments, stdin=""):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.env, cwd=self.home, input=stdin, capture_output=True, text=True)

    def cli(self, *arguments, stdin=""):
        """The last line of a command that must succeed."""
        done = self.run(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip().rpartition("\n")[2]

    def add_person(self, name, role="reviewer", *options):
        """Returns their token."""
        self.cli("user", "add", f"{name}@example.test", "--role", role, "--password-stdin", *options, stdin=PASSWORD)
        return self.cli("user", "token", f"{name}@example.test")

    def populate(self):
        """Add the agent `reporter` and the admin mira@example.test."""
        self.agent, self.admin = self.cli("agent", "add", "reporter"), self.add_person("mira", "admin")

    # Processes. A name is a command, perhaps with more words to tell two apart: "worker 2".

    def launch(self, name):
        command = name.split()[0]
        arguments = [*self.command, command, *([] if command == "worker" else ["--port", str(self.port)])]
        with (self.home / "output.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                arguments, env=self.env, cwd=self.home, stdout=log, stderr=log, start_new_session=True
            )

    def start(self, *names):
        for name in names:
            self.launch(name)
        for name in names:
            if not name.startswith("worker"):
                until(lambda name=name: self._is_up(name), "/healthz")

    def _is_up(self, name):
        assert self.processes[name].poll() is None, self.log()
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success

    def send_signal(self, name, number):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.processes[name].pid, number)

    def freeze(self, name):
        """SIGSTOP, but not inside a SQLite write: frozen with that lock, a process would block all the others."""
        path = ":memory:" if "DATABASE_URL" in self.env else self.home / "sendoff.sqlite3"
        with closing(sqlite3.connect(path, timeout=20)) as database:
            database.execute("BEGIN IMMEDIATE")
            self.send_signal(name, signal.SIGSTOP)
            time.sleep(0.1)

    def stop(self, *names, number=signal.SIGKILL):
        for name in names:
            self.send_signal(name, number)
        return [self.processes.pop(name).wait(60) for name in names]

    def close(self):
        self.stop(*self.processes)
        self.http.close()

    def log(self):
        path = self.home / "output.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def query(self, sql):
        if url := self.env.get("DATABASE_URL"):
            import psycopg

            database = psycopg.connect(url)
        else:
            database = sqlite3.connect(self.home / "sendoff.sqlite3", timeout=60)
        with closing(database):
            return database.execute(sql).fetchall()

    # The API

    def api(self, token, path, body=None):
        """GET, or POST if there is a body."""
        headers = {"Authorization": f"Bearer {token}"}
        return self.http.request("GET" if body is None else "POST", f"/api/v1{path}", json=body, headers=headers)

    def submit(self, channel, payload, **fields):
        response = self.api(self.agent, "/operations", {"channel": channel, "payload": payload} | fields)
        assert response.status_code == 201, response.text
        return response.json()

    def decide(self, operation, decision="approve", token=None, **fields):
        body = {"version": operation["version"], "decision": decision} | fields
        return self.api(token or self.admin, f"/operations/{operation['id']}/decision", body)

    def approved(self, channel, payload, **fields):
        return self.decide(self.submit(channel, payload, **fields)).raise_for_status().json()

    def resolve(self, operation, resolution):
        body = {"resolution": resolution, "note": "Checked.", "attempts": self.get(operation)["attempts"]}
        return self.api(self.admin, f"/operations/{operation['id']}/resolution", body)

    def get(self, operation):
        return self.api(self.agent, f"/operations/{operation['id']}").raise_for_status().json()

    def reaches(self, operation, state):
        try:
            return until(lambda: (now := self.get(operation))["state"] == state and now)
        except AssertionError:
            raise AssertionError(f"not {state}: {self.get(operation)['message']}\n{self.log()[-2000:]}") from None
