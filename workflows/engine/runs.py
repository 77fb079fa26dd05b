"""Starting, waking, cancelling, retrying and purging runs. `actor` has been authorised by the interface."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone
from pydantic import Field

from adapters import exact
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from approvals.actions.bodies import Blankable, Label
from approvals.actions.controls import WAITS_ENDED, note
from approvals.config import config
from approvals.llm.client import upstreams_for
from approvals.permissions import Caller
from content import intake
from ledger import jobs
from ledger.jobs.consumers import newest_event
from ledger.models import Control, Cursor, Event, Operation, Step
from ledger.states import FINAL, OPEN, State
from workflows.language import format
from workflows.language.graph import Node
from workflows.language.scopes import inputs_of
from workflows.models import NodeState, Result, Workflow, WorkflowRun

ADVANCE, CONSUMER = "workflows.run", "workflows.sends"
MAX_OPEN_RUNS = 100
MAX_INPUT = 256 * 1024
PURGED_AT_ONCE = 50

TROUBLED = "operation.troubled"
_MOVES = (*FINAL, State.CHANGES_REQUESTED, "edited", "revoked")
EVENTS = {WAITS_ENDED, TROUBLED, *(f"operation.{kind}" for kind in _MOVES)}
REPORTS_MAY_COME_FOR = timedelta(days=7)  # a provider can fail a send after its run has finished
SCHEDULE = "system:schedule"
WHILE_PAUSED = 15.0


class Start(intake.Loose):
    input: dict[str, Any] = Field({}, description="Its fields become {{trigger.FIELD}}")
    key: Blankable[Label] = Field(None, description="Your own id for this run. Repeating it is safe")


def agent_caller(run: WorkflowRun) -> Caller:
    return Caller(run.workflow.agent, "workflow")


def number_in(name: str) -> int | None:
    """The id at the end of a run's name in the ledger."""
    number = name.rpartition("-")[2]
    if number.isdecimal() and len(number) < 18:
        return int(number)
    return None


def wake(run_id: int) -> None:
    jobs.enqueue(ADVANCE, str(run_id))


def hand_over(subject: str, path: str, channel: str | None = None) -> None:
    """Have the channel's owner, or else the admins, told. `subject` goes on the audit trail, so it holds no content."""
    note("system", "trouble.handed_over", subject=subject, path=path, channel=channel)


@transaction.atomic
def start(
    actor: str, workflow: Workflow, given: dict[str, Any], *, key: str | None = None, tick: datetime | None = None
) -> tuple[WorkflowRun, bool]:
    """The run, and whether it is new: a key starts one run, however often it is given."""
    text = exact.dumps(given).decode()
    if len(text) > MAX_INPUT:
        raise invalid([intake.fault(("input",), f"is larger than {MAX_INPUT >> 10} KB")])
    digest = exact.content_hash(text)
    workflow = Workflow.objects.select_for_update().get(pk=workflow.pk)
    if key:
        key = f"{actor} {key}"
        known = workflow.runs.filter(key=key).first()
        if known and known.input_digest != digest:
            raise Refusal(409, "key_conflict", f"Not started: the key belongs to run {known.id}, with other input.")
        if known:
            return known, False
    if workflow.active is None:
        raise Refusal(409, "inactive", "Not started: no version of this workflow is active.")
    if not workflow.agent.is_active:
        raise Refusal(409, "inactive", f"Not started: its agent, {workflow.agent.name}, has been deactivated.")
    missing = [field.name for field in inputs_of(workflow.active.graph) if field.required and field.name not in given]
    if missing:
        raise invalid([intake.fault(("input", name), "is required by this workflow") for name in missing])
    if workflow.runs.unfinished().count() >= MAX_OPEN_RUNS:
        raise Refusal(429, "too_many_runs", f"Not started: {MAX_OPEN_RUNS} of its runs are unfinished.", retry_after=60)
    _skip_idle_events()
    run = workflow.runs.create(
        version=workflow.active,
        key=key,
        started_by=actor,
        due_at=tick or timezone.now(),
        due_at_seq=workflow.tick_set_at_seq if tick else Control.objects.get().seq,
        input=text,
        input_digest=digest,
    )
    wake(run.id)
    return run, True


