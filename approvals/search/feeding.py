"""Turns events into rows of the indexes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from django.db import transaction

from adapters.preview import Preview
from approvals import previews
from approvals.listing import as_id
from approvals.models import Decision
from approvals.search import contacts, references, words
from approvals.search.cursor import progress
from approvals.search.models import Contact, Reference
from content import masking
from content.html import markup
from ledger.models import Event, Operation, with_versions
from ledger.sql import rows

SUBMITTED, SENT = "operation.submitted", "operation.sent"
REWRITTEN = ["operation.revised", "operation.edited", "operation.reopened", "operation.purged"]
VOTED = ["operation.voted", "operation.approved", "operation.resent"]
# After these an operation may have an id from its remote.
ANSWERED = [SENT, "operation.unknown", "attempt.ended_late", "attempt.arrived_late", "delivery.reported"]
AT_ONCE = 50  # payloads in memory, each of up to 10 MB
MAX_TEXT = 1_000_000  # characters of each body

_ESCAPED_BREAK = re.compile(r"\\[nrt\\]")


def _texts(preview: Preview) -> Iterator[str]:
    yield from map(str, preview.recipients)
    yield from (value for label, value in preview.facts if label != "From")
    yield from (file.name for file in preview.attachments)
    for body in preview.bodies:
        text = body.text[:MAX_TEXT]
        if body.format == "html":
            yield masking.mask(markup.read(text).text)  # tags or entities may have split a secret
        else:
            yield _ESCAPED_BREAK.sub(" ", text) if body.format == "json" else text


def words_of(operation: Operation, preview: Preview | None) -> list[str]:
    """What search finds it by. `preview` is masked."""
    if preview is None or operation.purged_at:
        return []
    about = "\n".join([operation.title, operation.reason, operation.key or "", operation.run or ""])
    return words.of_text("\n".join([masking.mask(about), *_texts(preview)]))


def with_previews(ids: Sequence[UUID]) -> Iterator[tuple[Operation, Preview | None]]:
    for start in range(0, len(ids), AT_ONCE):
        found = with_versions(Operation.objects.load(id=ids[start : start + AT_ONCE]))
        yield from ((operation, previews.masked(operation)) for operation in sorted(found, key=lambda op: op.id))


def row_ids(operations: Iterable[UUID]) -> dict[UUID, int]:
    found = rows.query("SELECT operation_id, id FROM ledger_event WHERE operation_id IN %s AND seq = 1", [*operations])
    return {as_id(operation): id for operation, id in found}


def _approver_labels(ids: Iterable[UUID]) -> dict[UUID, set[str]]:
    votes = Decision.objects.filter(operation__in=ids, kind=Decision.Kind.APPROVE)
    labels = defaultdict(set)
    for id, person_id in votes.values_list("operation_id", "person_id"):
        labels[id].add(words.label("approver", person_id))
    return labels


def feed(events: list[Event]) -> None:
    if not progress()[0]:  # starting over, perhaps in a database that held other operations
        words.clear()
        Contact.objects.all().delete()
        Reference.objects.all().delete()
    sent = {event.operation_id for event in events if event.kind == SENT}
    written = row_ids({event.operation_id for event in events if event.operation_id and event.kind not in ANSWERED})
    approvers = _approver_labels(written)
    documents, reached, purging = {}, [], False
    for operation, preview in with_previews(sorted(id for id in {*sent, *written} if id)):
        if operation.id in written:
            about = {"audience": operation.audience, "channel": operation.channel, "agent": operation.agent_id}
            labels = [words.label(*pair) for pair in about.items()] + sorted(approvers[operation.id])
            documents[written[operation.id]] = labels + words_of(operation, preview)
            purging = purging or operation.purged_at is not None
        if operation.id in sent and preview:
            reached.append((operation, preview.recipients))
    known_by = references.of_operations({event.operation_id for event in events if event.operation_id})
    with transaction.atomic():  # all the reading is done by now, so SQLite's one writer is held briefly
        words.store(documents, purging=purging)
        contacts.remember(reached)
        Reference.objects.bulk_create(known_by, ignore_conflicts=True)
