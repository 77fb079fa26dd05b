"""Which reading belongs beside a version. Where no channel names facts, a review makes no query here."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Subquery

from adapters import exact
from adapters.facts import CannotAsk, FactsRead
from approvals.config import config
from approvals.facts.models import READ, Reading
from ledger import seals
from ledger.audit.verification import History, by_operation, has_facts
from ledger.models import Event, Operation, Version, with_versions
from ledger.states import State

UNDECIDED = (State.PENDING, State.CHANGES_REQUESTED, State.FAILED, State.UNKNOWN)
_LOADED = "_reading"  # on a version, so that a page's mark, amounts and facts all come from one reading


def reads_of(channel: str) -> dict[str, FactsRead]:
    found = config().channels.get(channel)
    return found.facts if found else {}


def asked_about(channel: str, payload: str) -> str:
    """A hash of what would be read for this payload today."""
    fields = exact.loads(payload)
    requests: list[Any] = []
    for title, read in reads_of(channel).items():
        requests.append([title, read.model_dump(), config().routes[read.channel or channel].destination])
        try:
            requests.append(read.request(fields))
        except CannotAsk as why:
            requests.append(str(why))
    return seals.keyed_hash("facts", exact.canonical(requests))[:32]


def load(operations: Iterable[Operation]) -> None:
    """Let `of` answer for the current versions of all these, with one query."""
    concerned = with_versions(operation for operation in operations if reads_of(operation.channel))
    wanted = [operation for operation in concerned if not hasattr(operation.current, _LOADED)]
    if not wanted:
        return
    newest = Reading.objects.filter(operation=OuterRef("operation")).order_by("-number").values("number")[:1]
    rows = Reading.objects.filter(operation__in=wanted, number=Subquery(newest))
    latest = {reading.operation_id: reading for reading in rows}
    for operation in wanted:
        setattr(operation.current, _LOADED, _if_about(latest.get(operation.id), operation, operation.current))


def of(operation: Operation, version: Version | None = None) -> Reading | None:
    """The latest one for the current version, unless another is given."""
    if not reads_of(operation.channel) and not _is_past(operation, version):
        return None
    version = version or operation.current
    if not hasattr(version, _LOADED):
        so_far = Reading.objects.filter(operation=operation, version__lte=version.number)
        setattr(version, _LOADED, _if_about(so_far.order_by("number").last(), operation, version))
    return getattr(version, _LOADED)


def _is_past(operation: Operation, version: Version | None) -> bool:
    """Then it keeps the facts on which it was decided, whatever its channel reads today."""
    return operation.state not in UNDECIDED or (version is not None and version.number < operation.version)


def _if_about(reading: Reading | None, operation: Operation, version: Version) -> Reading | None:
    """That of an earlier version holds until the next is made, if an edit left what it is about alone."""
    if reading is None or not reading.text or not version.payload:
        return None
    if reading.version == version.number or reading.asked == asked_about(operation.channel, version.payload):
        return reading
    if _is_past(operation, version):
        events = Event.objects.filter(operation=operation, version=version.number)
        if any(event.facts.get("reading") == reading.number for event in events):
            return reading
    return None


def is_awaited(operation: Operation) -> bool:
    return bool(reads_of(operation.channel)) and not operation.final and of(operation) is None


def faults(histories: Sequence[History]) -> Iterable[tuple[UUID, str]]:
    """For the audit: readings that are not as their events sealed them."""
    stored = by_operation(Reading.objects.load(operation_id=[history.operation.id for history in histories]))
    for history in histories:
        id = history.operation.id
        sealed = {event.facts["reading"]: event for event in history.events if event.kind == READ}
        for reading in stored[id]:
            event = sealed.pop(reading.number, None)
            if event is None:
                yield id, f"{reading} of its facts was added: no event made it"
            elif history.is_purged(event):
                if reading.text:
                    yield id, f"{reading} of its facts was put back after the purge"
            elif reading.version != event.version or not has_facts(event, reading.facts()):
                yield id, f"{reading} of its facts was altered"
        yield from ((id, f"reading {number} of its facts was removed") for number in sealed)
