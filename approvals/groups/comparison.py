"""A group as one reader sees it: its table, what is said of all, and who stands out."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from uuid import UUID

from django.db.models import F

from approvals import permissions
from approvals.actions.seen import review_marks
from approvals.facts import readings
from approvals.groups import notes, outlines, parts
from approvals.groups.models import Member
from approvals.inspection.flags import Flag
from approvals.permissions import Caller
from content.alike.table import Part, Row, Table
from ledger.models import Operation, Version, with_versions
from ledger.states import State

PAGE = 1000
STOOD_OUT = Flag("warning", "stood_out", "It stood out from others like it, and was not approved with them.")
_TELLING_NOTES = ("outside", "parts", "remote", "similar", "run_pending")  # when only a few have them


@dataclass
class Item:
    operation: Operation
    index: int  # in the table
    row: Row
    review_mark: str
    was_unticked: bool
    notes: list[Flag] = field(default_factory=list)  # those that are not said of the whole group
    exempt_from: list[Flag] = field(default_factory=list)  # said of most, but not true of this one
    alarms: list[Flag] = field(default_factory=list)  # those of `notes` that set it apart

    @property
    def stands_out(self) -> bool:
        return bool(self.alarms) or self.row.stands_out

    @property
    def rank(self) -> tuple[bool, ...]:
        """Words that the others lack come first, as nothing else would point them out."""
        says_more = any(len(change.added.split()) > 2 for _, change in self.row.changes)
        says_more |= any(why.endswith(("others lack", "longer than the others")) for why in self.row.odd.values())
        is_grave = any(flag.level == "danger" for flag in self.alarms)
        return not says_more, not is_grave, not self.row.stands_out


def ids_in(group: UUID, after: UUID | None = None) -> list[UUID]:
    """One more than a page, if there are more."""
    members = Member.objects.filter(group_id=group, operation_id__gt=after or UUID(int=0)).order_by("operation_id")
    waiting = members.exclude(operation__state__in=set(State.values) - {State.PENDING})
    return list(waiting.values_list("operation_id", flat=True)[: PAGE + 1])


class Comparison:
    """Of those among `ids` that are pending and that the reader may see. No other has any part in it."""

    def __init__(self, reader: Caller, group: UUID, ids: Collection[UUID], seconds: float = inf) -> None:
        self.reader = reader
        self._members = {member.pk: member for member in Member.objects.load(operation_id=ids, group_id=[group])}
        loaded = sorted(Operation.objects.load(id=self._members), key=lambda operation: operation.id)
        visible = [op for op in loaded if op.state == State.PENDING and permissions.may_see(reader, op)]
        _load_versions(visible)
        self._outlines = outlines.load(visible, self._members, seconds)
        self.operations = list(self._outlines)
        self.unready = len(visible) - len(self.operations)
        self.table = Table([self._parts(operation) for operation in self.operations])
        self.common: dict[Flag, int] = {}  # what is said of most of them, with of how many

    def _parts(self, operation: Operation) -> list[Part]:
        reading = readings.of(operation)
        if reading is None:
            return self._outlines[operation].parts
        return self._outlines[operation].parts + parts.of_facts(reading)

    @cached_property
    def items(self) -> list[Item]:
        marks = review_marks(self.operations)  # first, so that they stand for nothing that the page lacks
        said = notes.for_each(self.reader, self._outlines)
        times = Counter(flag for flags in said.values() for flag in dict.fromkeys(flags))
        codes = Counter(code for flags in said.values() for code in {flag.code for flag in flags})
        total = len(self.operations)
        self.common = {flag: n for flag, n in times.items() if n >= max(total - self.table.few, 2)}
        items = []
        for index, operation in enumerate(self.operations):
            member = self._members[operation.id]
            item = Item(operation, index, self.table.rows[index], marks[operation], member.was_unticked)
            item.notes = [flag for flag in said[operation] if flag not in self.common]
            own_kinds = {flag.code for flag in item.notes} & {"outside", "first_time", "revised"}  # in other words
            item.exempt_from = [f for f in self.common if f not in said[operation] and f.code not in own_kinds]
            item.alarms = [flag for flag in item.notes if self._is_alarming(flag, codes[flag.code])]
            if member.stood_out and not item.stands_out:
                item.notes.append(STOOD_OUT)
                item.alarms.append(STOOD_OUT)
            items.append(item)
        return items

    def _is_alarming(self, flag: Flag, having: int) -> bool:
        """`having` is how many have a flag of its kind."""
        if flag.level == "note":
            return flag.code in _TELLING_NOTES and having <= self.table.few
        # The others have such a flag too, but this one says something else. That of "parts" only lists other words.
        is_usual = flag.code != "parts" and any(flag.code == other.code for other in self.common)
        # "We have refunded you" is no truer because most of the refunds were rejected.
        is_grave = flag.level == "danger" or flag.code == "run_stopped"
        return is_grave or is_usual or 2 * having <= len(self.operations)


def _load_versions(operations: list[Operation]) -> None:
    """Without their payloads, which may hold a megabyte each, unless the channel's reads need them."""
    readings.load(operations)
    lacking = {operation.id: operation for operation in operations if "current" not in vars(operation)}
    versions = Version.objects.filter(operation_id__in=lacking, number=F("operation__version"))
    for version in versions.defer("payload", "own_sources"):
        if lacking[version.operation_id].version == version.number:
            lacking[version.operation_id].current = version
    with_versions(operations)  # any that was revised this very moment


def note_unticked(group: UUID, unticked: Collection[UUID], unlike: Collection[UUID]) -> None:
    """Or what is left of a group would come back ticked, and a fault that they share would pass for usual."""
    members = Member.objects.filter(group_id=group)
    members.filter(operation_id__in=unticked).update(was_unticked=True)
    members.filter(operation_id__in=unlike).update(stood_out=True)
