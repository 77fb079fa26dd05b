from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import commands
from content import masking
from ledger import checks


class Command(commands.Command):
    help = "Check the configuration and connections, without sending anything."

    def handle(self, *args: Any, **options: Any) -> None:
        faults = 0
        with ThreadPoolExecutor() as pool:
            for findings in pool.map(checks.run, checks.all_checkups()):
                for found in findings:
                    faults += found.level == "fault"
                    self.stdout.write(masking.mask(f"{found.level:8}{found.subject}: {found.detail}"))
        if faults:
            raise CommandError(f"{count(faults, 'fault')} found.")
