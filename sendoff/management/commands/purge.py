from argparse import ArgumentParser, ArgumentTypeError
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError
from django.utils import timezone

from adapters.fields import count
from approvals import commands, retention
from ledger import processes
from ledger.sql.database import scrub
from sendoff import purging
from sendoff.config import config
from sendoff.management.commands._progress import Progress
from workflows.engine.runs import purge_some_runs

PATIENCE = 10  # seconds for which a reader may keep SQLite's journal


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < 10**10:
        raise ArgumentTypeError("give a number of seconds, from 0")
    return value


class Command(commands.Command):
    help = "Remove, for good, the content of old final operations and run steps. Digests, keys and the trail stay."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--older-than", type=seconds, metavar="SECONDS", help="default: purge_after")

    def handle(self, *args: Any, older_than: float | None, **options: Any) -> None:
        age = older_than
        if age is None:
            age = config().purge_after
        if age is None:
            raise CommandError("Nothing was purged. Set purge_after in sendoff.toml, or give --older-than.")
        before = timezone.now() - timedelta(seconds=age)
        operations = steps = 0
        with Progress() as progress:
            while some := retention.purge_some_operations(before, commands.OPERATOR):
                operations += some
                progress("operations", operations)
            operations += retention.purge_late_content(before, commands.OPERATOR)
            while some := retention.purge_some_steps(before):
                steps += some
                progress("steps", steps)
        self.stdout.write(f"Purged {count(operations, 'operation')} and {count(steps, 'run step')}.")
        runs = sum(iter(lambda: purge_some_runs(before), 0))
        if runs:
            self.stdout.write(f"Purged the data of {count(runs, 'workflow run')}.")
        # Also when nothing was due: an earlier run may have stopped before this point.
        for consumer in purging.HOLDERS:
            if not purging.remove_copies(consumer):
                raise CommandError(f"The job {consumer} did not remove its copies of the content. Run this again.")
        vacuum = purging.can_vacuum_quickly() or not processes.living().exists()
        if not scrub(vacuum=vacuum, timeout=PATIENCE):
            raise CommandError("A long read kept SQLite's journal, which still holds the content. Run this again.")
        if not vacuum:
            raise CommandError(purging.FRAGMENTS_REMAIN)
