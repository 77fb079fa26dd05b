"""What a run read and wrote is content, and is kept no longer than that of an operation."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from workflows.models import Result, WorkflowRun

AT_ONCE = 50


@transaction.atomic
def purge_some_runs(before: datetime) -> int:
    """Purge a few of those that finished before that time. Returns how many; 0 once none is left."""
    due = WorkflowRun.objects.select_for_update().filter(purged_at=None, finished_at__lte=before)
    ids = list(due.values_list("id", flat=True)[:AT_ONCE])
    Result.objects.filter(run__in=ids).update(output="", excerpt="", detail="", gaps=[], comments=[])
    return WorkflowRun.objects.filter(id__in=ids).update(input="", purged_at=timezone.now())
