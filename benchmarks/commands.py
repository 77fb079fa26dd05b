"""Times the commands that read or write a whole database."""

import os
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests import postgres
from tests.installation import Installation


def timed(installation: Installation, *arguments: str | Path) -> None:
    began = time.perf_counter()
    process = subprocess.Popen([*installation.command, *arguments], env=installation.env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    seconds, megabytes = time.perf_counter() - began, usage.ru_maxrss / 1000
    print(f"sendoff {arguments[0]!s:8}{seconds:6.0f} s{megabytes:6.0f} MB at most", flush=True)


def measure(installation: Installation) -> None:
    timed(installation, "verify")
    timed(installation, "export")
    url = installation.env.get("DATABASE_URL")
    with (
        tempfile.TemporaryDirectory(prefix="sendoff-bench-") as home,
        closing(Installation(home, url and postgres.create_database(url))) as empty,
    ):
        timed(installation, "backup", file := Path(home) / "all.backup")
        print(f"the backup has {file.stat().st_size / 1e6:,.0f} MB")
        timed(empty, "restore", file)
