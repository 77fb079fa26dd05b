from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import commands
from approvals.actions import controls
from approvals.models import Person
from ledger.models import Control

_TIME = "%Y-%m-%d %H:%M:%S UTC"


class Command(commands.Command):
    help = "After a restore: show what is left to check, reconfirm tokens, and clear the warning."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action")
        reconfirm = actions.add_parser("reconfirm", help="let restored tokens work again")
        which = reconfirm.add_mutually_exclusive_group(required=True)
        which.add_argument("--token", metavar="END", help="the token that ends in these four characters")
        which.add_argument("--all", action="store_true", help="all that are still suspended")
        actions.add_parser("clear", help='stop marking new operations as "possibly already sent"')

    def handle(self, *args: Any, action: str | None, token: str | None = None, **options: Any) -> str:
        if action == "reconfirm":
            return _reconfirm(token)
        if Control.objects.get().restored_at is None:
            return "There is no restore to clear."
        if action != "clear":
            return _overview()
        controls.clear(commands.OPERATOR)
        if Control.objects.get().paused:
            return "Cleared. Sending is still paused; `sendoff resume` lifts that."
        return "Cleared."


def _reconfirm(end: str | None) -> str:
    chosen = [token for token in controls.suspended_tokens() if end is None or token.hint == end[-4:]]
    if end is not None and not chosen:
        raise CommandError("No suspended token ends so. `sendoff restored` lists them.")
    if end is not None and len(chosen) > 1:
        raise CommandError(f"{len(chosen)} suspended tokens end so. Revoke those that should not work, then use --all.")
    for token in chosen:
        controls.reconfirm(commands.OPERATOR, token)
    return f"{controls.WHAT_CAME_BACK}\nReconfirmed {count(len(chosen), 'token')}."


def _overview() -> str:
    people = [f"  {p.email}\t{p.role}\t{', '.join(p.groups)}" for p in Person.objects.filter(is_active=True)]
    tokens = [f"  …{token.hint}\t{controls.holder_of(token)}" for token in controls.suspended_tokens()]
    control = Control.objects.get()
    taken = f", from a backup taken at {control.backup_taken_at:{_TIME}}" if control.backup_taken_at else ""
    return "\n".join(
        [
            f"Restored at {control.restored_at:{_TIME}}{taken}. {controls.WHAT_CAME_BACK}",
            "\nActive people:",
            *(sorted(people) or ["  none"]),
            "\nSuspended tokens (`sendoff restored reconfirm`, `sendoff agent revoke`, `sendoff user revoke`):",
            *(tokens or ["  none"]),
            '\nWhat was open in the backup is marked "possibly already sent" until it is settled.',
            "So is whatever agents propose before `sendoff restored clear`.",
        ]
    )
