"""The ids that people bring from elsewhere: request ids, Message-IDs and the ids that remotes gave."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Q, QuerySet

from approvals.search.cursor import Progress
from approvals.search.models import Reference
from ledger.models import Attempt, Operation

MAX_LENGTH = 500  # the ledger cuts a remote's id there
MAX_FOUND = 50
MAX_UNREAD = 2000  # the newest events that the index has not reached, whose operations are read directly


def of_operations(ids: Collection[UUID]) -> list[Reference]:
    """An attempt's request id needs no row, since the ledger has an index of those."""
    operations = Operation.objects.filter(id__in=ids)
    pairs = {
        *operations.values_list("request_id", "id"),
        *Attempt.objects.filter(operation__in=ids).values_list("remote_id", "operation_id"),
    }
    for receipt, id in operations.filter(receipt__isnull=False).values_list("receipt", "id"):
        pairs.add((receipt.get("remote_id", ""), id))
    return [Reference(value=value[:MAX_LENGTH], operation_id=id) for value, id in pairs if value]


def spellings(text: str) -> list[str]:
    """The ids that a pasted text may stand for. A Message-ID is <request id@domain>, or <remote id@domain>."""
    text = text.strip().strip("\"'")
    if text.lower().startswith("message-id:"):
        text = text.partition(":")[2].strip()
    bare = text.strip("<>")
    local_part = bare.partition("@")[0]
    found = {text, bare, bare.lower()}
    if len(local_part) >= 16:  # a shorter one is a person's name, not an id
        found |= {local_part, local_part.lower()}
    return sorted(found - {""})


def find(text: str, progress: Progress) -> list[UUID]:
    """The newest operations that have this id."""
    values = spellings(text)
    if not values:
        return []
    recent = progress.unread(MAX_UNREAD).values("operation_id")
    named = Q(request_id__in=values) | Q(receipt__remote_id__in=values)
    sources: list[QuerySet] = [
        Reference.objects.filter(value__in=values).order_by("-operation_id").values_list("operation_id"),
        Attempt.objects.filter(request_id__in=values).values_list("operation_id"),
        Attempt.objects.filter(operation__in=recent, remote_id__in=values).values_list("operation_id"),
        Operation.objects.filter(named, id__in=recent).values_list("id"),
    ]
    return sorted({id for source in sources for (id,) in source[:MAX_FOUND]}, reverse=True)[:MAX_FOUND]
