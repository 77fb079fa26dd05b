from approvals.facts.models import READ
from approvals.groups import finding, outlines
from approvals.groups.models import Member
from ledger import jobs
from ledger.models import Event

CONSUMER = "groups.follow"
UPDATE = "groups.update"
PER_TURN = 500
_STARTS = ("submitted", "revised", "edited", "reopened")
_ENDS = ("approved", "rejected", "changes_requested", "cancelled", "expired", "sent", "answered", "purged")
_KINDS = [f"operation.{kind}" for kind in (*_STARTS, *_ENDS)] + [READ]


@jobs.event_consumer(CONSUMER, kinds=_KINDS, pause=2, history=False, low_priority=True)
def follow(events: list[Event]) -> None:
    """Most events only say that it is time to look."""
    Member.objects.filter(pk__in=[event.operation_id for event in events if event.kind == READ]).update(outlined_for="")
    finding.forget_settled()
    if finding.unsorted() or outlines.missing().exists():
        jobs.enqueue(UPDATE)


@jobs.job(UPDATE, at_start=True)
def update(key: str = "") -> float | None:
    """All are sorted before any is outlined, since lists need only that."""
    finding.forget_settled()
    unsorted = finding.unsorted()[:PER_TURN]
    if unsorted:
        finding.sort(unsorted)
        return 0
    missing = list(outlines.missing().values_list("operation_id", flat=True)[:PER_TURN])
    outlines.store(missing)
    return 0 if missing else None
