import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError

from approvals import commands
from approvals.actions import controls
from ledger.audit import export
from sendoff.management.commands._progress import Progress


def moment(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ArgumentTypeError("give a date or a time such as 2027-03-01 or 2027-03-01T09:00+09:00") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)


class Command(commands.Command):
    help = "Write the audit trail to standard output, oldest event first, with secrets masked."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", choices=export.MEDIA_TYPES, default="jsonl", help="default: %(default)s")
        parser.add_argument("--since", type=moment, help="from this date or time on; UTC unless it has an offset")
        parser.add_argument("--until", type=moment, help="before this date or time")
        parser.add_argument("--operation", type=UUID, metavar="ID", help="only this operation's events")

    def handle(self, *args: Any, format: str, **options: Any) -> None:
        events = export.select(since=options["since"], until=options["until"], operation=options["operation"])
        if options["operation"] and not export.select(operation=options["operation"]).exists():
            raise CommandError(f"There is no operation {options['operation']}.")
        controls.note(commands.OPERATOR, "audit.exported", format=format)
        lines = 0
        try:
            with Progress() as progress:
                for part in export.stream(format, events):
                    sys.stdout.buffer.write(part)
                    lines += part.count(b"\n")
                    progress("lines", lines)
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it ends
            if not isinstance(error, BrokenPipeError):  # as with `| head`
                raise CommandError(f"The export is incomplete: {error}") from None
