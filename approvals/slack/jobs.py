from approvals.slack import publishing, tracking
from approvals.slack.workspace import is_configured
from ledger import jobs

# Without history, since `catch_up` covers the past.
jobs.event_consumer("slack.follow", when=is_configured, history=False)(tracking.follow)
jobs.job(tracking.PUBLISH, at_start=True, when=is_configured)(publishing.publish)


@jobs.job("slack.catch_up", at_start=True, when=is_configured)
def catch_up(key: str) -> None:
    """A new configuration may name other channels, links or tokens."""
    tracking.start_afresh()


@jobs.job("slack.remind", at_start=True, when=is_configured)
def remind(key: str) -> float:
    tracking.forget_old()
    tracking.remind_owners()
    tracking.wake()
    return 3600
