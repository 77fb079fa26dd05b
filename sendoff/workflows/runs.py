"""Starting, cancelling and retrying runs. `actor` has been authorised by the interface."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone
from pydantic import Field

from adapters import exact, intake
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from approvals.actions.bodies import Blankable, Label
from approvals.actions.controls import note
from approvals.callers import Caller
from ledger import jobs, reading
from ledger.jobs.following import newest_event
from ledger.models import Cursor, Operation
from ledger.states import OPEN
from sendoff.workflows.models import ONCE, Result, Run, Workflow

ADVANCE, FOLLOWER = "workflows.run", "workflows.sends"
MAX_OPEN_RUNS = 100
MAX_INPUT = 256 * 1024


class Start(intake.Loose):
    input: dict[str, Any] = Field({}, description="Its fields become {{trigger.FIELD}}")
    key: Blankable[Label] = Field(None, description="Your own id for this run. Repeating it is safe")


def agent_caller(run: Run) -> Caller:
    return Caller(run.workflow.agent, "workflow")


def wake(run_id: int) -> None:
    jobs.schedule(ADVANCE, str(run_id))


def hand_over(subject: str, path: str, channel: str | None = None) -> None:
    """Have the channel's owner, or else the admins, told. `subject` goes on the audit trail, so it holds no content."""
    note("system", "trouble.handed_over", subject=subject, path=path, channel=channel)


@transaction.atomic
def start(
    actor: str, workflow: Workflow, given: dict[str, Any], *, key: str | None = None, tick: datetime | None = None
) -> tuple[Run, bool]:
    """The run, and whether it is new: a key starts one run, however often it is given."""
    if len(text := exact.dumps(given).decode()) > MAX_INPUT:
        raise invalid([intake.fault(("input",), f"is larger than {MAX_INPUT >> 10} KB")])
    workflow, digest = Workflow.objects.select_for_update().get(pk=workflow.pk), exact.sameness(text)
    key = key and f"{actor} {key}"
    if key and (known := workflow.runs.filter(key=key).first()):
        if known.input_digest != digest:
            raise Refusal(409, "key_conflict", f"Not started: the key belongs to run {known.id}, with other input.")
        return known, False
    if workflow.active is None:
        raise Refusal(409, "inactive", "Not started: no version of this workflow is active.")
    if not workflow.agent.is_active:
        raise Refusal(409, "inactive", f"Not started: its agent, {workflow.agent.name}, has been deactivated.")
    if workflow.runs.filter(finished_at=None).count() >= MAX_OPEN_RUNS:
        raise Refusal(429, "too_many_runs", f"Not started: {MAX_OPEN_RUNS} of its runs are unfinished.", retry_after=60)
    _skip_idle_events()
    run = workflow.runs.create(
        version=workflow.active,
        key=key,
        started_by=actor,
        due_at=tick or timezone.now(),
        due_at_seq=workflow.tick_set_at_seq if tick else reading.control().seq,
        input=text,
        input_digest=digest,
    )
    wake(run.id)
    return run, True


def any_open() -> bool:
    return Run.objects.filter(finished_at=None).exists()


def _skip_idle_events() -> None:
    """The follower rests while no run is open, and nothing that happened meanwhile concerns it."""
    newest = newest_event()  # read first, so that it is older than any event of a run that starts now
    if not any_open():
        Cursor.objects.bulk_create([Cursor(name=FOLLOWER)], ignore_conflicts=True)
        Cursor.objects.filter(name=FOLLOWER, position__lt=newest).update(position=newest)


def cancel(actor: str, run: Run) -> None:
    """Nothing more starts, and its unsent operations are withdrawn."""
    with transaction.atomic():
        still_open = Run.objects.filter(pk=run.pk, finished_at=None)
        if not still_open.update(state=Run.State.CANCELLED, finished_at=timezone.now(), ticket=""):
            raise Refusal(409, "too_late", "The run has already finished.")
        unsettled = run.results.filter(state__in=[Result.State.RUNNING, Result.State.WAITING])
        unsettled.update(state=Result.State.STOPPED, detail="The run was cancelled.", due_at=None)
        note(actor, "workflow.run_cancelled", workflow=run.workflow.name, run=run.id)
        wake(run.id)  # it withdraws them again, in case this process dies or a job is proposing one right now
    withdraw_operations(run)


def withdraw_operations(run: Run) -> None:
    for operation in Operation.objects.filter(run=run.name):
        if operation.agent_id == run.workflow.agent_id and operation.state in OPEN:
            with suppress(Refusal):  # too late, which the run's page shows
                actions.cancel(agent_caller(run), operation.id)


@transaction.atomic
def try_again(actor: str, run: Run) -> None:
    """Run the failed nodes again, and what they held up. A send that has an operation is never proposed again."""
    retriable = Run.objects.filter(pk=run.pk, purged_at=None).exclude(state=Run.State.CANCELLED)
    failed = run.results.filter(state=Result.State.FAILED)
    _skip_idle_events()
    if not failed.exists() or not retriable.update(state=Run.State.RUNNING, finished_at=None, ticket=""):
        raise Refusal(409, "too_late", "There is nothing to try again: no node failed, or it was cancelled or purged.")
    repeated = [run.version.graph.nodes[id] for id in set(failed.exclude(item=ONCE).values_list("node", flat=True))]
    loops = run.results.filter(node__in=[node.loop.id for node in repeated if node.loop])
    for reopened in (loops, failed):
        reopened.update(state=Result.State.RUNNING, detail="", failed_on="", attempts=0, started_at=timezone.now())
    run.results.filter(state=Result.State.STOPPED, operation=None, items=0, comments=[]).delete()
    note(actor, "workflow.run_retried", workflow=run.workflow.name, run=run.id)
    wake(run.id)
