"""A search reads the index as far as that has got, and the operations themselves beyond it."""

from collections.abc import Iterator, Sequence
from uuid import UUID

from django.db.models import Q, QuerySet

from approvals.search import indexing, references, words
from approvals.search.cursor import Progress
from ledger.models import Event
from ledger.sql import database

MAX_TERMS = 24
BATCH = 100
MAX_UNREAD = 20_000  # events in which to look for operations that have changed since they were indexed


class Search:
    def __init__(self, text: str, *, by_approver: bool = False) -> None:
        self.terms = words.of_query(text)[:MAX_TERMS]
        self.progress = Progress()
        self.by_reference = references.find(text, self.progress)
        changed = Q(kind__in=indexing.REWRITTEN) | Q(kind=indexing.SUBMITTED, id__in=self.progress.gaps)
        if by_approver:
            changed |= Q(kind__in=indexing.VOTED)
        self.outdated = set(self.progress.unread(MAX_UNREAD).filter(changed).values_list("operation_id", flat=True))
        self.is_current = self.progress.backlog < 4 * BATCH  # few operations have to be read one by one
        # As while the index is rebuilt. An id that it has not reached may then be missed.
        self.is_far_behind = self.progress.backlog > references.MAX_UNREAD

    def candidates(
        self, labels: Sequence[Sequence[str]], extra: Sequence[UUID], before: UUID | None, span: Sequence[UUID]
    ) -> Iterator[list[UUID]]:
        """Batches of operations, newest first, among which are all that match. `extra` need not have the labels.

        With a `span`, only from the newest to the oldest of those.
        """
        lowest = 1
        below = self.progress.newest + 1
        if before:
            below = min(indexing.operations_by_row([before]), default=below)
        if span:
            ends = indexing.operations_by_row(span)
            lowest = min(ends)
            below = min(below, max(ends) + 1)
        always = indexing.operations_by_row({*self.outdated, *extra})
        while below > lowest:
            events, reached = self._next_batch(labels, below)
            found = dict(events.filter(kind=indexing.SUBMITTED).values_list("id", "operation_id"))
            found |= {row: id for row, id in always.items() if reached <= row < below}
            below = reached
            yield [found[row] for row in sorted(found, reverse=True)]

    def _next_batch(self, labels: Sequence[Sequence[str]], below: int) -> tuple[QuerySet, int]:
        """Some events under `below`, and the id down to which no match is missing from them."""
        first_unread = self.progress.position + 1
        if below > first_unread:
            reached = max(first_unread, below - 2 * BATCH)
            return Event.objects.filter(id__gte=reached, id__lt=below), reached
        rows, reached = database.match_words(self.terms, labels, below, BATCH)
        return Event.objects.filter(id__in=rows), reached

    def matching(self, ids: Sequence[UUID]) -> list[UUID]:
        """Those of these operations that have all the words."""
        if not self.terms:
            return list(ids)
        by_row = indexing.operations_by_row(set(ids) - self.outdated)
        indexed = {row: id for row, id in by_row.items() if row <= self.progress.position}
        found = [indexed[row] for row in database.having_words(self.terms, indexed)]
        for operation, preview in indexing.with_previews(list(set(ids) - set(indexed.values()))):
            text = " " + " ".join(indexing.words_of(operation, preview))
            if all(f" {term}" in text for term in self.terms):
                found.append(operation.id)
        return found