def any_followed() -> bool:
    recent = WorkflowRun.objects.unpurged().filter(finished_at__gt=timezone.now() - REPORTS_MAY_COME_FOR)
    return WorkflowRun.objects.unfinished().exists() or recent.exists()


def handle_events(events: list[Event]) -> None:
    """Wake the runs that these `EVENTS` concern."""
    for name in {event.facts["upstream"] for event in events if event.kind == WAITS_ENDED}:
        _end_waits(name)
    for operation in Operation.objects.filter(id__in=[e.operation_id for e in events if e.kind == TROUBLED]):
        if operation.failed_after_sending:
            _reconsider_send(operation)
    # By agent, not by result: the operation may be decided before its node has recorded it.
    moved = Operation.objects.filter(id__in=[event.operation_id for event in events if event.operation_id])
    names = moved.filter(agent__in=Workflow.objects.values("agent")).values_list("run", flat=True)
    for run_id in filter(None, {number_in(name) for name in names if name}):
        wake(run_id)


def _end_waits(name: str) -> None:
    """An admin has reset that upstream's breaker, so no node need wait out its backoff or Retry-After."""
    now = timezone.now()
    waiting = Result.objects.unsettled().filter(run__in=WorkflowRun.objects.unfinished(), due_at__gt=now)
    for result in waiting.select_related("run__version").only("node", "run__version__text"):
        if name in _upstreams_of(result.run.version.graph.nodes[result.node]):
            waiting.filter(pk=result.pk).update(due_at=now)
            wake(result.run_id)


def _upstreams_of(node: Node) -> list[str]:
    if node.type == "ai":
        return upstreams_for(node.config.model or config().first_model)
    return node.channels


def _skip_idle_events() -> None:
    """The event consumer rests while no run is open or recent, and nothing that happened meanwhile concerns it."""
    newest = newest_event()  # read first, so that it is older than any event of a run that starts now
    if not any_followed():
        Cursor.objects.bulk_create([Cursor(name=CONSUMER)], ignore_conflicts=True)
        Cursor.objects.filter(name=CONSUMER, position__lt=newest).update(position=newest)


def cancel(actor: str, run: WorkflowRun) -> None:
    """Nothing more starts, and its unsent operations are withdrawn."""
    with transaction.atomic():
        still_open = WorkflowRun.objects.unfinished().filter(pk=run.pk)
        if not still_open.update(state=WorkflowRun.State.CANCELLED, finished_at=timezone.now(), ticket=""):
            if WorkflowRun.objects.filter(pk=run.pk, state=WorkflowRun.State.CANCELLED).exists():
                return
            raise Refusal(409, "too_late", "The run has already finished.")
        run.results.unsettled().update(state=NodeState.STOPPED, detail="The run was cancelled.", due_at=None)
        note(actor, "workflow.run_cancelled", workflow=run.workflow.name, run=run.id)
        wake(run.id)  # it withdraws them again, in case this process dies or a job is proposing one right now
    withdraw_operations(run)


def withdraw_operations(run: WorkflowRun) -> None:
    for operation in Operation.objects.filter(run=run.name):
        if operation.agent_id == run.workflow.agent_id:
            withdraw(run, operation)


def withdraw(run: WorkflowRun, operation: Operation) -> None:
    if operation.state in OPEN:
        with suppress(Refusal):  # too late, which the run's page shows
            actions.cancel(agent_caller(run), operation.id)


def retriable(run: WorkflowRun) -> QuerySet[Result]:
    """What failed before anything left, and the sources that were down while something can still use them."""
    if run.purged_at or run.state == WorkflowRun.State.CANCELLED or run.workflow.deleted_at:
        return run.results.none()
    failed = run.results.filter(state=NodeState.FAILED).exclude(operation__state=State.SENT)
    if run.finished_at and not failed.exists():
        return failed
    return failed | run.results.filter(state=NodeState.UNAVAILABLE)


