from ledger import jobs
from ledger.models import Event, Operation
from ledger.states import FINAL, State
from workflows import catalog, drafting
from workflows.engine import driver, runs, schedules
from workflows.models import Workflow, WorkflowDraft

TROUBLED = "operation.troubled"
FOLLOWED = {TROUBLED, *(f"operation.{kind}" for kind in (*FINAL, State.CHANGES_REQUESTED, "edited", "revoked"))}


@jobs.job(runs.ADVANCE, slow=True)
def advance(key: str) -> float | None:
    return driver.advance(int(key))


@jobs.event_consumer(runs.CONSUMER, kinds=FOLLOWED, when=runs.any_followed)
def follow_sends(events: list[Event]) -> None:
    troubled = [event.operation_id for event in events if event.kind == TROUBLED]
    for operation in Operation.objects.filter(id__in=troubled):
        if operation.failed_after_sending:
            runs.reconsider_send(operation)
    # By agent, not by result: the operation may be decided before its node has recorded it.
    moved = Operation.objects.filter(id__in=[event.operation_id for event in events if event.operation_id])
    for name in set(moved.filter(agent__in=Workflow.objects.values("agent")).values_list("run", flat=True)):
        if name and (number := runs.number_in(name)):
            runs.wake(number)


@jobs.job(catalog.CLOCK, at_start=True, when=lambda: Workflow.objects.filter(next_tick__isnull=False).exists())
def tick(key: str) -> float | None:
    return schedules.tick()


@jobs.job(drafting.JOB, slow=True)
def draft(key: str) -> None:
    if unfinished := WorkflowDraft.objects.filter(pk=key, finished_at=None).first():
        drafting.write(unfinished)
