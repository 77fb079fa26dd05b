"""Saving, activating, renaming and deleting workflows. `actor` has been authorised by the interface."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from django.db import IntegrityError, transaction
from django.utils import timezone

from adapters import exact
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from approvals.actions.controls import note
from approvals.config import config
from content import intake
from ledger import jobs
from ledger.models import Agent, Control
from workflows.engine import runs
from workflows.language import format, parsing, validation
from workflows.language.graph import Error, Graph
from workflows.models import AGENT_PREFIX, Workflow, WorkflowVersion

CLOCK = "workflows.clock"
NAME_TAKEN = "There is already a workflow of that name. Choose another, or edit that one."


def checked_name(text: str) -> str:
    """In lower case, with hyphens for spaces."""
    name = "-".join(text.lower().split())
    if not re.fullmatch(r"\w[\w-]{0,49}", name):
        raise invalid([intake.fault(("name",), "must be 1 to 50 letters, digits, spaces, _ or -")])
    return name


def find(name: str) -> Workflow:
    if found := Workflow.undeleted.filter(name=intake.printable("-".join(name.lower().split()))).first():
        return found
    raise Refusal(404, "not_found", f"There is no workflow named {name[:80]!r}.")


def save(actor: str, name: str, graph: Graph, *, must_be_new: bool = False) -> WorkflowVersion:
    """A new, inactive version of the workflow of that name, which is created if need be. Repeating it is safe."""
    name, text = checked_name(name), _checked_text(graph)
    with transaction.atomic():
        workflow = _find_or_create(actor, name)
        if must_be_new and workflow.versions.exclude(number=1, text=text).exists():
            raise Refusal(422, "exists", NAME_TAKEN)
        return _add_version(actor, workflow, text)


def save_edited(actor: str, name: str, base: WorkflowVersion | None, graph: Graph, seen: int | None) -> WorkflowVersion:
    """A new workflow, or a version of `base`'s unless one was saved after `seen`, the newest that its author knew."""
    if base is None:
        return save(actor, name, graph, must_be_new=True)
    text = _checked_text(graph)
    with transaction.atomic():
        workflow = _locked(base.workflow)
        newest = workflow.newest
        if newest.number != (seen or base.number) and newest.text != text:
            raise Refusal(409, "stale", f"Nothing was saved, because {newest} was saved in the meantime.")
        return _add_version(actor, workflow, text)


def _checked_text(graph: Graph) -> str:
    if errors := validation.errors_in(graph):
        raise invalid(errors)
    return exact.dumps(graph.document).decode()


def _locked(workflow: Workflow) -> Workflow:
    workflow = Workflow.objects.select_for_update().get(pk=workflow.pk)
    if workflow.deleted_at:
        raise Refusal(409, "deleted", f"Nothing changed: the workflow {workflow} has been deleted.")
    return workflow


def _add_version(actor: str, workflow: Workflow, text: str) -> WorkflowVersion:
    """Saving the newest one again changes nothing. The order of keys counts, since payloads keep it."""
    newest = workflow.versions.order_by("number").last()
    if newest and newest.text == text:
        return newest
    number = workflow.versions.count() + 1
    note(actor, "workflow.saved", workflow=workflow.name, number=number, digest=exact.sha256(text))
    return workflow.versions.create(number=number, author=actor, text=text)


def _find_or_create(actor: str, name: str) -> Workflow:
    named = Workflow.undeleted.select_for_update().filter(name=name)
    if workflow := named.first():
        return workflow
    agent, created = Agent.objects.select_for_update().get_or_create(name=AGENT_PREFIX + name)
    if created:
        note(actor, "agent.added", agent=agent.name)
    elif not Workflow.objects.filter(agent=agent).exists():
        # Whoever holds that agent's token could read the workflow's operations.
        raise Refusal(409, "exists", f"There is already an agent named {agent.name}. Choose another name.")
    return named.first() or Workflow.objects.create(name=name, agent=agent)  # a second click may have been quicker


@transaction.atomic
def rename(actor: str, workflow: Workflow, name: str, *, was: str | None = None) -> None:
    """Its agent stays, so the same policies apply, and its runs keep their names in the ledger."""
    name, workflow = checked_name(name), _locked(workflow)
    if workflow.name == name:
        return
    if was not in (None, workflow.name):
        raise Refusal(409, "stale", f"Nothing changed: it was renamed to {workflow} in the meantime.")
    try:
        Workflow.objects.filter(pk=workflow.pk).update(name=name)
    except IntegrityError:
        raise Refusal(422, "exists", NAME_TAKEN) from None
    note(actor, "workflow.renamed", workflow=name, was=workflow.name)