@transaction.atomic
def try_again(actor: str, run: WorkflowRun, retries_seen: int | None = None) -> None:
    """Run those nodes again, and what they held up or fed. A send that has an operation is revised, never repeated."""
    run = WorkflowRun.objects.select_for_update().get(pk=run.pk)
    if retries_seen not in (None, run.retries):
        return  # a second click, or a colleague was quicker
    results = list(retriable(run).only("run", "node", "item"))
    if not results:
        raise Refusal(409, "too_late", "There is nothing to try again: no node failed, or it was cancelled or purged.")
    run.retries += 1
    _reopen(run, results)
    run.results.filter(state=NodeState.STOPPED, operation=None, items=0, comments=[]).delete()
    steps = Step.objects.filter(run__agent=run.workflow.agent_id, run__name=run.name)
    steps.filter(name__in=[str(result) for result in results]).delete()
    note(actor, "workflow.run_retried", workflow=run.workflow.name, run=run.id)


@transaction.atomic
def _reconsider_send(operation: Operation) -> None:
    """Its provider has reported a failure, perhaps after its node took it for sent."""
    for result in Result.objects.filter(operation=operation, state=NodeState.DONE).only("run", "node", "item"):
        run = WorkflowRun.objects.select_for_update().get(pk=result.run_id)
        if not run.purged_at and run.state != WorkflowRun.State.CANCELLED:
            _reopen(run, [result])


def _reopen(run: WorkflowRun, results: list[Result]) -> None:
    _skip_idle_events()
    run.state, run.finished_at, run.ticket = WorkflowRun.State.RUNNING, None, ""
    run.save(update_fields=["state", "finished_at", "ticket", "retries"])
    nodes = [run.version.graph.nodes[result.node] for result in results]
    loops = run.results.filter(node__in={node.loop.id for node in nodes if node.loop})
    fresh = {"detail": "", "failed_on": "", "attempts": 0, "started_at": timezone.now(), "outdated": True}
    for reopened in (loops, run.results.filter(pk__in=[result.pk for result in results])):
        reopened.update(state=NodeState.RUNNING, **fresh)
    wake(run.id)


@transaction.atomic
def purge_some_runs(before: datetime) -> int:
    """What a run read and wrote is kept no longer than an operation's content. Returns how many; 0 once none is due."""
    due = WorkflowRun.objects.unpurged().select_for_update().filter(finished_at__lte=before)
    ids = list(due.values_list("id", flat=True)[:PURGED_AT_ONCE])
    Result.objects.filter(run__in=ids).update(output="", excerpt="", detail="", gaps=[], comments=[])
    return WorkflowRun.objects.filter(id__in=ids).update(input="", purged_at=timezone.now())


def tick(now: datetime | None = None) -> float | None:
    """Returns the seconds until the next tick of any workflow."""
    now = now or timezone.now()
    if Control.objects.get().paused:
        return WHILE_PAUSED
    for id in Workflow.objects.filter(next_tick__lte=now).values_list("id", flat=True):
        _start_due(id, now)
    soonest = Workflow.objects.aggregate(at=Min("next_tick"))["at"]
    return soonest and max((soonest - timezone.now()).total_seconds(), 0.0)


@transaction.atomic
def _start_due(id: int, now: datetime) -> None:
    workflow = Workflow.objects.select_for_update().get(pk=id)
    if workflow.active is None or workflow.next_tick is None or workflow.next_tick > now:
        return
    trigger = workflow.active.graph.trigger.config
    due = format.latest_tick(trigger.cron, trigger.timezone, workflow.next_tick, now)
    try:
        start(SCHEDULE, workflow, {}, key=due.isoformat(), tick=due)
        workflow.skip_reason = ""
    except Refusal as refusal:
        if refusal.message != workflow.skip_reason:
            subject = f"The workflow {workflow} missed its schedule. {refusal.message}"
            hand_over(subject, f"/workflows/{workflow.id}/")
        workflow.skip_reason = refusal.message
    workflow.next_tick = format.next_tick(trigger.cron, trigger.timezone, now)
    workflow.tick_set_at_seq = Control.objects.get().seq
    workflow.save()
