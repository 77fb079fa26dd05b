"""Turns events into rows of the indexes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from adapters.preview import Preview
from approvals import previews
from approvals.models import Decision
from approvals.search import contacts, references, words
from approvals.search.cursor import Progress
from approvals.search.models import Contact, Reference
from content import masking
from content.html import markup
from ledger.models import Event, Operation, with_versions
from ledger.sql import database

SUBMITTED = "operation.submitted"
SENT = "operation.sent"
REWRITTEN = ["operation.revised", "operation.edited", "operation.reopened", "operation.purged"]
REWRITTEN += ["facts.read"]  # which may put a currency in its summary
VOTED = ["operation.voted", "operation.approved", "operation.resent"]
# After these an operation may have an id from its remote.
ANSWERED = [SENT, "operation.unknown", "attempt.ended_late", "attempt.arrived_late", "delivery.reported"]
KINDS = {SUBMITTED, *REWRITTEN, *VOTED, *ANSWERED}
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
        elif body.format == "json":
            yield _ESCAPED_BREAK.sub(" ", text)
        else:
            yield text


def words_of(operation: Operation, preview: Preview | None) -> list[str]:
    """What search finds it by. `preview` is masked."""
    if preview is None or operation.purged_at:
        return []
    about = "\n".join([operation.title, operation.reason, operation.key or "", operation.run or ""])
    return words.of_text("\n".join([masking.mask(about), *_texts(preview)]))


def with_previews(ids: Sequence[UUID]) -> Iterator[tuple[Operation, Preview | None]]:
    for start in range(0, len(ids), AT_ONCE):
        batch = with_versions(Operation.objects.load(id=ids[start : start + AT_ONCE]))
        for operation in sorted(batch, key=lambda operation: operation.id):
            yield operation, previews.masked(operation)


def operations_by_row(ids: Iterable[UUID]) -> dict[int, UUID]:
    """An operation's row in the full-text table has the id of its first event."""
    first_events: QuerySet = Event.objects.filter(operation__in=ids, seq=1)
    return dict(first_events.values_list("id", "operation_id"))


def index_events(events: list[Event]) -> None:
    if not Progress().position:  # starting over, perhaps in a database that held other operations
        database.clear_words()
        Contact.objects.all().delete()
        Reference.objects.all().delete()
    sent = _operations_of(event for event in events if event.kind == SENT)
    changed = _operations_of(event for event in events if event.kind not in ANSWERED)
    row_of = {id: row for row, id in operations_by_row(changed).items()}
    labels = defaultdict(set)
    votes = Decision.objects.filter(operation__in=changed, kind=Decision.Kind.APPROVE)
    for id, person_id in votes.values_list("operation_id", "person_id"):
        labels[id].add(words.label("approver", person_id))
    documents = {}
    delivered = []
    purging = False
    for operation, preview in with_previews(sorted(sent | changed)):
        if operation.id in row_of:
            about = {"audience": operation.audience, "channel": operation.channel, "agent": operation.agent_id}
            labels[operation.id].update(words.label(*pair) for pair in about.items())
            documents[row_of[operation.id]] = sorted(labels[operation.id]) + words_of(operation, preview)
            purging |= operation.purged_at is not None
        if operation.id in sent and preview:
            delivered.append((operation, preview.recipients))
    known_by = references.of_operations(_operations_of(events))
    with transaction.atomic():  # all the reading is done by now, so SQLite's one writer is held briefly
        database.store_words(documents, purging=purging)
        contacts.remember(delivered)
        Reference.objects.bulk_create(known_by, ignore_conflicts=True)


def _operations_of(events: Iterable[Event]) -> set[UUID]:
    return {event.operation_id for event in events if event.operation_id}
