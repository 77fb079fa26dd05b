"""Background work that is safe to repeat, run by django-q2.

An app declares its jobs in a module named `jobs`. Sends never go this way, because a job runs at least once.
"""

from ledger.jobs.following import follower
from ledger.jobs.registry import Lane, job
from ledger.jobs.wishes import schedule

__all__ = ["Lane", "follower", "job", "schedule"]
