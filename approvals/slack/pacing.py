"""Keeps the publisher within Slack's rate limits. Only that one job writes here, so no lock is needed."""

import time

from adapters.slack.api import SlackError
from approvals.slack import workspace
from approvals.slack.models import RateLimit

OUTAGE = "outage"
PROBE_EVERY = 3.0
# Seconds between calls, and how many may come at once. Slack allows one post a second in each channel, and in a
# minute 50 updates, 50 history reads and 100 views.
LIMITS = {
    "chat.postMessage": (1.0, 3),
    "chat.update": (1.6, 12),
    "conversations.history": (3.0, 10),
    "views.publish": (1.5, 10),
}


class Pacer:
    """A limit's name is a method, for posts followed by a space and the channel."""

    def __init__(self) -> None:
        self._spent = dict(RateLimit.objects.values_list("name", "spent_until"))

    def wait(self, name: str) -> float:
        return max(0, self._spent.get(name, 0) - _leeway(name) - time.time())

    def spend(self, name: str) -> None:
        self._store(name, max(self._spent.get(name, 0), time.time()) + _limit(name)[0])

    def hold(self, name: str, seconds: float) -> None:
        self._store(name, time.time() + seconds + _leeway(name))

    def suspect_outage(self) -> None:
        self.hold(OUTAGE, 0)

    def outage_wait(self) -> float:
        """While Slack is down it is probed with a read, so that waiting cards do not each become a doubtful post."""
        if OUTAGE not in self._spent or self.wait(OUTAGE):
            return self.wait(OUTAGE)
        try:
            workspace.call("auth.test")
        except SlackError as error:
            if error.is_passing:
                self.hold(OUTAGE, min(error.outcome.retry_after or PROBE_EVERY, 3600))
                return self.wait(OUTAGE)
        del self._spent[OUTAGE]
        RateLimit.objects.filter(name=OUTAGE).delete()
        return 0

    def _store(self, name: str, until: float) -> None:
        self._spent[name] = until
        RateLimit(name, until).save()


def _limit(name: str) -> tuple[float, int]:
    return LIMITS.get(name.partition(" ")[0], (0, 1))


def _leeway(name: str) -> float:
    interval, burst = _limit(name)
    return interval * (burst - 1)
