"""Background work that is safe to repeat, run by django-q2.

An app declares its jobs in a module named `jobs`. Sends never go this way, because a job runs at least once.
"""

from ledger.jobs.consumers import event_consumer
from ledger.jobs.queue import enqueue, job
