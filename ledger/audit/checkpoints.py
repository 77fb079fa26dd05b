"""A chain shows that a link was changed. A checkpoint shows that a whole chain, or its end, was taken away."""

import logging
from collections import Counter
from collections.abc import Sequence

from adapters import exact
from ledger.audit.models import Checkpoint
from ledger.models import Event
from ledger.transitions.change import SYSTEM, Change, transact

logger = logging.getLogger(__name__)

BEGUN = "audit.checkpoints_begun"
HASH_START = 16


def newest() -> Checkpoint | None:
    return Checkpoint.objects.defer("heads").order_by("number").last()


def have_begun() -> bool:
    return Event.objects.filter(operation=None, kind=BEGUN).exists()


def take(events: Sequence[Event]) -> Checkpoint:
    """Cover these events, and with each all the earlier links of its chain."""
    heads = {
        event.operation_id.hex if event.operation_id else "": (event.seq, event.hash[:HASH_START])
        for event in sorted(events, key=lambda event: event.seq)
    }
    kinds = Counter(event.kind for event in events)
    checkpoint = transact(lambda change: _append(change, exact.canonical(heads), kinds))
    logger.info("Audit anchor %s", checkpoint.anchor, extra={"facts": {"anchor": checkpoint.anchor}})
    return checkpoint


def _append(change: Change, heads: str, kinds: Counter[str]) -> Checkpoint:
    change.lock_control()  # one at a time
    # If the end has been cut off, a number is skipped, so that the loss stays visible.
    before = newest()
    if before:
        number, previous = before.number + 1, before.hash
        if before.last != before.mark_of_last():
            number += 1
        kinds = kinds + Counter(exact.loads(before.totals))
        Checkpoint.objects.filter(number=before.number).update(last="")
    elif have_begun():
        number, previous = 2, ""
    else:
        number, previous = 1, ""
        change.note_system(BEGUN, SYSTEM)
    checkpoint = Checkpoint(number=number, at=change.now, totals=exact.canonical(dict(kinds)), heads=heads)
    checkpoint.hash = checkpoint.chained_to(previous)
    checkpoint.last = checkpoint.mark_of_last()
    checkpoint.save(force_insert=True)
    return checkpoint
