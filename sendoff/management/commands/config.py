from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import commands
from approvals.actions import configure
from approvals.configuration import exporting, revisions, voiding
from approvals.configuration.models import Revision
from content import intake
from sendoff import applying
from sendoff.applying import FilePlan
from sendoff.config import config, faults_in_file, read

HISTORY = 20


class Command(commands.Command):
    help = "Check or apply sendoff.toml while Sendoff runs, and list, export or bring back revisions."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("check", help="say what applying sendoff.toml would change")
        actions.add_parser("apply", help="apply sendoff.toml; every process takes it up within seconds")
        export = actions.add_parser("export", help="print the configuration as TOML, without its secrets")
        export.add_argument("number", type=int, nargs="?", help="of a revision; default: the current one")
        actions.add_parser("history", help=f"list the last {HISTORY} revisions, with what each changed")
        revert = actions.add_parser("revert", help="bring back a revision")
        revert.add_argument("number", type=int)

    def handle(self, *args: Any, action: str, number: int | None = None, **options: Any) -> str:
        if number is not None and not Revision.objects.filter(number=number).exists():
            raise CommandError(f"There is no revision {number}. `sendoff config history` lists them.")
        match action:
            case "check":
                lines = _check()
            case "apply":
                lines = _apply()
            case "export":
                lines = [_export(number)]
            case "revert":
                lines = _revert(number or 0)
            case _:
                lines = _history()
        return "\n".join(lines)


def _check() -> list[str]:
    with faults_in_file(config().home):
        planned = applying.plan(read(config().home))
    if not planned.differences:
        return ["sendoff.toml is valid, and nothing would change.", *_unusable(planned)]
    voided = voiding.voided_by(planned.config)
    summary = f"sendoff.toml is valid. Applying it would void the approvals of {count(voided.operations, 'operation')}"
    summary += ", and perhaps of those on the channels that were not checked." if voided.is_partial else "."
    return [*map(str, planned.differences), *_unusable(planned), summary]


def _apply() -> list[str]:
    revision, planned = applying.apply(commands.OPERATOR)
    lines = _report(revision, planned)
    for name in config().channels:
        if f"channels.{name}" in revision.rotated and (failed := configure.failed_on_old_secret(name)):
            some = count(len(failed), "operation")
            lines.append(f"{some} failed on the old secret of {name}. The Channels page offers a resend.")
    return lines


def _revert(number: int) -> list[str]:
    try:
        return _report(*applying.revert(number, commands.OPERATOR))
    except intake.Invalid as error:
        raise CommandError(f"Revision {number} cannot be brought back: {error}") from None


def _report(revision: Revision, planned: FilePlan) -> list[str]:
    if revision.number == planned.current.number:
        return [*_unusable(planned), f"Nothing has changed. Revision {revision.number} stays in force."]
    return [*map(str, planned.differences), *_unusable(planned), f"Revision {revision.number} is in force."]


def _unusable(planned: FilePlan) -> list[str]:
    causes = dict.fromkeys(planned.config.unusable.values())
    return [f"Not checked, since it cannot be used from here: {why}" for why in causes]


def _export(number: int | None) -> str:
    revision = revisions.current(number)
    if not revision.number:
        raise CommandError("Nothing has been applied yet. Start Sendoff, or run `sendoff config apply`.")
    return exporting.as_toml(revision)


def _history() -> list[str]:
    lines = []
    for revision in reversed(Revision.objects.defer("content").order_by("-number")[:HISTORY]):
        approver = revision.approved_by and f", approved by {revision.approved_by}"
        when = f"{revision.created_at:%Y-%m-%d %H:%M} UTC"
        head = f"{revision.number}  {when}  {revision.actor}{approver}  {revision.note}"
        lines += [head.rstrip(), *(f"    {line}" for line in revision.changes)]
    return lines or ["Nothing has been applied yet."]
