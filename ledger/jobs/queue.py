from datetime import timedelta

from django.db.models import Case, F, Value, When
from django.utils import timezone

from ledger.models import Job


def enqueue(name: str, key: str = "", *, delay: float = 0) -> None:
    """Have a job run within `delay` seconds. Inside a transaction, the wish commits with it."""
    due = timezone.now() + timedelta(seconds=delay)
    sooner = Case(When(runner="", due_at__gt=due, then=Value(due)), default=F("due_at"))
    while not Job.objects.filter(name=name, key=key).update(wishes=F("wishes") + 1, due_at=sooner):
        Job.objects.bulk_create([Job(name=name, key=key, due_at=due)], ignore_conflicts=True)
