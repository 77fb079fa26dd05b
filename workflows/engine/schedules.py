"""Starts one run for each tick of a schedule. Of the ticks that were missed, only the latest counts."""

from datetime import datetime

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from approvals.actions import Refusal
from ledger.models import Control
from workflows.engine import runs
from workflows.language import cron
from workflows.models import Workflow

SCHEDULE = "system:schedule"
WHILE_PAUSED = 15.0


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
    due = cron.latest_tick(trigger.cron, trigger.timezone, workflow.next_tick, now)
    try:
        runs.start(SCHEDULE, workflow, {}, key=due.isoformat(), tick=due)
        workflow.skip_reason = ""
    except Refusal as refusal:
        if refusal.message != workflow.skip_reason:
            subject = f"The workflow {workflow} missed its schedule. {refusal.message}"
            runs.hand_over(subject, f"/workflows/{workflow.id}/")
        workflow.skip_reason = refusal.message
    workflow.next_tick = cron.next_tick(trigger.cron, trigger.timezone, now)
    workflow.tick_set_at_seq = Control.objects.get().seq
    workflow.save()
