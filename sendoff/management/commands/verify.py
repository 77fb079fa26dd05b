import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import audit, commands
from content.intake import printable
from ledger.audit import checkpoints
from ledger.models import Operation
from sendoff.management.commands._progress import Progress


def anchor(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(r"[0-9]{1,18}:[0-9a-f]{32}", text):
        raise ArgumentTypeError("an anchor is a number, a colon and 32 hexadecimal digits, as the log gives it")
    return text


class Command(commands.Command):
    help = "Check the audit trail for altered or removed records. It changes nothing, and may run beside Sendoff."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--anchor",
            type=anchor,
            action="append",
            default=[],
            help="an anchor from the log or an earlier check, to show that nothing was rolled back; may be repeated",
        )

    def handle(self, *args: Any, anchor: list[str], **options: Any) -> str:
        faults = 0
        newest = checkpoints.newest()
        total = Operation.objects.count()
        with Progress() as progress:
            for fault in audit.verify(anchor, progress):
                faults += 1
                progress.clear()
                self.stdout.write(printable(str(fault)))
        if faults:
            raise CommandError(f"{count(faults, 'fault')} found in the audit trail.")
        covered = f"Anchor: {newest.anchor}" if newest else "There is no checkpoint yet; a worker takes them."
        return f"The audit trail of {count(total, 'operation')} is intact.\n{covered}"
