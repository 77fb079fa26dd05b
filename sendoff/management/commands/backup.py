from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import commands
from sendoff import home
from sendoff.backups import archive
from sendoff.management.commands._progress import Progress


class Command(commands.Command):
    help = "Write a consistent copy of the database to a file that only you can read. Sendoff may keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="an earlier backup of that name is replaced")
        parser.add_argument(
            "--without-key", action="store_true", help="leave out the secret key; a restore then needs your copy of it"
        )

    def handle(self, *args: Any, file: Path, without_key: bool, **options: Any) -> str:
        with_key = not without_key and not home.read_environment().secret_key
        try:
            with Progress() as progress:
                manifest = archive.write(file.expanduser().resolve(), with_key=with_key, progress=progress)
        except OSError as error:
            raise CommandError(f"No backup was written to {file}: {error.strerror or error}.") from None
        key = "It holds the secret key: keep it private." if with_key else "Restoring it will need the secret key."
        return f"Backed up {count(manifest.tables['ledger_operation'].rows, 'operation')} to {file}. {key}"
