from ledger import jobs
from ledger.audit import checkpoints
from ledger.models import Event

CHECKPOINT_SECONDS = 10


@jobs.event_consumer("audit.checkpoint", pause=CHECKPOINT_SECONDS)
def checkpoint(events: list[Event]) -> None:
    """A consumer also gets the events that PostgreSQL committed out of order, and takes no lock on any operation."""
    checkpoints.take(events)
