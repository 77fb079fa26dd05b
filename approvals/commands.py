"""The base of Sendoff's management commands."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError

from approvals.actions import Refusal

OPERATOR = "operator:command line"


class Command(BaseCommand):
    """Hides Django's own options, skips its checks, and reports a refusal as a plain error."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
