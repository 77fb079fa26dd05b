import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from approvals import commands
from approvals.commands import OPERATOR
from approvals.notices import targets


class Command(commands.Command):
    help = "Ring a phone, through Apprise, when something waits for a person or a group."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add a target")
        add.add_argument("to", help="a person's mail address, or the name of a group")
        add.add_argument("url", nargs="?", help="an Apprise URL; without it, it is read from standard input")
        actions.add_parser("list", help="list the targets and how they are doing")
        actions.add_parser("test", help="send a test notice").add_argument("id", type=int)
        actions.add_parser("remove", help="remove a target").add_argument("id", type=int)

    def handle(self, *args: Any, action: str, **options: Any) -> str:
        if action == "list":
            rows = targets.with_problems()
            lines = [f"{each.pk}\t{each.whose}\t{each.service}\t{problem or 'No problem.'}" for each, problem in rows]
            return "\n".join(lines) or "There are no targets."
        if action == "add":
            target = targets.add(OPERATOR, options["to"], options["url"] or _read_url())
            return f"Added {target}. Try it with `sendoff notice test {target.pk}`."
        target = targets.get(options["id"])
        if action == "remove":
            targets.remove(OPERATOR, target)
            return "Removed the target."
        error = targets.test(target)
        if error:
            raise CommandError(error)
        return f"{target.service} accepted a test notice."


def _read_url() -> str:
    if sys.stdin.isatty():
        return getpass.getpass("Apprise URL: ")
    return sys.stdin.readline()
