import sys
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError

from approvals import commands, evidence_file
from approvals.pages.requests import operation_id_in
from content.intake import printable
from ledger.models import Operation


def operation_id(text: str) -> UUID:
    id = operation_id_in(text)
    if id is None:
        raise ArgumentTypeError("give an operation's id, or the address of its page")
    return id


class Command(commands.Command):
    help = "Print one operation whole as a JSON document, with secrets masked, or check one against the trail."

    def add_arguments(self, parser: ArgumentParser) -> None:
        either = parser.add_mutually_exclusive_group(required=True)
        either.add_argument("id", nargs="?", type=operation_id, metavar="ID", help="the operation")
        either.add_argument("--check", metavar="FILE", help="a document that was printed or downloaded; - reads input")

    def handle(self, *args: Any, id: UUID, check: str | None, **options: Any) -> str | None:
        if check is not None:
            return self._check(check)
        try:
            document = evidence_file.document(id)
        except Operation.DoesNotExist:
            raise CommandError(f"There is no operation {id}.") from None
        sys.stdout.buffer.write(evidence_file.as_text(document).encode())
        for fault in document["check"]["faults"]:
            self.stderr.write(printable(f"Warning: {fault}."))
        return None

    def _check(self, name: str) -> str:
        try:
            text = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        except OSError as error:
            raise CommandError(f"{name} cannot be read: {error.strerror}.") from None
        result = evidence_file.check(text)
        if result.faults:
            raise CommandError("\n".join(map(printable, result.faults)))
        return result.confirmation
