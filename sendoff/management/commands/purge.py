from argparse import ArgumentParser, ArgumentTypeError
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError
from django.utils import timezone

from adapters.fields import count
from approvals import commands, retention
from ledger import processes
from sendoff import copies, scrubbing
from sendoff.config import config
from sendoff.management.commands._progress import Progress
from workflows.retention import purge_some_runs

PATIENCE = 10  # seconds for which a reader may keep SQLite's journal


def seconds(text: str) -> float:
    if not 0 <= (value := float(text)) < 10**10:
        raise ArgumentTypeError("give a number of seconds, from 0")
    return value


class Command(commands.Command):
    help = "Remove, for good, the content of old final operations and run steps. Digests, keys and the trail stay."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--older-than", type=seconds, metavar="SECONDS", help="default: purge_after")

    def handle(self, *args: Any, older_than: float | None, **options: Any) -> None:
        if (age := config().purge_after if older_than is None else older_than) is None:
            raise CommandError("Nothing was purged. Set purge_after in sendoff.toml, or give --older-than.")
        before, operations, steps = timezone.now() - timedelta(seconds=age), 0, 0
        with Progress() as progress:
            while some := retention.purge_some_operations(before, commands.OPERATOR):
                progress("operations", operations := operations + some)
            operations += retention.purge_late_content(before, commands.OPERATOR)
            while some := retention.purge_some_steps(before):
                progress("steps", steps := steps + some)
        self.stdout.write(f"Purged {count(operations, 'operation')} and {count(steps, 'run step')}.")
        if runs := sum(iter(lambda: purge_some_runs(before), 0)):
            self.stdout.write(f"Purged the data of {count(runs, 'workflow run')}.")
        # Also when nothing was due: an earlier run may have stopped before this point.
        if holders := copies.remove():
            raise CommandError(f"The job {holders[0]} did not remove its copies of the content. Run this again.")
        rewrite = not scrubbing.is_large() or not processes.living().exists()
        if not scrubbing.scrub(rewrite=rewrite, patience=PATIENCE):
            raise CommandError("A long read kept SQLite's journal, which still holds the content. Run this again.")
        if not rewrite:
            raise CommandError(scrubbing.FRAGMENTS_REMAIN)