def delete(actor: str, workflow: Workflow, *, cancel_runs: bool = False) -> None:
    """It never runs again, and its name is free. Its versions and runs stay on record."""
    unfinished = workflow.runs.unfinished()
    if cancel_runs:
        deactivate(actor, workflow)
        for run in unfinished.all():
            with suppress(Refusal):  # it has finished meanwhile
                runs.cancel(actor, run)
    with transaction.atomic():
        if Workflow.objects.select_for_update().get(pk=workflow.pk).deleted_at:
            return
        if open_run := unfinished.first():
            raise Refusal(409, "unfinished", f"Nothing was deleted, because run {open_run.id} is unfinished.")
        deactivate(actor, workflow)
        workflow.allowed_agents.clear()
        Workflow.objects.filter(pk=workflow.pk).update(deleted_at=timezone.now())
        note(actor, "workflow.deleted", workflow=workflow.name)


def obstacles(graph: Graph) -> list[Error]:
    """What keeps a version from being activated under today's configuration."""
    return [*validation.errors_in(graph), *validation.missing_model(graph)]


def fault_of(workflow: Workflow) -> str:
    """Why its active version cannot run now, or "". A change to sendoff.toml can break one that was valid."""
    if workflow.active is None:
        return ""
    if not workflow.agent.is_active:
        return f"Its agent, {workflow.agent.name}, has been deactivated."
    return _first_obstacle(workflow.active.text, config().digest)


@lru_cache(maxsize=256)
def _first_obstacle(text: str, config_digest: str) -> str:
    """Cached for each configuration, since the list would otherwise validate every workflow each time."""
    return next(map(str, obstacles(parsing.read_stored(text))), "")


@transaction.atomic
def activate(actor: str, version: WorkflowVersion, *, replacing: int | None = None) -> None:
    """Runs that have started keep their version. `replacing` is the active one that the admin saw, or 0 for none."""
    if errors := obstacles(version.graph):
        message = f"It cannot be activated. {'; '.join(map(str, errors[:10]))}"
        raise Refusal(409, "invalid", message, faults=errors)
    workflow, trigger = _locked(version.workflow), version.graph.trigger.config
    if workflow.active == version and not workflow.skip_reason:
        return
    if workflow.active and replacing not in (None, workflow.active.number):
        raise Refusal(409, "stale", f"Nothing changed: {workflow.active} was activated in the meantime. Look again.")
    before = workflow.active and workflow.active.graph.trigger.config
    if not before or (before.cron, before.timezone) != (trigger.cron, trigger.timezone):  # else a due tick stays due
        workflow.next_tick = format.next_tick(trigger.cron, trigger.timezone, timezone.now()) if trigger.cron else None
        workflow.tick_set_at_seq = Control.objects.get().seq
    workflow.active, workflow.skip_reason = version, ""
    workflow.save()
    note(actor, "workflow.activated", workflow=workflow.name, number=version.number, digest=exact.sha256(version.text))
    if trigger.cron:
        jobs.enqueue(CLOCK)


@transaction.atomic
def deactivate(actor: str, workflow: Workflow) -> None:
    """No more runs start. Those that have started go on."""
    still_active = Workflow.objects.filter(pk=workflow.pk, active__isnull=False)
    if still_active.update(active=None, next_tick=None, skip_reason=""):
        note(actor, "workflow.deactivated", workflow=workflow.name)


@transaction.atomic
def set_allowed_agents(actor: str, workflow: Workflow, names: Sequence[str]) -> None:
    workflow = _locked(workflow)
    agents = list(Agent.objects.filter(name__in=[intake.printable(name) for name in names]))
    if unknown := set(names) - {agent.name for agent in agents}:
        raise Refusal(404, "not_found", f"There is no agent named {min(unknown)[:80]!r}.")
    if set(agents) == set(workflow.allowed_agents.all()):
        return
    workflow.allowed_agents.set(agents)
    note(actor, "workflow.starters_set", workflow=workflow.name, agents=sorted(agent.name for agent in agents))
