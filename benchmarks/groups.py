"""Times a group's page, its correction and its approval in a running Sendoff."""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.browsing import sign_in
from benchmarks.pages import CONFIG, REQUESTS
from tests.groups import campaigns
from tests.helpers import until
from tests.installation import Installation


def timed(action: Callable[[], Any]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def p95(installation: Installation, path: str) -> float:
    times = [timed(lambda: installation.http.get(path).raise_for_status()) for _ in range(REQUESTS + 1)]
    return statistics.quantiles(times[1:], n=20, method="inclusive")[-1]


def press(installation: Installation, path: str, action: str, **fields: str) -> float:
    page = installation.http.get(path).text
    form = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page))
    form |= dict.fromkeys(re.findall(r'<input type="checkbox" name="(item:[^"]+)"', page), "on")
    form |= {"action": action} | fields
    began = time.perf_counter()
    assert installation.http.post(path, data=form, timeout=600).is_redirect
    return (time.perf_counter() - began) * 1000


def measure(installation: Installation, name: str, channel: str, payloads: list[dict[str, Any]]) -> None:
    for start in range(0, len(payloads), 100):
        items = [{"channel": channel, "payload": payload} for payload in payloads[start : start + 100]]
        installation.api(installation.agent, "/batch/operations", {"items": items}).raise_for_status()
    ready = "SELECT count(*) FROM groups_member WHERE outlined_for != ''"
    found = timed(lambda: until(lambda: installation.query(ready)[0][0] == len(payloads), "the group", 600))
    time.sleep(5)  # the search index
    [path] = re.findall(r'href="(/groups/[^"]+)"', installation.http.get("/").text)
    size = len(installation.http.get(path).content) >> 10
    figures = {"ready after": found, "page p95": p95(installation, path), "inbox p95": p95(installation, "/")}
    if channel == "mail":
        figures["correcting"] = press(installation, path, "correct", old="Friday", new="Saturday")
        figures["page p95 then"] = p95(installation, path)
    figures["approving"] = press(installation, path, "approve")
    print(f"{name:10}{size:5} KB  " + "  ".join(f"{label} {ms:,.0f} ms" for label, ms in figures.items()), flush=True)
    until(lambda: not installation.query("SELECT 1 FROM groups_member LIMIT 1"), "the group to go", 600)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("make bench-groups ARGS=", description=__doc__)
    parser.add_argument("--size", type=int, default=1000)
    count = parser.parse_args().size
    with tempfile.TemporaryDirectory(prefix="sendoff-bench-") as home, closing(Installation(Path(home))) as running:
        running.configure(*CONFIG[:2])
        running.populate()
        running.cli("pause")  # sending is measured elsewhere
        running.start("serve")
        sign_in(running, "mira")
        for seed, form in enumerate(("text", "html", "markdown")):
            measure(running, form, "mail", campaigns.renewals(count, form, planted_in=317, seed=seed))
        measure(running, "refunds", "crm", campaigns.refunds(count))
