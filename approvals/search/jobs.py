from approvals.search import indexing
from approvals.search.cursor import CONSUMER
from ledger.jobs import event_consumer

event_consumer(CONSUMER, kinds=indexing.KINDS, pause=2, low_priority=True)(indexing.index_events)
