from approvals.search import feeding
from approvals.search.cursor import CONSUMER
from ledger.jobs import event_consumer
from ledger.models import Event

_KINDS = {feeding.SUBMITTED, *feeding.REWRITTEN, *feeding.VOTED, *feeding.ANSWERED}


@event_consumer(CONSUMER, kinds=_KINDS, pause=2, unhurried=True)
def keep_indexes(events: list[Event]) -> None:
    feeding.feed(events)
