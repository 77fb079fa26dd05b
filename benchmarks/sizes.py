"""Times each feature through each interface, on small and large inputs, against a running Sendoff."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.browsing import sign_in
from sendoff_client import Sendoff
from tests.fakes.http import Receiver
from tests.fakes.slack import Slack
from tests.fakes.smtp import MailServer
from tests.helpers import http_channel, mail, smtp_channel, until
from tests.installation import Installation

SIZES = {"1 KB": 1_000, "500 KB": 500_000, "5 MB": 5_000_000}
NODES = (5, 50, 500)
ROUNDS = 3
_chance = random.Random(3)
_figures: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    _figures[name].append((time.perf_counter() - began) * 1000)


def prose(size: int) -> str:
    """Python's own documentation and code: text that nothing here was tuned to."""
    files, text = sorted(Path(os.__file__).parent.glob("*.py")), ""
    while len(text) < size:
        text += _chance.choice(files).read_text("utf-8")
    return text[:size]


def rows(size: int) -> list[dict[str, Any]]:
    return [
        {"id": n, "sku": f"{_chance.getrandbits(40):x}", "price": n % 997 / 4, "note": "주문"}
        for n in range(size // 75)
    ]


def through_interfaces(installation: Installation, slack: Slack, name: str, size: int) -> None:
    text, client = prose(size), Sendoff(installation.url, installation.agent)
    with timed("REST: submit a mail"):
        operation = installation.submit("mail", mail(f"rest {name}", text=text))
    with timed("Slack: until its card is posted"):
        until(lambda: slack.about(f"rest {name}"))
    with timed("REST: read it masked"):
        installation.api(installation.admin, f"/operations/{operation['id']}").raise_for_status()
    for page, path in (("its page", ""), ("its edit form", "edit/")):
        with timed(f"browser: {page}"):
            installation.http.get(operation["url"] + path).raise_for_status()
    body = {"version": 1, "payload": mail(f"rest {name}", text=text.replace("return", "yield"))}
    with timed("REST: revise it throughout"):
        operation = installation.api(installation.agent, f"/operations/{operation['id']}/revise", body).json()
    with timed("browser: its page with the diff"):
        installation.http.get(operation["url"] + "?since=1").raise_for_status()
    with timed("REST: approve, until sent"):
        installation.decide(operation).raise_for_status()
        assert client.wait(operation["id"]).state == "sent"
    table = {"path": "/rows", "json": rows(size)}
    with timed("client: submit JSON rows"):
        submitted = client.submit("crm", table)
    with timed("browser: the rows' page"):
        installation.http.get(submitted.url).raise_for_status()
    call = {"name": "submit_operation", "arguments": {"channel": "mail", "payload": mail(f"mcp {name}", text=text)}}
    with timed("MCP: submit a mail"):
        assert not _mcp(installation, "tools/call", call)["isError"]
    command = [Path(sys.executable).with_name("sendoff-client"), "submit", "mail", "-"]
    environment = os.environ | {"SENDOFF_URL": installation.url, "SENDOFF_TOKEN": installation.agent}
    with timed("command line: submit a mail"):
        stdin = json.dumps(mail(f"cli {name}", text=text))
        subprocess.run(command, input=stdin, text=True, env=environment, capture_output=True, check=True)
    for command_name in ("verify", "export"):
        with timed(f"command line: {command_name} all so far"):
            installation.cli(command_name)


def _mcp(installation: Installation, method: str, params: dict[str, Any]) -> Any:
    headers = {"Authorization": f"Bearer {installation.agent}", "Accept": "application/json, text/event-stream"}
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return installation.http.post(
        "/mcp", json=message, headers=headers | {"MCP-Protocol-Version": "2025-06-18"}
    ).json()["result"]


def workflow(installation: Installation, name: str, count: int) -> None:
    reads = [
        {"id": f"n{n}", "type": "read", "name": "Read", "config": {"channel": "crm", "path": f"/{n}"}}
        for n in range(1, count)
    ]
    graph = {
        "nodes": [{"id": "n0", "type": "trigger", "name": "Start", "config": {}}, *reads],
        "edges": [{"from": f"n{n - 1}", "to": f"n{n}"} for n in range(1, count)],
    }
    with timed("workflow: validate a chain of reads"):
        assert not installation.api(installation.agent, "/workflows/validate", graph).json()["errors"]
    (file := installation.home / "chain.json").write_text(json.dumps(graph))
    installation.cli("workflow", "add", name, file)
    installation.cli("workflow", "activate", name, 1)
    with timed("workflow: run it"):
        run = installation.api(installation.admin, f"/workflows/{name}/runs", {}).json()
        while not installation.api(installation.admin, f"/workflows/{name}/runs/{run['id']}").json()["finished"]:
            time.sleep(0.1)
    with timed("workflow: its run page"):
        installation.http.get(run["url"]).raise_for_status()


def report(columns: list[str]) -> None:
    print(f"\n{f'milliseconds, median of {ROUNDS}':40}" + "".join(f"{column:>10}" for column in columns))
    for name, times in _figures.items():
        medians = [statistics.median(times[column :: len(columns)]) for column in range(len(columns))]
        print(f"{name:40}" + "".join(f"{taken:10,.0f}" for taken in medians), flush=True)
    _figures.clear()


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="sendoff-bench-") as home,
        closing(Installation(home, lease=30)) as installation,
        MailServer(data_size_limit=None) as mailbox,
        Receiver() as receiver,
        Slack() as slack,
    ):
        keys = {name: getattr(slack, name) for name in ("bot_token", "signing_secret", "team_id", "api_url")}
        app = ["[slack]", 'channel = "C0001"', *(f'{name} = "{value}"' for name, value in keys.items())]
        installation.configure(smtp_channel(mailbox), http_channel(receiver), *app)
        installation.populate()
        installation.start("serve")
        sign_in(installation, "mira")
        through_interfaces(installation, slack, "warm-up", 900)
        workflow(installation, "warm-up", 2)
        _figures.clear()
        for turn, (name, size) in product(range(ROUNDS), SIZES.items()):
            through_interfaces(installation, slack, f"{name} {turn}", size)
        report(list(SIZES))
        for turn, count in product(range(ROUNDS), NODES):
            workflow(installation, f"chain{count}-{turn}", count)
        report([f"{count} nodes" for count in NODES])


if __name__ == "__main__":
    main()
