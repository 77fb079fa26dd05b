from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from approvals import commands
from approvals.learning import examples
from approvals.learning.models import Outcome
from ledger.models import Agent


class Command(commands.Command):
    help = "Write an agent's proposals beside what people approved, as JSONL, newest first, with secrets masked."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent")
        parser.add_argument("--channel", action="append", default=[], help="only this one; may be repeated")
        parser.add_argument("--outcome", action="append", default=[], choices=Outcome.values, help="likewise")

    def handle(self, *args: Any, agent: str, channel: list[str], outcome: list[str], **options: Any) -> None:
        found = Agent.objects.filter(name=agent).first()
        if found is None:
            raise CommandError(f"There is no agent named {agent}.")
        for part in examples.export(examples.Query(found.pk, channel, outcome)):
            self.stdout.write(part.decode(), ending="")
