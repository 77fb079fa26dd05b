import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from adapters import exact
from approvals import commands
from approvals.actions.answers import answer_of, done
from approvals.commands import OPERATOR
from approvals.config import absolute
from content import intake
from workflows import catalog, drafting
from workflows.engine import runs
from workflows.language import parsing, validation
from workflows.language.graph import Graph
from workflows.models import Workflow, WorkflowVersion


class Command(commands.Command):
    help = "Validate, add, draft, activate, start, rename and delete workflows."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        def action(name: str, summary: str, *, named: bool = True) -> ArgumentParser:
            added = actions.add_parser(name, help=summary, description=summary)
            if named:
                added.add_argument("name")
            return added

        action("list", "list the workflows", named=False)
        action("validate", "print every error of a file", named=False).add_argument("file", help="or - for stdin")
        action("add", "save a file as a new, inactive version").add_argument("file", help="or - for stdin")
        draft = action("draft", "have a model write a workflow, or change its newest version")
        draft.add_argument("description")
        draft.add_argument("--model", default="", help="by default, the first in sendoff.toml")
        action("show", "print a version as JSON").add_argument("number", type=int, nargs="?", help="else the newest")
        action("activate", "make a version the one that runs").add_argument("number", type=int)
        action("deactivate", "start no more runs")
        action("rename", "change its name; policies go on knowing it by its first").add_argument("new_name")
        delete = action("delete", "end it for good; its versions and runs stay on record")
        delete.add_argument("--cancel-runs", action="store_true", help="cancel those that are unfinished")
        action("allow", "set the agents that may start it by API").add_argument("agents", nargs="*")
        action("start", "start a run").add_argument("--input", default="{}", help="a JSON object")

    def handle(self, *args: Any, action: str, **options: Any) -> str:
        return getattr(self, f"_{action}")(**options)

    def _list(self, **_: Any) -> str:
        return "\n".join(map(_describe, Workflow.undeleted.order_by("name"))) or "There are no workflows yet."

    def _validate(self, file: str, **_: Any) -> str:
        graph = _valid(_read(file))
        return "\n".join([*(f"Warning: {found}" for found in validation.warnings_in(graph)), "No errors."])

    def _add(self, name: str, file: str, **_: Any) -> str:
        return _saved(catalog.save(OPERATOR, name, _valid(_read(file))))

    def _draft(self, name: str, description: str, model: str, **_: Any) -> str:
        known = Workflow.undeleted.filter(name=catalog.checked_name(name)).first()
        draft = drafting.request(OPERATOR, name, description, known.newest if known else None, model)
        drafting.write(draft)
        if draft.saved:
            return f"Validation: {draft.report}.\n{_saved(draft.saved)}"
        if not draft.text:
            raise CommandError(draft.trouble)
        kept = f"The draft is kept at {absolute(f'/workflows/drafts/{draft.id}/')}"
        errors = map(str, validation.errors_in(parsing.read_text(draft.text)))
        raise CommandError("\n".join(filter(None, [f"Validation: {draft.report}.", *errors, draft.trouble, kept])))

    def _show(self, name: str, number: int | None, **_: Any) -> str:
        return exact.pretty(exact.loads(_version(name, number).text))

    def _activate(self, name: str, number: int, **_: Any) -> str:
        catalog.activate(OPERATOR, _version(name, number))
        return _describe(catalog.find(name))

    def _deactivate(self, name: str, **_: Any) -> str:
        catalog.deactivate(OPERATOR, catalog.find(name))
        return _describe(catalog.find(name))

    def _rename(self, name: str, new_name: str, **_: Any) -> str:
        catalog.rename(OPERATOR, catalog.find(name), new_name)
        return _describe(catalog.find(new_name))

    def _delete(self, name: str, cancel_runs: bool, **_: Any) -> str:
        catalog.delete(OPERATOR, catalog.find(name), cancel_runs=cancel_runs)
        return "The workflow is deleted. Its runs stay on record."

    def _allow(self, name: str, agents: list[str], **_: Any) -> str:
        catalog.set_allowed_agents(OPERATOR, catalog.find(name), agents)
        return f"Besides admins, these may start it: {', '.join(agents)}." if agents else "Only admins may start it."

    def _start(self, name: str, input: str, **_: Any) -> str:
        given = done(answer_of(intake.parse, runs.Start, {"input": input})).input
        run, _new = runs.start(OPERATOR, catalog.find(name), given)
        return f"Started run {run.id}. Follow it at:\n{absolute(run.path)}"


def _read(file: str) -> Graph:
    try:
        return parsing.read_text(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None


def _valid(graph: Graph) -> Graph:
    if errors := validation.errors_in(graph):
        raise CommandError("\n  ".join(["The workflow has errors:", *map(str, errors)]))
    return graph


def _version(name: str, number: int | None) -> WorkflowVersion:
    workflow = catalog.find(name)
    if number is None:
        return workflow.newest
    try:
        return workflow.versions.get(number=number)
    except WorkflowVersion.DoesNotExist:
        raise CommandError(f"{workflow} has no version {number}; its newest is {workflow.newest.number}.") from None


def _saved(version: WorkflowVersion) -> str:
    link = absolute(f"/workflows/{version.workflow.id}/versions/{version.number}/")
    return f"Saved as {version} of {version.workflow}. See its graph and activate it at:\n{link}"


def _describe(workflow: Workflow) -> str:
    columns = [workflow.name, "not active", f"newest is {workflow.newest.number}"]
    if fault := catalog.fault_of(workflow):
        columns[1] = f"{workflow.active} cannot run ({fault})"
    elif workflow.active:
        columns[1] = f"{workflow.active} is active"
    if workflow.next_tick:
        columns.append(f"next run {workflow.next_tick:%Y-%m-%d %H:%M} UTC")
    return "\t".join(columns)
