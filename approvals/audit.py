"""Verifies the audit trail: the ledger's records, and people's decisions."""

from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from approvals.facts import readings
from approvals.facts.models import Reading
from approvals.models import Decision
from ledger.audit import verification
from ledger.audit.verification import Fault, History, Progress, by_operation


def verify(anchors: Iterable[str] = (), progress: Progress = lambda *_: None) -> Iterator[Fault]:
    """Every altered, added or removed record. With a million operations this takes minutes."""
    for anchor in anchors:
        yield from verification.of_anchor(anchor)
    yield from verification.of_system_chain()
    yield from verification.of_operations(further_faults, progress)
    yield from verification.of_orphans(Reading, Decision)
    yield from verification.of_checkpoints(progress)


def further_faults(histories: Sequence[History]) -> Iterator[tuple[UUID, str]]:
    """In the rows that the ledger does not know."""
    yield from decision_faults(histories)
    yield from readings.faults(histories)


def decision_faults(histories: Sequence[History]) -> Iterator[tuple[UUID, str]]:
    stored = by_operation(Decision.objects.load(operation_id=[history.operation.id for history in histories]))
    for history in histories:
        id = history.operation.id
        yield from ((id, detail) for detail in _compare(history, sorted(stored[id], key=lambda row: row.pk)))


def _compare(history: History, decisions: Iterable[Decision]) -> Iterator[str]:
    unmatched = [event for event in history.events if "decision" in event.facts and "said" in event.facts]
    for decision in decisions:
        facts = decision.facts()
        event = next((event for event in unmatched if event.facts["decision"] == facts["decision"]), None)
        if event is None:
            yield f"decision {decision.pk} ({decision}) was altered or added: no event seals it"
            continue
        unmatched.remove(event)
        for part in ("comment", "answer"):
            if facts.get(part) != (None if history.is_purged(event) else event.facts.get(part)):
                yield f"decision {decision.pk} ({decision}): its {part} was altered"
    for event in unmatched:
        yield f"the decision of event {event.seq} ({event.facts['said']} by {event.actor}) was altered or removed"
