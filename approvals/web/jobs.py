from approvals.web import index
from approvals.web.index import feeding
from ledger.jobs import follower
from ledger.models import Event

_KINDS = {feeding.SUBMITTED, *feeding.REWRITTEN, *feeding.VOTED, *feeding.ANSWERED}


@follower(index.FOLLOWER, kinds=_KINDS, pause=2, unhurried=True)
def keep_indexes(events: list[Event]) -> None:
    feeding.feed(events)
