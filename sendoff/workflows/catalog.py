"""Saving and activating workflows. `actor` has been authorised by the interface."""

import re
from collections.abc import Iterator, Sequence

from django.db import transaction
from django.utils import timezone

from adapters import exact, intake
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from approvals.actions.controls import note
from ledger import jobs, reading
from ledger.models import Agent
from sendoff.workflows.language import cron, validation
from sendoff.workflows.language.graph import Error, Graph
from sendoff.workflows.models import AGENT_PREFIX, Version, Workflow

CLOCK = "workflows.clock"


def checked_name(text: str) -> str:
    """In lower case, with hyphens for spaces."""
    if not re.fullmatch(r"\w[\w-]{0,49}", name := "-".join(text.lower().split())):
        raise invalid([intake.fault(("name",), "must be 1 to 50 letters, digits, spaces, _ or -")])
    return name


def find(name: str) -> Workflow:
    if found := Workflow.objects.filter(name=intake.printable("-".join(name.lower().split()))).first():
        return found
    raise Refusal(404, "not_found", f"There is no workflow named {name[:80]!r}.")


def faults_of(errors: Sequence[Error]) -> list[intake.Fault]:
    return [intake.Fault(found.path, found.message) for found in errors]


def save(actor: str, name: str, graph: Graph) -> Version:
    """A new version, which is not active. Saving the newest one again changes nothing."""
    name = checked_name(name)
    if errors := validation.errors_in(graph):
        raise invalid(faults_of(errors))
    text = exact.dumps(graph.document).decode()
    with transaction.atomic():
        workflow = Workflow.objects.select_for_update().filter(name=name).first() or _create(actor, name)
        newest = workflow.versions.order_by("number").last()
        if newest and exact.sameness(newest.text) == exact.sameness(text):
            return newest
        number = newest.number + 1 if newest else 1
        note(actor, "workflow.saved", workflow=name, number=number, digest=exact.sha256(text))
        return Version.objects.create(workflow=workflow, number=number, author=actor, text=text)


def _create(actor: str, name: str) -> Workflow:
    # Whoever holds a token of an agent of that name could read the workflow's operations, so none is adopted.
    agent, created = Agent.objects.get_or_create(name=AGENT_PREFIX + name)
    if not created:
        raise Refusal(409, "exists", f"There is already an agent named {agent.name}. Choose another name.")
    note(actor, "agent.added", agent=agent.name)
    return Workflow.objects.create(name=name, agent=agent)


def obstacles(graph: Graph) -> Iterator[Error]:
    """What keeps a version from being activated under today's configuration."""
    yield from validation.errors_in(graph)
    yield from validation.missing_model(graph)


@transaction.atomic
def activate(actor: str, version: Version) -> None:
    """Runs that have started keep their version."""
    if found := list(obstacles(version.graph)):
        raise Refusal(
            409, "invalid", f"It cannot be activated. {'; '.join(map(str, found[:10]))}", faults=faults_of(found)
        )
    workflow, trigger = Workflow.objects.select_for_update().get(pk=version.workflow.pk), version.graph.trigger.config
    before = workflow.active and workflow.active.graph.trigger.config
    if not before or (before.cron, before.timezone) != (trigger.cron, trigger.timezone):  # else a due tick stays due
        workflow.next_tick = cron.next_tick(trigger.cron, trigger.timezone, timezone.now()) if trigger.cron else None
        workflow.tick_set_at_seq = reading.control().seq
    workflow.active, workflow.skipping = version, ""
    workflow.save()
    note(actor, "workflow.activated", workflow=workflow.name, number=version.number, digest=exact.sha256(version.text))
    if trigger.cron:
        jobs.schedule(CLOCK)


@transaction.atomic
def deactivate(actor: str, workflow: Workflow) -> None:
    """No more runs start. Those that have started go on."""
    if Workflow.objects.filter(pk=workflow.pk, active__isnull=False).update(active=None, next_tick=None, skipping=""):
        note(actor, "workflow.deactivated", workflow=workflow.name)


@transaction.atomic
def set_starters(actor: str, workflow: Workflow, names: Sequence[str]) -> None:
    agents = list(Agent.objects.filter(name__in=[intake.printable(name) for name in names]))
    if unknown := set(names) - {agent.name for agent in agents}:
        raise Refusal(404, "not_found", f"There is no agent named {min(unknown)[:80]!r}.")
    workflow.starters.set(agents)
    note(actor, "workflow.starters_set", workflow=workflow.name, agents=sorted(agent.name for agent in agents))
