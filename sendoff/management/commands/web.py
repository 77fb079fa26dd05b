from argparse import ArgumentParser
from typing import Any

from approvals import commands
from approvals.actions.login_links import first_admin_link
from sendoff import applying
from sendoff.config import DEFAULT_PORT, config
from sendoff.home import CONFIG_FILE
from sendoff.server import roles


class Command(commands.Command):
    help = "Run the web server alone. It never sends."
    with_worker = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        listener = roles.listen_on(host, port)
        applying.start(listener.getsockname()[1])
        welcome = f"Sendoff is at {config().public_url}/"
        if not config().channels:
            welcome += f"\nThere are no channels yet. Add one in the browser, or in {config().home / CONFIG_FILE}"
        link = first_admin_link()
        if link:
            welcome += f"\nCreate the first admin with this one-time link:\n{link}"
        roles.run(listener, work=self.with_worker, welcome=welcome)
