"""Times every page, admin list and API read of a running Sendoff that holds a million operations."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from uuid import UUID

from benchmarks import commands
from benchmarks.browsing import sign_in
from tests import postgres
from tests.installation import Installation

REQUESTS = 20
CHANNEL = "[channels.{}]\nconcurrency = 500\nbreaker.threshold = 1000\n"
CONFIG = [
    CHANNEL.format("crm") + 'adapter = "http"\nbase_url = "http://127.0.0.1:9/v1"',
    CHANNEL.format("mail") + 'adapter = "smtp"\nhost = "127.0.0.1"\nport = 9\nsender = "reports@example.test"',
    '[[policies]]\nchannel = "crm"\nwhen = { field = "json.amount", over = 1000 }\nreviewers = "finance"',
]
QUEUES = ["/", "/all/", "/unknown/", "/failed/", "/done/", "/pulse/", "/all/?channel=mail"]
SEARCHES = [f"/all/?q={words}" for words in ("refund", "환불", "T123456", "kalo+miren", "nowhere")] + ["/?q=refund"]
CONSOLE = ["", "?days=30", "channels/", "policies/", "agents/", "agents/reporter/", "people/", "runs/", "runs/5/"]
CONSOLE += ["learning/", "learning/reporter/mail/?days=364", "workers/", "audit/"]
CONSOLE += ["audit/?person=mira@example.test", "audit/?q=refund"]
ADMIN_LISTS = ["ledger/operation/", "ledger/operation/?state=pending", "ledger/version/", "ledger/attempt/"]
ADMIN_LISTS += ["ledger/event/", "approvals/decision/", "approvals/unknownsend/"]


def fill(installation: Installation, operations: int) -> None:
    installation.configure(*CONFIG)
    if installation.cli("agent", "list").startswith("There are no"):
        installation.populate()
        installation.cli("user", "change", "mira@example.test", "--group", "finance")
        installation.add_person("joon")
    subprocess.run([sys.executable, "-m", "benchmarks.seeding", str(operations)], env=installation.env, check=True)


def requests(installation: Installation) -> list[tuple[str, str, str]]:
    """Each is a kind of page, who asks, and a path."""

    def oldest(state: str, channel: str = "mail") -> UUID:
        sql = f"SELECT id FROM ledger_operation WHERE state = '{state}' AND channel = '{channel}' LIMIT 1"
        return UUID(str(installation.query(sql)[0][0]))

    pending, unknown, sent = oldest("pending"), oldest("unknown"), oldest("sent")
    one = [f"/operations/{id}/" for id in (pending, oldest("pending", "crm"), unknown, sent)] + [
        f"/operations/{pending}/edit/",
        f"/operations/{sent}/evidence/",
    ]
    sql = "SELECT id, version, attempts FROM ledger_operation WHERE state = 'pending' AND channel = 'mail' LIMIT 20"
    ticked = "&".join(f"item={id}:{version}:{attempts}" for id, version, attempts in installation.query(sql))
    reads = ["", "?state=sent", "?state=unknown", "?run=run-7", f"?cursor={unknown}", f"/{sent}"]
    return [
        *(("queues", who, path) for who in ("mira", "joon") for path in [*QUEUES, f"/done/?before={unknown}"]),
        *(("search", who, path) for who in ("mira", "joon") for path in SEARCHES),
        *(("an operation", "mira", path) for path in one),
        ("approving 20", "mira", f"/bulk/?action=approve&{ticked}"),
        *(
            ("admin pages", "mira", path)
            for path in [*(f"/console/{p}" for p in CONSOLE), "/workflows/", "/accounts/profile/"]
        ),
        *(("Django admin", "mira", f"/admin/{path}") for path in [*ADMIN_LISTS, f"ledger/event/?q={sent}"]),
        *(("API", who, f"/api/v1/operations{path}") for who in ("agent", "admin") for path in reads),
        *(("API", "agent", path) for path in ("/api/v1/channels", "/api/v1/runs/summary?run=run-7")),
        *(("API", "agent", f"/api/v1/reviews{query}") for query in ("", "?outcome=edited")),
        ("API", "admin", "/metrics"),
    ]


def measure(installation: Installation) -> None:
    tokens = {
        "agent": installation.cli("agent", "token", "reporter"),
        "admin": installation.cli("user", "token", "mira@example.test"),
    }
    installation.start("serve")
    time.sleep(10)  # the jobs that run at start-up
    worst: dict[str, tuple[float, str]] = {}
    signed_in = None
    for kind, who, path in requests(installation):
        if who not in tokens and who != signed_in:
            sign_in(installation, signed_in := who)
        headers, times = {"Authorization": f"Bearer {tokens[who]}"} if who in tokens else {}, []
        for _ in range(REQUESTS + 1):
            began = time.perf_counter()
            installation.http.get(path, headers=headers).raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
        p95 = statistics.quantiles(times[1:], n=20, method="inclusive")[-1]
        print(f"  {p95:6.0f} ms (first {times[0]:4.0f})  {who:6}{path[:100]}", file=sys.stderr)
        worst[kind] = max(worst.get(kind, (0, "")), (p95, path))
    for kind, (p95, path) in worst.items():
        print(f"{kind:14}{p95:6.0f} ms  the slowest p95, at {path[:100]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("make bench-pages ARGS=", description=__doc__)
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--postgres", nargs="?", const=True, metavar="URL", help="default: a throwaway server")
    parser.add_argument("--home", type=Path, help="keep the filled home here, and use it again")
    parser.add_argument("--commands", action="store_true", help="time verify, export, backup and restore instead")
    options = parser.parse_args()
    with ExitStack() as stack:
        home = options.home or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sendoff-bench-")))
        home.mkdir(mode=0o700, exist_ok=True)
        url = (
            stack.enter_context(closing(postgres.Server())).url("postgres")
            if options.postgres is True
            else options.postgres
        )
        filled = stack.enter_context(closing(Installation(home, url, lease=30)))
        fill(filled, options.operations)
        (commands.measure if options.commands else measure)(filled)
