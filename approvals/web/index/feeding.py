"""Turns events into rows of the indexes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from django.db import transaction

from adapters import masking
from adapters.preview import Preview
from approvals.inspection import markup, previews
from approvals.listing import as_id
from approvals.web import index
from approvals.web.index import contacts, words
from approvals.web.models import Contact
from ledger import reading, rows
from ledger.models import Event, Operation

SUBMITTED, SENT = "operation.submitted", "operation.sent"
REWRITTEN = ["operation.revised", "operation.edited", "operation.reopened", "operation.purged"]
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
        found = reading.with_versions(reading.operations(ids[start : start + AT_ONCE]))
        yield from ((operation, previews.masked(operation)) for operation in sorted(found, key=lambda op: op.id))


def row_ids(operations: Iterable[UUID]) -> dict[UUID, int]:
    found = rows.query("SELECT operation_id, id FROM ledger_event WHERE operation_id IN %s AND seq = 1", [*operations])
    return {as_id(operation): id for operation, id in found}


def feed(events: list[Event]) -> None:
    if not index.progress()[0]:  # starting over, perhaps in a database that held other operations
        words.clear()
        Contact.objects.all().delete()
    sent = {event.operation_id for event in events if event.kind == SENT}
    written = row_ids({event.operation_id for event in events if event.operation_id and event.kind != SENT})
    documents, reached = {}, []
    for operation, preview in with_previews(sorted(id for id in {*sent, *written} if id)):
        if operation.id in written:
            about = {"audience": operation.audience, "channel": operation.channel, "agent": operation.agent_id}
            found = words_of(operation, preview)
            documents[written[operation.id]] = found and [words.label(*pair) for pair in about.items()] + found
        if operation.id in sent and preview:
            reached.append((operation, preview.recipients))
    with transaction.atomic():  # all the reading is done by now, so SQLite's one writer is held briefly
        words.store(documents)
        contacts.remember(reached)
