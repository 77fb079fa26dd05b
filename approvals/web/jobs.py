from approvals.web import index
from approvals.web.index import feeding
from ledger.jobs import event_consumer
from ledger.models import Event

_KINDS = {feeding.SUBMITTED, *feeding.REWRITTEN, *feeding.VOTED, *feeding.ANSWERED}


@event_consumer(index.CONSUMER, kinds=_KINDS, pause=2, unhurried=True)
def keep_indexes(events: list[Event]) -> None:
    feeding.feed(events)
