"""Search: the index as far as it has got, and the operations themselves beyond that."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from uuid import UUID

from approvals.listing import as_id
from approvals.search import feeding, references, words
from approvals.search.cursor import progress
from ledger.jobs.consumers import newest_event
from ledger.sql import rows

MAX_TERMS = 24
AT_ONCE = 100
TAIL = 20_000  # events in which to look for rewritten operations

_REWRITTEN = """SELECT operation_id FROM (
        SELECT operation_id, kind FROM ledger_event WHERE id > %s ORDER BY id DESC LIMIT %s
    ) tail WHERE kind IN %s UNION SELECT operation_id FROM ledger_event WHERE id IN %s AND kind IN %s"""


class Search:
    def __init__(self, text: str, *, by_approver: bool = False) -> None:
        self.wanted = words.of_query(text)[:MAX_TERMS]
        self.position, gaps = progress()
        self.named = references.find(text, self.position, gaps)  # those that have this very id
        kinds = feeding.REWRITTEN
        if by_approver:
            kinds = [*kinds, *feeding.VOTED]
        found = rows.query(_REWRITTEN, self.position, TAIL, kinds, gaps, [*kinds, feeding.SUBMITTED])
        self.outdated = {as_id(id) for (id,) in found}  # their rows in the index are old or missing

    @cached_property
    def is_current(self) -> bool:
        """Whether few operations would have to be read one by one."""
        return newest_event() - self.position < 4 * AT_ONCE

    @property
    def is_far_behind(self) -> bool:
        """As while the index is rebuilt. An id that it has not reached may then be missed."""
        return newest_event() - self.position > references.TAIL

    def candidates(
        self, labels: Sequence[Sequence[str]], extra: Sequence[UUID], before: UUID | None, span: Sequence[UUID]
    ) -> Iterator[list[UUID]]:
        """Sets of operations, newest first, among which are all that match. `extra` need not have the labels.

        With a `span`, only from the newest to the oldest of those.
        """
        below = (before and feeding.row_ids([before]).get(before)) or newest_event() + 1
        loose = {row: id for id, row in feeding.row_ids({*self.outdated, *extra}).items()}
        lowest = 1
        if span:
            ends = feeding.row_ids(span).values()
            below, lowest = min(below, max(ends) + 1), min(ends)
        while below > lowest:
            found, reached = self._unindexed(below) if below - 1 > self.position else self._indexed(labels, below)
            found |= {row: id for row, id in loose.items() if reached <= row < below}
            below = reached
            yield [id for _, id in sorted(found.items(), reverse=True)]

    def _unindexed(self, below: int) -> tuple[dict[int, UUID], int]:
        sql = "SELECT id, operation_id FROM ledger_event WHERE id >= %s AND id < %s AND kind = %s"
        reached = max(self.position + 1, below - 2 * AT_ONCE)
        return {row: as_id(id) for row, id in rows.query(sql, reached, below, feeding.SUBMITTED)}, reached

    def _indexed(self, labels: Sequence[Sequence[str]], below: int) -> tuple[dict[int, UUID], int]:
        hits = words.matches(self.wanted, labels, below, AT_ONCE)
        reached = hits[-1] if len(hits) == AT_ONCE else (below - 1) // words.SEGMENT * words.SEGMENT
        sql = "SELECT id, operation_id FROM ledger_event WHERE id IN %s AND kind = %s"
        return {row: as_id(id) for row, id in (rows.query(sql, hits, feeding.SUBMITTED) if hits else ())}, reached

    def matching(self, ids: Sequence[UUID]) -> set[UUID]:
        if not self.wanted:
            return set(ids)
        indexed = {row: id for id, row in feeding.row_ids({*ids} - self.outdated).items() if row <= self.position}
        found = {indexed[row] for row in words.having(self.wanted, list(indexed))}
        for operation, preview in feeding.with_previews(list({*ids} - {*indexed.values()})):
            text = " " + " ".join(feeding.words_of(operation, preview))
            if all(f" {word}" in text for word in self.wanted):
                found.add(operation.id)
        return found
