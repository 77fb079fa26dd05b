from typing import Any

from approvals import commands
from sendoff import applying
from sendoff.server import roles


class Command(commands.Command):
    help = "Run the delivery worker and the background jobs alone."

    def handle(self, *args: Any, **options: Any) -> None:
        applying.start()
        roles.run(None, work=True, welcome="The worker is running.")
