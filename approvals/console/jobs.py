from approvals.console import rollup
from ledger.jobs import follower

follower(rollup.FOLLOWER, kinds=rollup.KINDS, pause=5, unhurried=True)(rollup.count)
