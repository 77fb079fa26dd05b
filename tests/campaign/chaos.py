"""Kills, freezes and outages."""

import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing

import psutil

from tests.helpers import until

WORKERS = ("worker 1", "worker 2", "worker 3")


class Chaos:
    def __init__(self, installation, remotes, postgres, seed):
        self.installation, self.remotes, self.postgres = installation, remotes, postgres
        self.chance, self.done = random.Random(seed), Counter()

    def running(self):
        """The processes that have finished starting. One that could not reach its database is started again."""
        for name, process in list(self.installation.processes.items()):
            if process.poll() is not None:
                self.installation.launch(name)
        return [name for name, process in self.installation.processes.items() if psutil.Process(process.pid).children()]

    def await_targets(self):
        until(lambda: "web" in (up := self.running()) and len(up) >= 3, "the web process and two workers", 120)

    def strike(self, number):
        """One `kill -9`. Every other time, one more fault comes first, each kind in turn."""
        time.sleep(self.chance.random() * 0.4)
        if number % 2 == 0:
            faults = [self.freeze, self.interrupt_database, self.freeze, self.remote_outage]
            faults[number // 2 % len(faults)]()
        name = "web" if number % 6 == 5 else self.a_worker()
        self.installation.stop(name)
        self.installation.launch(name)
        self.done[f"kill -9 of {name.split()[0]}"] += 1

    def a_worker(self):
        return self.chance.choice(until(lambda: sorted(set(self.running()) & set(WORKERS))))

    def freeze(self):
        self.installation.send_signal(name := self.a_worker(), signal.SIGSTOP)
        time.sleep(self.installation.lease * self.chance.uniform(0.5, 1.6))
        self.installation.send_signal(name, signal.SIGCONT)
        self.done["SIGSTOP"] += 1

    def interrupt_database(self):
        if self.postgres:
            self.postgres.stop("immediate")
            self.postgres.start()
        else:  # SQLite has no server to restart, so it is locked for longer than a lease
            with closing(sqlite3.connect(self.installation.home / "sendoff.sqlite3", timeout=60)) as database:
                database.execute("BEGIN IMMEDIATE")
                time.sleep(self.installation.lease * 1.2)
        self.done["database restart" if self.postgres else "database lock-out"] += 1

    def remote_outage(self):
        self.remotes.refuse_connections(self.chance.uniform(0.3, 1))
        self.done["refused connections"] += 1
