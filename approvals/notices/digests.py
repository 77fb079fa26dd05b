"""When a reader is due a digest."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from approvals.notices.config import Timing
from approvals.notices.models import Reader
from approvals.notices.pending import MARK_SIZE, ItemGroup, PendingItem, Topic


@dataclass
class Digest:
    reader: Reader
    groups: list[ItemGroup]
    now: datetime

    @cached_property
    def told(self) -> set[bytes]:
        marks = bytes(self.reader.marks)
        return {marks[start : start + MARK_SIZE] for start in range(0, len(marks), MARK_SIZE)}

    def news_in(self, group: ItemGroup) -> list[PendingItem]:
        return [group.items[mark] for mark in group.items.keys() - self.told]

    @cached_property
    def news(self) -> list[PendingItem]:
        return [item for group in self.groups for item in self.news_in(group)]

    @cached_property
    def to_tell(self) -> list[ItemGroup]:
        return [group for group in self.groups if group.reminds or self.news_in(group)]

    def _ago(self, moment: datetime | None) -> float:
        return (self.now - moment).total_seconds() if moment else float("inf")

    def is_due(self, timing: Timing) -> bool:
        if not self.groups or self._ago(self.reader.tried_at) < timing.spacing:
            return False
        if self.news:
            times = [item.since for item in self.news]
            return self._ago(max(times)) >= timing.gather or self._ago(min(times)) >= max(timing.spacing, timing.gather)
        quiet_for = self._ago(self.reader.told_at)
        return any(quiet_for >= _reminder_interval(group, timing) for group in self.groups if group.reminds)

    def record(self, error: str = "") -> None:
        """After an error, everything in it is still news."""
        self.reader.tried_at = self.now
        self.reader.error = error
        if not error:
            self.reader.told_at = self.now
            self.reader.marks = b"".join(mark for group in self.groups for mark in group.items)
        self.reader.save()


def _reminder_interval(group: ItemGroup, timing: Timing) -> float:
    if group.topic in (Topic.HANDOVER, Topic.BREAKER, Topic.QUOTA):
        return timing.remind_owner_after
    return group.remind_after or timing.remind_after
