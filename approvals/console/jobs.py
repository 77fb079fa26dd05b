from approvals.console import rollup
from ledger.jobs import event_consumer

event_consumer(rollup.CONSUMER, kinds=rollup.KINDS, pause=5, low_priority=True)(rollup.count)
