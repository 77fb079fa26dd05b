"""When a reader is due a digest, and its words: short, with nothing of an agent's in the subject or in the log."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from adapters.fields import count
from approvals import explanations, previews
from approvals.config import operation_url
from approvals.explanations import what_happened, why_blocked, words_for
from approvals.groups import entries, finding
from approvals.notices.config import Timing
from approvals.notices.models import Reader
from approvals.notices.pending import MARK_SIZE, ItemGroup, PendingItem, Topic
from content import characters, masking
from ledger.models import Operation
from ledger.states import State

LISTED = 8  # operations in each part of a mail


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


def for_mail(digest: Digest, sort_at_most: int | None = None) -> dict[str, Any]:
    """The context of notices/digest.txt. What is new is first sorted into groups, which takes long after a burst."""
    by_topic: dict[Topic, list[ItemGroup]] = defaultdict(list)
    for group in digest.to_tell:
        by_topic[group.topic].append(group)
    parts = {str(topic): _part(digest, groups, sort_at_most) for topic, groups in by_topic.items()}
    return parts | {"headlines": list(_headlines(by_topic)), "is_reminder": not digest.news}


def _headlines(by_topic: dict[Topic, list[ItemGroup]]) -> Iterator[str]:
    to_settle = sum(len(group.items) for group in by_topic[Topic.HANDOVER])
    to_review = sum(len(group.items) for group in by_topic[Topic.REVIEW] + by_topic[Topic.ESCALATED])
    if to_settle:
        yield f"{count(to_settle, 'operation')} to settle"
    for topic, verb in ((Topic.BREAKER, "opened"), (Topic.QUOTA, "used up")):
        if by_topic[topic]:
            yield f"{count(len(by_topic[topic]), topic)} {verb}"
    yield from {f"{group.source} refuses cards" for group in by_topic[Topic.SURFACE]}
    if by_topic[Topic.STALLED]:
        yield "a workflow needs you"
    if by_topic[Topic.POLICY]:
        yield "a policy cannot be met"
    if by_topic[Topic.COVER]:
        yield "cover for someone who is away"
    if by_topic[Topic.PROPOSAL]:
        yield f"{count(len(by_topic[Topic.PROPOSAL]), 'change')} to approve"
    if by_topic[Topic.PROPOSAL_DECIDED]:
        yield "your change was decided"
    if to_review:
        yield f"{count(to_review, 'operation')} to review"


def _part(digest: Digest, groups: list[ItemGroup], sort_at_most: int | None) -> dict[str, Any]:
    """News first, then what has waited longest."""
    ranked = [
        (mark in digest.told, item.since, item.operation)
        for group in groups
        for mark, item in group.items.items()
        if item.operation
    ]
    group_of = {}
    if groups and groups[0].topic != Topic.HANDOVER:
        ids = [id for _, _, id in sorted(ranked)]
        finding.sort(ids[:sort_at_most])
        group_of = finding.groups_of(ids)
    sizes = Counter(group_of.get(id, id) for _, _, id in ranked)
    # A group of alike operations is one entry, at the place of its first.
    leaders = {group_of.get(each[2], each[2]): each for each in sorted(ranked, reverse=True)}
    first = heapq.nsmallest(LISTED, leaders.values())
    found = Operation.objects.select_related("agent").in_bulk([id for _, _, id in first])
    listed = []
    for told, _, id in first:
        key = group_of.get(id, id)
        listed.append(_entry(found[id]) | {"is_new": not told, "like_it": sizes[key] - 1})
        if sizes[key] > 1:
            listed[-1] |= {"url": entries.url(key), "summary": "", "recipients": ""}
    return {
        "sentences": list(dict.fromkeys(_sentence(group) for group in groups)),
        "sources": sorted({group.source for group in groups}),
        "entries": listed,
        "more": len(ranked) - sum(entry["like_it"] + 1 for entry in listed),
    }


def _sentence(group: ItemGroup) -> str:
    if group.topic == Topic.HANDOVER:
        return _tally(group)
    if group.quote:
        return f"{group.text} The last call: {_line(group.quote, 400)}"
    return group.text


def _entry(operation: Operation) -> dict[str, Any]:
    return {
        "title": _line(previews.title_of(operation), 120),
        "summary": _line(operation.summary, 120),
        "recipients": _line(operation.recipients, 100),
        "warning": explanations.POSSIBLY_SENT,
        "problem": _problem(operation),
        "operation": operation,
        "url": operation_url(operation),
    }


def _problem(operation: Operation) -> str:
    outcome = explanations.failure_of(operation)
    if operation.state == State.UNKNOWN:
        outcome = f"May or may not have been {words_for(operation)['delivered']}."
    sentences = [outcome, _line(what_happened(operation), 300)]
    if why_blocked(operation) != what_happened(operation) and operation.id in explanations.reasons_to_hold([operation]):
        sentences.append(_line(why_blocked(operation), 300))
    if operation.resend_asked:
        sentences.append("An admin asks to resend it.")
    return " ".join(filter(None, sentences))


def _line(text: str, limit: int) -> str:
    """Others' text, on one line and with no link that a reader could take for Sendoff's."""
    line = characters.mark(" ".join(masking.mask(text).split())).replace("://", "[://]")
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _tally(group: ItemGroup) -> str:
    later = "with trouble reported later"
    states = Counter(
        item.state if item.state in (State.UNKNOWN, State.FAILED) else later for item in group.items.values()
    )
    return f"Channel {group.text}: {', '.join(f'{number:,} {state}' for state, number in states.most_common())}."


def for_log(digest: Digest) -> Iterator[str]:
    for group in digest.to_tell:
        if group.topic != Topic.HANDOVER:
            yield _sentence(group)
            continue
        latest = Operation.objects.get(id=max(group.items.values()).operation)
        url = operation_url(latest)
        yield f"A person must settle these. {_tally(group)} The latest: {_problem(latest)} {url}"
