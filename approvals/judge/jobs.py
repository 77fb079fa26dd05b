import time
from uuid import UUID

from django.utils import timezone

from approvals.actions.controls import WAITS_ENDED
from approvals.inspection import figures
from approvals.inspection.models import FigureCheck
from approvals.judge import judging
from approvals.judge.config import config
from approvals.judge.models import Advice
from approvals.llm.client import upstreams_for
from ledger import jobs
from ledger.models import Event, Operation
from ledger.states import State

NEW_VERSION = {f"operation.{kind}" for kind in ("submitted", "revised", "edited", "reopened")}
TURN = 5  # seconds, after which the judge queues again behind other slow jobs


def _configured() -> bool:
    return config().judge is not None


@jobs.event_consumer("judge.enlist", kinds={*NEW_VERSION, WAITS_ENDED}, when=_configured)
def enlist(events: list[Event]) -> None:
    """Queue each new version, and those that wait for a retry once an admin has reset the model's breaker."""
    judge = config().judge
    assert judge
    touched = Operation.objects.filter(id__in={event.operation_id for event in events})
    new = [
        Advice(operation_id=id, version=version, due_at=timezone.now())
        for id, version, state, channel in touched.order_by("id").values_list("id", "version", "state", "channel")
        if state == State.PENDING and judge.rubric_for(channel)
    ]
    Advice.objects.bulk_create(new, ignore_conflicts=True)
    is_back = any(e.kind == WAITS_ENDED and e.facts["upstream"] in upstreams_for(judge.model) for e in events)
    if is_back:
        Advice.objects.filter(due_at__gt=timezone.now()).update(due_at=timezone.now())
    if new or is_back:
        jobs.enqueue("judge.advise")


@jobs.job("judge.advise", slow=True, at_start=True, when=lambda: _configured() and Advice.objects.awaited().exists())
def advise(key: str = "") -> float | None:
    """One job for all versions, so that the judge never takes more than one of the processes for slow jobs."""
    judge = config().judge
    assert judge
    end = time.monotonic() + TURN
    delay = judging.step(judge)
    while delay == 0 and time.monotonic() < end:
        delay = judging.step(judge)
    # An admin may lift a pause long before it runs out.
    return delay and min(delay, 60)


@jobs.job(figures.JOB, slow=True)
def check_figures(key: str) -> None:
    figures.check_and_store(UUID(key))


def _holds_content() -> bool:
    return Advice.objects.exists() or FigureCheck.objects.exists()


@jobs.event_consumer("judge.forget", kinds={"operation.purged"}, pause=1, when=_holds_content)
def forget(events: list[Event]) -> None:
    """Reasons and figures quote the content, so they go with it, even if the judge has been turned off since."""
    for model in (Advice, FigureCheck):
        model.objects.filter(operation_id__in={event.operation_id for event in events}).delete()
