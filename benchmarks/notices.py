"""Times a submission until its notice reaches a stand-in for ntfy: `python -m benchmarks.notices`."""

import statistics
import tempfile
import time
from contextlib import closing
from uuid import uuid4

from tests.fakes.http import Receiver
from tests.helpers import until
from tests.installation import Installation

CHANNEL = '[channels.files]\nadapter = "file"\nroot = "files"'
BURST = 10_000
ROUNDS = 10


def body(name: str) -> dict[str, object]:
    return {"channel": "files", "title": name, "payload": {"path": uuid4().hex, "content": uuid4().hex}}


def delay(sendoff: Installation, phone: Receiver, name: str) -> float:
    before, began = len(phone.requests), time.monotonic()
    sendoff.api(sendoff.agent, "/operations", body(name)).raise_for_status()
    until(lambda: len(phone.requests) > before, "the notice", 120)
    return time.monotonic() - began


def report(sendoff: Installation, phone: Receiver, label: str) -> None:
    delays = []
    for round in range(ROUNDS):
        time.sleep(5)
        delays.append(delay(sendoff, phone, f"{label}-{round}"))
    print(f"{label}: median {statistics.median(delays):.1f} s, at most {max(delays):.1f} s", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as home, closing(Installation(home, lease=30)) as sendoff, Receiver() as phone:
        sendoff.configure(CHANNEL)
        sendoff.populate()
        sendoff.cli("notice", "add", "mira@example.test", f"ntfy://127.0.0.1:{phone.port}/topic")
        sendoff.start("serve")
        report(sendoff, phone, "short-queue")
        before, began = len(phone.requests), time.monotonic()
        for start in range(0, BURST, 100):
            items = [body(f"burst{n}") for n in range(start, start + 100)]
            sendoff.api(sendoff.agent, "/batch/operations", {"items": items}).raise_for_status()
        took = time.monotonic() - began
        time.sleep(125)  # the last notice of the burst, and a rest without news
        print(f"{BURST:,} in {took:.0f} s: {len(phone.requests) - before} notices", flush=True)
        report(sendoff, phone, "long-queue")


if __name__ == "__main__":
    main()
