from approvals.web import index
from approvals.web.index import feeding
from ledger.jobs import follower
from ledger.models import Event


@follower(index.FOLLOWER, kinds={feeding.SUBMITTED, feeding.SENT, *feeding.REWRITTEN}, pause=2, unhurried=True)
def keep_indexes(events: list[Event]) -> None:
    feeding.feed(events)
