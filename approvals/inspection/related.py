"""Other operations that say the same, or nearly so. Each query reads a bounded range of an index."""

import re
from datetime import timedelta
from uuid import UUID

from django.db.models import Q
from django.db.models.functions import Substr

from approvals import listing, permissions
from approvals.callers import Caller
from ledger import reading, rows
from ledger.models import Operation, Version
from ledger.states import State

GRAVE = (State.UNKNOWN, State.ABANDONED, State.REJECTED)
WINDOW = timedelta(days=30)  # for similar ones; an identical one counts at any age
RECENT = 200  # of the agent's operations in each state
COMPARED, COMPARED_LENGTH, REPORTED = 24, 4000, 3

_STATES = [*GRAVE, *(state for state in State if state not in (*GRAVE, State.CANCELLED, State.EXPIRED))]
_NEIGHBOURS = """SELECT * FROM (SELECT id, version FROM ({}) recent
    WHERE channel = %s AND recipients = %s AND (recipients <> '' OR summary = %s) AND created_at > %s
    ORDER BY id DESC LIMIT {}) part{}"""
_KEY_OR_ESCAPE = re.compile(r'"\w+":|\\[nrt]')
_WORD = re.compile(r"\w+")


def find(operation: Operation, reader: Caller | None) -> list[tuple[Operation, bool]]:
    """The few that matter most, each with whether it is identical."""
    same = Version.objects.filter(sameness=operation.current.sameness).order_by("-id")[:COMPARED]
    identical = set(same.values_list("operation_id", "number"))
    candidates = (identical | _neighbours(operation)) - {(operation.id, operation.version)}
    others = [
        other
        for other in (reading.operations({id for id, _ in candidates}) if candidates else ())
        if (other.id, other.version) in candidates
        and other.state in _STATES
        and (permissions.may_see(reader, other) if reader else other.audience in ("", operation.audience))
    ]
    found = [(other, True) for other in others if (other.id, other.version) in identical]
    found += [(o, False) for o in _similar(operation, [o for o in others if (o.id, o.version) not in identical])]
    return sorted(found, key=lambda pair: (pair[0].state in GRAVE, pair[1], pair[0].id), reverse=True)[:REPORTED]


def _neighbours(operation: Operation) -> set[tuple[UUID, int]]:
    """The agent's recent operations on this channel that go to the same people or, without any, do the same."""
    parts, params = [], []
    for n, state in enumerate(_STATES):
        fields = "id, version, channel, recipients, summary, created_at"
        recent, given = listing.of_agent(operation.agent_id, state).select(fields, listing.NEWEST, RECENT)
        parts.append(_NEIGHBOURS.format(recent, COMPARED // 4, n))
        params += [*given, operation.channel, operation.recipients, operation.summary, operation.created_at - WINDOW]
    found = rows.query(" UNION ALL ".join(parts), *params)
    return {(listing.as_id(id), version) for id, version in found[:COMPARED]}


def _words(payload: str) -> set[str]:
    return set(_WORD.findall(_KEY_OR_ESCAPE.sub(" ", payload).lower()))


def _similar(operation: Operation, others: list[Operation]) -> list[Operation]:
    if not others:
        return []
    current = Q(*(Q(operation_id=other.id, number=other.version) for other in others), _connector=Q.OR)
    starts = dict(Version.objects.filter(current).values_list("operation_id", Substr("payload", 1, COMPARED_LENGTH)))
    mine = _words(operation.current.payload[:COMPARED_LENGTH])
    # Two refunds of one charge have little else in common.
    ids = {word for word in mine if len(word) >= 8 and any(map(str.isdigit, word))}

    def resembles(other: Operation) -> bool:
        theirs = _words(starts[other.id])
        same_act = other.summary == operation.summary and bool(operation.recipients or ids & theirs)
        return same_act or len(mine & theirs) >= 0.75 * len(mine | theirs)

    return list(filter(resembles, others))
