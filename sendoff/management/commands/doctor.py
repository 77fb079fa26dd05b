from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.core import checks
from django.core.management.base import CommandError
from django.db import connection
from django.utils.module_loading import autodiscover_modules

from adapters.fields import count
from approvals import commands
from content import masking
from ledger.checks import DOCTOR_TAGS

LEVELS = {checks.INFO: "ok", checks.WARNING: "warning", checks.ERROR: "fault"}


class Command(commands.Command):
    help = "Check the configuration and connections, without sending anything."

    def handle(self, *args: Any, **options: Any) -> None:
        autodiscover_modules("checks")
        faults = 0
        with ThreadPoolExecutor() as pool:
            for messages in pool.map(_run_check, DOCTOR_TAGS):
                for message in messages:
                    faults += message.is_serious()
                    self.stdout.write(masking.mask(f"{LEVELS[message.level]:8}{message.obj}: {message.msg}"))
        if faults:
            raise CommandError(f"{count(faults, 'fault')} found.")


def _run_check(tag: str) -> list[checks.CheckMessage]:
    try:
        return checks.run_checks(tags=[tag], include_deployment_checks=True)
    except Exception as error:
        return [checks.Error(f"the check raised {type(error).__name__}: {error}", obj=tag.rpartition(".")[2])]
    finally:
        connection.close()
