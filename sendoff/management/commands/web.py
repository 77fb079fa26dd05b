from argparse import ArgumentParser
from typing import Any

from approvals import commands
from sendoff.config import DEFAULT_PORT
from sendoff.server import roles


class Command(commands.Command):
    help = "Run the web server alone. It never sends."
    with_worker = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        roles.run(listen=(host, port), work=self.with_worker)
