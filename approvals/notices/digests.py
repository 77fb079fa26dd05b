"""When a reader is due a digest."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from approvals.notices.config import Pace
from approvals.notices.models import Reader
from approvals.notices.pending import MARK_SIZE, Lot, Matter, Topic


@dataclass
class Digest:
    reader: Reader
    lots: list[Lot]
    now: datetime

    @cached_property
    def told(self) -> set[bytes]:
        marks = bytes(self.reader.marks)
        return {marks[start : start + MARK_SIZE] for start in range(0, len(marks), MARK_SIZE)}

    def news_in(self, lot: Lot) -> list[Matter]:
        return [lot.matters[mark] for mark in lot.matters.keys() - self.told]

    @cached_property
    def news(self) -> list[Matter]:
        return [matter for lot in self.lots for matter in self.news_in(lot)]

    @cached_property
    def worth_telling(self) -> list[Lot]:
        return [lot for lot in self.lots if lot.reminds or self.news_in(lot)]

    def _ago(self, moment: datetime | None) -> float:
        return (self.now - moment).total_seconds() if moment else float("inf")

    def is_due(self, pace: Pace) -> bool:
        if not self.lots or self._ago(self.reader.tried_at) < pace.spacing:
            return False
        if self.news:
            times = [matter.since for matter in self.news]
            return self._ago(max(times)) >= pace.gather or self._ago(min(times)) >= max(pace.spacing, pace.gather)
        return any(self._ago(self.reader.told_at) >= _patience(lot, pace) for lot in self.lots if lot.reminds)

    def record(self, error: str = "") -> None:
        """After an error, everything in it is still news."""
        reader = self.reader
        reader.tried_at, reader.error = self.now, error
        if not error:
            reader.told_at, reader.marks = self.now, b"".join(mark for lot in self.lots for mark in lot.matters)
        reader.save()


def _patience(lot: Lot, pace: Pace) -> float:
    if lot.topic in (Topic.HANDOVER, Topic.BREAKER, Topic.QUOTA):
        return pace.remind_owner_after
    return lot.remind_after or pace.remind_after
