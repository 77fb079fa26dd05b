"""Other operations that say the same, or nearly so. Each query reads a bounded range of an index."""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import NamedTuple
from uuid import UUID

from approvals import listing, permissions
from approvals.callers import Caller
from ledger.models import Operation
from ledger.sql import rows
from ledger.states import State

GRAVE = (State.UNKNOWN, State.ABANDONED, State.REJECTED)
WINDOW = timedelta(days=30)  # for similar ones; an identical one counts at any age
RECENT = 200  # of the agent's operations in each state
COMPARED, COMPARED_LENGTH, REPORTED = 6, 4000, 3

_STATES = [*GRAVE, *(state for state in State if state not in (*GRAVE, State.CANCELLED, State.EXPIRED))]
_IDENTICAL = """SELECT o.id, o.state, '', NULL FROM (
        SELECT operation_id, number FROM ledger_version WHERE content_hash = %s ORDER BY id DESC LIMIT 50
    ) v JOIN ledger_operation o ON o.id = v.operation_id WHERE o.version = v.number"""
# The agent's recent operations on this channel that go to the same people or, without any, do the same.
_NEIGHBOURS = f"""SELECT * FROM (SELECT id, state, summary, (
        SELECT substr(payload, 1, {COMPARED_LENGTH}) FROM ledger_version
        WHERE operation_id = o.id AND number = o.version
    ) FROM ({{}}) o WHERE channel = %s AND recipients = %s AND (recipients <> '' OR summary = %s) AND created_at > %s
    LIMIT {COMPARED}) part{{}}"""
_KEY_OR_ESCAPE = re.compile(r'"\w+":|\\[nrt]')
_WORD = re.compile(r"\w+")


class _Candidate(NamedTuple):
    grave: bool
    identical: bool
    id: UUID
    summary: str
    start: str  # of its payload


def find(operation: Operation, reader: Caller | None) -> list[tuple[Operation, bool]]:
    """The few that matter most, each with whether it is identical."""
    found, alike = list[tuple[Operation, bool]](), _alike(operation)
    while len(found) < REPORTED and (identical := {each.id: each.identical for each in islice(alike, REPORTED)}):
        found += [
            (other, identical[other.id])
            for other in sorted(Operation.objects.load(id=identical), key=lambda other: list(identical).index(other.id))
            if (permissions.may_see(reader, other) if reader else other.audience in ("", operation.audience))
        ]
    return found[:REPORTED]


def grave_twins(operation: Operation) -> list[UUID]:
    """The identical operations that were rejected, or may have been delivered."""
    twins = [
        listing.as_id(id) for id, state, *_ in rows.query(_IDENTICAL, operation.current.content_hash) if state in GRAVE
    ]
    return sorted(id for id in twins if id != operation.id)


def _candidates(operation: Operation) -> list[_Candidate]:
    parts, params = [], list[object]()
    for n, state in enumerate(_STATES):
        fields = "id, state, version, channel, recipients, summary, created_at"
        recent, given = listing.of_agent(operation.agent_id, state).select(fields, listing.NEWEST, RECENT)
        parts.append(_NEIGHBOURS.format(recent, n))
        params += [*given, operation.channel, operation.recipients, operation.summary, operation.created_at - WINDOW]
    # The identical ones come last, and so replace themselves as neighbours.
    found = [*rows.query(" UNION ALL ".join(parts), *params), *rows.query(_IDENTICAL, operation.current.content_hash)]
    by_id = {
        id: _Candidate(state in GRAVE, start is None, listing.as_id(id), summary, start or "")
        for id, state, summary, start in found
        if state in _STATES
    }
    return sorted((each for each in by_id.values() if each.id != operation.id), reverse=True)


def _words(payload: str) -> set[str]:
    return set(_WORD.findall(_KEY_OR_ESCAPE.sub(" ", payload).lower()))


def _alike(operation: Operation) -> Iterator[_Candidate]:
    mine = _words(operation.current.payload[:COMPARED_LENGTH])
    # Two refunds of one charge have little else in common.
    ids = {word for word in mine if len(word) >= 8 and any(map(str.isdigit, word))}
    for other in _candidates(operation):
        theirs = _words(other.start)
        same_act = other.summary == operation.summary and (operation.recipients or ids & theirs)
        if other.identical or same_act or len(mine & theirs) >= 0.75 * len(mine | theirs):
            yield other
