"""An admin's switches. `actor` has been authorised by the interface: an admin's page, or the command line."""

from ledger.calls import breaker, throttle
from ledger.models import Operation
from ledger.transitions import Change, transact


def set_paused(actor: str, channel: str | None, paused: bool) -> None:
    """Pause or resume one channel or, with None, everything. Sends in flight finish; look-ups go on."""

    def apply(change: Change) -> None:
        switch = change.upstream(channel) if channel else change.lock_control()
        if switch.paused != paused:
            switch.paused, change.moved = paused, True
            change.note_system("delivery.paused" if paused else "delivery.resumed", actor, channel=channel)

    transact(apply)


def reset_breaker(actor: str, name: str) -> None:
    """Close a breaker and end every wait for its remote, once that is known to be back."""

    def apply(change: Change) -> None:
        upstream = change.upstream(name)
        throttle.lift(change, upstream)
        breaker.close(change, upstream, actor)
        for operation in change.lock(Operation.objects.filter(route=name, next_attempt_at__gt=change.now)):
            operation.next_attempt_at = change.now
        change.note_system("waits.ended", actor, upstream=name)
        change.moved = True

    transact(apply)


def note(actor: str, kind: str, **facts: object) -> None:
    """Put something on the audit trail that concerns no single operation."""
    transact(lambda change: change.note_system(kind, actor, **facts))
