"""A client of either language in a process of its own, called like a Python object."""

import subprocess
import threading
from concurrent.futures import Future
from functools import partial
from itertools import count

from sendoff_client import exact


class Raised(Exception):
    """What the client raised: its `name`, and its `code`, `key`, `errors` and `operation` if it has them."""

    def __init__(self, facts):
        super().__init__(f"{facts['name']}: {facts['message']}")
        vars(self).update(facts)


class Driver:
    def __init__(self, command, env=None):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        self._ids, self._waiting = count(), {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            reply = exact.loads(line)
            future, runs = self._waiting.pop(reply["id"])
            runs += reply["runs"]
            if "error" in reply:
                future.set_exception(Raised(reply["error"]))
            else:
                future.set_result(reply.get("value"))
        for future, _ in self._waiting.values():
            future.set_exception(AssertionError("the client's process has ended"))

    def start(self, call, runs):
        id, future = next(self._ids), Future()
        self._waiting[id] = future, runs
        self.process.stdin.write(exact.encode(exact.dumps(call | {"id": id})) + b"\n")
        self.process.stdin.flush()
        return future

    def close(self):
        self.process.kill()
        self._reader.join()
        self.process.communicate()


class Client:
    """`client.submit(...)` returns the result, and `client.start("submit", ...)` a future. Times are in seconds.

    `client.gate(arguments, does=...)` calls a gated `refund(order, amount)`. `runs` says what that ran with.
    """

    def __init__(self, driver, url, token, patience=60):
        self.driver, self.runs = driver, []
        self._settings = {"url": url, "token": token, "patience": patience}

    def but(self, **settings):
        other = Client(self.driver, **self._settings | settings)
        other.runs = self.runs
        return other

    def start(self, method, *args, **options):
        return self.driver.start(self._settings | {"method": method, "args": args, "options": options}, self.runs)

    def _call(self, method, *args, **options):
        return self.start(method, *args, **options).result(180)

    def __getattr__(self, method):
        return partial(self._call, method)
