"""The other operations of a run, so that "we have refunded you" stands beside the refund that is still pending."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db.models import F
from django.db.models.functions import Length
from django.utils.text import Truncator

from approvals import permissions, previews
from approvals.permissions import Caller
from content.html import markup
from content.masking import mask
from ledger.models import Operation

SHOWN = 10
MAX_WORDS = 300  # characters of a message
MAX_PAYLOAD = 30_000  # a larger one is not opened for its words
EXAMINED = 200  # on either side, and five more for each operation that is asked about


@dataclass(frozen=True)
class Others:
    operations: list[Operation] = field(default_factory=list)  # oldest first
    has_more: bool = False  # there may be others, further off in time


def others_in_runs(reader: Caller | None, operations: Collection[Operation]) -> dict[Operation, Others]:
    """For each, the nearest in time that the reader may see, leaving out the given ones. It takes two queries.

    Without a reader, as for a card in a chat: only those that all its own reviewers may see.
    """
    found = dict.fromkeys(operations, Others())
    in_runs = [operation for operation in operations if operation.run]
    if not in_runs:
        return found
    # Adding 0 keeps the database on the run's index, off that of the agent's million operations.
    rows = Operation.objects.alias(owner=F("agent_id") + 0).defer("reason", "warnings", "receipt", "comment")
    rows = rows.filter(run__in={each.run for each in in_runs}, owner__in={each.agent_id for each in in_runs})
    first, limit = min(each.id for each in in_runs), EXAMINED + 5 * len(in_runs)
    later = list(rows.filter(id__gte=first).order_by("run", "id")[:limit])
    earlier = list(rows.filter(id__lt=first).order_by("-run", "-id")[:limit])
    is_cut = limit in (len(later), len(earlier))
    by_run = defaultdict(list)
    for other in [*reversed(earlier), *later]:
        if other not in found and (reader is None or permissions.may_see(reader, other)):
            by_run[other.agent_id, other.run].append(other)
    for operation in in_runs:
        others = by_run[operation.agent_id, operation.run]
        if reader is None:
            others = [other for other in others if other.audience in ("", operation.audience)]
        found[operation] = Others(_nearest(operation, others), is_cut or len(others) > SHOWN)
    return found


def on_other_channels(operations: Collection[Operation], reader: Caller | None = None) -> list[Operation]:
    """The part of `others_in_runs` that a chat card shows."""
    found = others_in_runs(reader, operations)
    beside = (other for each in operations for other in found[each].operations if other.channel != each.channel)
    return list(dict.fromkeys(beside))


def _nearest(operation: Operation, others: list[Operation]) -> list[Operation]:
    """`others` are in the order of their ids."""
    place = bisect(others, operation.id, key=lambda other: other.id)
    start = max(min(place - SHOWN // 2, len(others) - SHOWN), 0)
    return others[start : start + SHOWN]


def opening_words(operation: Operation) -> str:
    """How a message begins, masked. Empty for anything else."""
    if not operation.recipients:
        return ""
    small = operation.versions.alias(size=Length("payload")).filter(number=operation.version, size__lte=MAX_PAYLOAD)
    version = small.first()
    preview = version and previews.masked(operation, version)
    if not preview or not preview.is_message or not preview.written:
        return ""
    body = preview.written[0]
    text = mask(markup.read(body.text).text) if body.format == "html" else body.text
    return Truncator(" ".join(text.split())).chars(MAX_WORDS)
