from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from approvals import commands
from approvals.actions import controls
from sendoff.config import config


class Command(commands.Command):
    help = "Stop sending. Sends in flight finish; approved operations wait."
    paused = True
    verb = "Paused"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("channel", nargs="?", help="default: everything")

    def handle(self, *args: Any, channel: str | None, **options: Any) -> str:
        if channel and channel not in config().channels:
            raise CommandError(f"There is no channel {channel!r}.")
        controls.set_paused(commands.OPERATOR, channel, self.paused)
        return f"{self.verb} {channel or 'sending'}."
