from ledger import jobs
from ledger.models import Event
from workflows import catalog, drafting
from workflows.engine import driver, runs
from workflows.models import Workflow, WorkflowDraft


@jobs.job(runs.ADVANCE, slow=True)
def advance(key: str) -> float | None:
    return driver.advance(int(key))


@jobs.event_consumer(runs.CONSUMER, kinds=runs.EVENTS, when=runs.any_followed)
def wake_runs(events: list[Event]) -> None:
    runs.handle_events(events)


@jobs.job(catalog.CLOCK, at_start=True, when=lambda: Workflow.objects.filter(next_tick__isnull=False).exists())
def tick(key: str) -> float | None:
    return runs.tick()


@jobs.job(drafting.JOB, slow=True)
def draft(key: str) -> None:
    if unfinished := WorkflowDraft.objects.filter(pk=key, finished_at=None).first():
        drafting.write(unfinished)
