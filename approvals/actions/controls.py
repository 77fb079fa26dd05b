"""An admin's switches. `actor` has been authorised by the interface: an admin's page, or the command line."""

from ledger.calls import breaker, throttle
from ledger.models import Control, Operation
from ledger.transitions import Change, transact


def set_paused(actor: str, channel: str | None, paused: bool) -> None:
    """Pause or resume one channel or, with None, everything. Sends in flight finish; look-ups go on."""

    def apply(change: Change) -> None:
        switch = change.upstreams([channel])[channel] if channel else change.hold(Control, "")[0]
        if switch.paused != paused:
            switch.paused, change.moved = paused, True
            change.note_system("delivery.paused" if paused else "delivery.resumed", actor, channel=channel)

    transact(apply)


def reset_breaker(actor: str, name: str) -> None:
    """Close a breaker and end every wait for its remote, once that is known to be back."""

    def apply(change: Change) -> None:
        upstream = change.upstreams([name])[name]
        throttle.lift(change, upstream)
        breaker.close(change, upstream, actor)
        put_off = "WHERE t.state = 'approved' AND t.route = %s AND t.due_at > %s"
        for operation in change.hold(Operation, put_off, name, change.now):
            operation.due_at = change.now
        change.moved = True

    transact(apply)


def note(actor: str, kind: str, **facts: object) -> None:
    """Put something on the audit trail that concerns no single operation."""
    transact(lambda change: change.note_system(kind, actor, **facts))
