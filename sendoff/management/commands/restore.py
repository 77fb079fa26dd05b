from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import DatabaseError

from adapters.fields import count
from approvals import commands
from approvals.configuration import revisions
from ledger.models import Operation
from ledger.states import OPEN, State
from sendoff import applying, database
from sendoff.backups.archive import BackupError
from sendoff.backups.restoring import restore
from sendoff.config import config
from sendoff.management.commands._progress import Progress

NEXT_STEPS = """Sending is paused, everyone is signed out, and the restored tokens are suspended. Next:
  1. Start Sendoff, and settle the unknown operations that its look-ups do not.
  2. `sendoff restored` lists the people and tokens to check.
  3. `sendoff resume` lifts the pause."""


class Command(commands.Command):
    help = "Put a backup into a stopped or empty home. What may have been sent since it was taken is not sent again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--move",
            action="store_true",
            help="move this home from SQLite to DATABASE_URL, keeping its queue and tokens; "
            "refused if anything has happened since the backup",
        )

    def handle(self, *args: Any, file: Path, move: bool, **options: Any) -> str:
        left_postgresql = database.lacks_database_url()
        try:
            with Progress() as progress:
                done = restore(file.expanduser(), move=move, progress=progress)
        except BackupError as error:
            raise CommandError(f"Nothing was restored. {error}") from None
        except (OSError, DatabaseError) as error:
            raise CommandError(f"The restore failed: {error}") from None
        operations = count(done.manifest.tables["ledger_operation"].rows, "operation")
        lines = [f"Restored {operations} as of {done.manifest.taken_at:%Y-%m-%d %H:%M:%S} UTC."]
        lines += [f"What it replaced is kept as {path}" for path in done.kept]
        if left_postgresql:
            lines.append("DATABASE_URL is not set, so this home now uses SQLite. PostgreSQL is unchanged: keep it off.")
        revisions.take_up(quietly=True)
        applying.look_ahead(even_if_running=True)
        lines += [f"{part} cannot be used yet, because of {why}." for part, why in config().unusable.items()]
        used = Operation.objects.filter(state__in=OPEN).values_list("channel", flat=True).distinct()
        lacking = sorted(set(used) - config().channels.keys())
        if lacking:
            lines.append(f"Before starting, put back sendoff.toml: it lacks the channels {', '.join(lacking)}.")
        if move:
            return "\n".join([*lines, "From now on, run every Sendoff command with this DATABASE_URL."])
        unknown = count(Operation.objects.filter(state=State.UNKNOWN).count(), "operation")
        return "\n".join([*lines, f"Unknown, and not sent again without an admin's order: {unknown}.", NEXT_STEPS])
