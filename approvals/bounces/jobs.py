from approvals.bounces import addresses, reading
from ledger import jobs

READ = "bounces.read"


def _any_mailbox() -> bool:
    return bool(reading.channels())


@jobs.job("bounces.start", at_start=True, when=_any_mailbox)
def start(key: str) -> None:
    """A job for each channel, so that each keeps its own pace."""
    for name in reading.channels():
        jobs.enqueue(READ, name)


@jobs.job(READ, slow=True)
def read(name: str) -> float | None:
    channel = reading.channels().get(name)
    if channel is None:
        return None
    return reading.read(channel)


jobs.event_consumer(
    "bounces.clear", kinds=["operation.sent"], pause=5, when=_any_mailbox, history=False, low_priority=True
)(addresses.note_later_mail)
