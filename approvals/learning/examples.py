"""An agent's proposals beside what people approved, newest first. Read from the ledger, so a purge holds at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models.functions import Length
from pydantic import BaseModel, Field

from adapters import exact
from approvals import listing
from approvals.learning import jobs, outcomes
from approvals.learning.models import DailyCount, Outcome, Review
from approvals.learning.outcomes import Ending
from approvals.models import Decision
from content import masking
from ledger.models import Operation, Version
from ledger.states import State

BATCH = 200
BATCHES = 10  # that one page looks through
FROM_LEDGER = 5  # of them; the index may lag by about so many, and serves for the rest
PAGE_BYTES = 2 * 2**20  # of payloads; a page ends with the example that passes this
MAX_COMMENTS = 50  # the latest, of one operation
_DECIDED = [state for state in State if state not in (State.PENDING, State.ANSWERED)]


class Comment(BaseModel):
    decision: Literal["approve", "reject", "request_changes", "revoke", "comment"]
    version: int
    comment: str
    at: datetime


class Example(BaseModel):
    """Describes what `page` builds. Secrets are masked throughout, since it is meant for a prompt."""

    id: UUID = Field(description="The operation's")
    channel: str
    title: str
    outcome: Outcome = Field(description="`approved` means untouched. `sent_back` stays after a revision is approved")
    state: State
    created_at: datetime
    proposed: dict[str, Any] = Field(description="Your payload, as a person first decided on it")
    approved: dict[str, Any] | None = Field(description="Null if nothing was approved")
    comments: list[Comment]


@dataclass(frozen=True)
class Query:
    agent_id: int
    channels: Sequence[str] = ()  # all if empty
    outcomes: Sequence[str] = ()  # likewise

    def takes(self, ending: Ending) -> bool:
        on_channel = not self.channels or ending.channel in self.channels
        return on_channel and (not self.outcomes or ending.outcome in self.outcomes)


def page(query: Query, size: int, before: UUID | None = None) -> tuple[list[dict[str, Any]], UUID | None]:
    """The examples, and where to go on. It may be shorter than `size` before the end."""
    items: list[dict[str, Any]] = []
    weight = 0
    for number in range(BATCHES):
        if number < FROM_LEDGER or jobs.is_behind():
            ids = listing.Scope(listing.of_agent(query.agent_id, _DECIDED), ()).newest(BATCH, before)
        else:
            ids = indexed(query, BATCH, before)
        for item, length in _examples(query, ids):
            items.append(item)
            weight += length
            if len(items) == size or weight > PAGE_BYTES:
                is_last = len(ids) < BATCH and item["id"] == ids[-1]
                return items, None if is_last else item["id"]
        if len(ids) < BATCH:
            return items, None
        before = ids[-1]
    return items, before


def as_jsonl(items: Sequence[dict[str, Any]]) -> bytes:
    return b"".join(exact.dumps(item) + b"\n" for item in items)


def export(query: Query) -> Iterator[bytes]:
    """All of them, one to a line."""
    items, before = page(query, BATCH)
    yield as_jsonl(items)
    while before:
        items, before = page(query, BATCH, before)
        yield as_jsonl(items)


def indexed(query: Query, count: int, before: UUID | None = None) -> list[UUID]:
    """The newest that fit. Unlike the ledger, the index finds a few among a million others."""
    reviewed = DailyCount.objects.filter(agent_id=query.agent_id, outcome__in=query.outcomes or Outcome.values)
    if query.channels:
        reviewed = reviewed.filter(channel__in=query.channels)
    ids: list[UUID] = []
    for channel, outcome in reviewed.values_list("channel", "outcome").distinct():
        found = Review.objects.filter(agent_id=query.agent_id, channel=channel, outcome=outcome)
        if before:
            found = found.filter(operation_id__lt=before)
        ids += found.order_by("-operation_id").values_list("operation_id", flat=True)[:count]
    return sorted(ids, reverse=True)[:count]


def _examples(query: Query, ids: list[UUID]) -> Iterator[tuple[dict[str, Any], int]]:
    """In that order, each with the length of its payloads. They are read a few at a time, as they may be large."""
    endings = outcomes.endings(ids, purged=False)
    wanted = [id for id in ids if id in endings and query.takes(endings[id])]
    start, step = 0, 2
    while some := wanted[start : start + step]:
        operations = Operation.objects.only("title", "state", "created_at").in_bulk(some)
        payloads = payloads_of({id: endings[id] for id in operations})
        comments = _comments_on(some)
        for id in some:
            if id in payloads and operations[id].state in _DECIDED:
                proposed, approved = payloads[id]
                yield _example(operations[id], endings[id], proposed, approved, comments[id]), len(proposed + approved)
        start, step = start + step, min(2 * step, 16)


def payloads_of(endings: dict[UUID, Ending], *, longest: int | None = None) -> dict[UUID, tuple[str, str]]:
    """The proposed one and the approved one, or "". Purged operations are left out, as are those past `longest`."""
    numbers = {number for ending in endings.values() for number in (ending.proposed, ending.approved) if number}
    versions = Version.objects.filter(operation__in=endings, number__in=numbers)
    if longest:
        versions = versions.alias(length=Length("payload")).filter(length__lte=longest)
    stored = {(id, number): text for id, number, text in versions.values_list("operation_id", "number", "payload")}
    found = {}
    for id, ending in endings.items():
        proposed, approved = stored.get((id, ending.proposed), ""), stored.get((id, ending.approved), "")
        if proposed and (approved or not ending.approved):
            found[id] = proposed, approved
    return found


def _comments_on(ids: list[UUID]) -> dict[UUID, list[dict[str, Any]]]:
    said = Decision.objects.filter(operation__in=ids, kind__in=outcomes.REVIEW_KINDS).exclude(comment="")
    found = defaultdict(list)
    for each in said.order_by("id"):
        comment = masking.mask(each.comment)
        found[each.operation_id].append(
            {"decision": each.kind, "version": each.version, "comment": comment, "at": each.created_at}
        )
    return found


def _example(
    operation: Operation, ending: Ending, proposed: str, approved: str, comments: list[dict[str, Any]]
) -> dict[str, Any]:
    masked = {text: masking.mask_value(exact.loads(text)) for text in {proposed, approved} if text}
    return {
        "id": operation.id,
        "channel": ending.channel,
        "title": masking.mask(operation.title),
        "outcome": ending.outcome.value,
        "state": operation.state,
        "created_at": operation.created_at,
        "proposed": masked[proposed],
        "approved": masked.get(approved),
        "comments": comments[-MAX_COMMENTS:],
    }
