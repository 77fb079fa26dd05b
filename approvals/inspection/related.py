"""Other operations that say the same, or nearly so. Each query reads a bounded range of an index."""

import re
from datetime import timedelta
from uuid import UUID

from django.db.models import F
from django.db.models.functions import Left

from approvals import listing, permissions
from approvals.permissions import Caller
from ledger.models import Operation, Version
from ledger.sql import search
from ledger.states import State

GRAVE = (State.UNKNOWN, State.ABANDONED, State.REJECTED)
WINDOW = timedelta(days=30)  # for similar ones; an identical one counts at any age
RECENT = 200  # of the agent's operations in each state
COMPARED = 6  # of those, by their payloads
COMPARED_LENGTH = 4000
MAX_TWINS = 50
REPORTED = 3

_STATES = [state for state in State if state not in (State.CANCELLED, State.EXPIRED)]
_KEY_OR_ESCAPE = re.compile(r'"\w+":|\\[nrt]')
_WORD = re.compile(r"\w+")


def find(operation: Operation, reader: Caller | None) -> list[tuple[Operation, bool]]:
    """The few that matter most, each with whether it is identical."""
    twins = [id for id, state in _twins(operation).items() if state in _STATES]
    others = Operation.objects.filter(id__in=[*twins, *_similar(operation)]).defer("reason", "warnings")
    if reader:
        found = [other for other in others if permissions.may_see(reader, other)]
    else:
        found = [other for other in others if other.audience in ("", operation.audience)]
    found.sort(key=lambda other: (other.state in GRAVE, other.id in twins, other.id), reverse=True)
    return [(other, other.id in twins) for other in found[:REPORTED]]


def grave_twins(operation: Operation) -> list[UUID]:
    """The identical operations that were rejected, or may have been delivered."""
    return sorted(id for id, state in _twins(operation).items() if state in GRAVE)


def _twins(operation: Operation) -> dict[UUID, str]:
    """The state of each other operation whose current version has the same content."""
    versions = Version.objects.filter(content_hash=operation.current.content_hash).order_by("-id")
    found = versions.values_list("operation_id", "operation__state", "number", "operation__version")[:MAX_TWINS]
    return {id: state for id, state, number, current in found if number == current and id != operation.id}


def _neighbours(operation: Operation) -> list[UUID]:
    """The agent's recent operations on this channel that go to the same people or, without any, do the same."""
    same = {"channel": operation.channel, "recipients": operation.recipients}
    if not operation.recipients:
        same["summary"] = operation.summary
    ranges = listing.of_agent(operation.agent_id, _STATES)
    found = search.newest_with(ranges, same, operation.created_at - WINDOW, RECENT, COMPARED)
    return [id for id in found if id != operation.id]


def _words(payload: str) -> set[str]:
    return set(_WORD.findall(_KEY_OR_ESCAPE.sub(" ", payload).lower()))


def _similar(operation: Operation) -> list[UUID]:
    mine = _words(operation.current.payload[:COMPARED_LENGTH])
    # Two refunds of one charge have little else in common.
    identifiers = {word for word in mine if len(word) >= 8 and any(map(str.isdigit, word))}
    current = Operation.objects.filter(id__in=_neighbours(operation), versions__number=F("version"))
    found = []
    for id, summary, start in current.values_list("id", "summary", Left("versions__payload", COMPARED_LENGTH)):
        theirs = _words(start)
        same_act = summary == operation.summary and (operation.recipients or identifiers & theirs)
        if same_act or len(mine & theirs) >= 0.75 * len(mine | theirs):
            found.append(id)
    return found
