"""Other operations that say the same, or nearly so. Each query reads a bounded range of an index."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, F
from django.db.models.functions import Left

from approvals import listing, permissions
from approvals.permissions import Caller
from ledger.models import Operation, Version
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


def find(operations: Collection[Operation], reader: Caller | None) -> dict[Operation, list[tuple[Operation, bool]]]:
    """For each, the few that matter most, each with whether it is identical."""
    twins = twins_of(operations, _STATES)
    similar = _similar(operations)
    others = Operation.objects.defer("reason", "warnings").in_bulk(set().union(*twins.values(), *similar.values()))
    found = {}
    for operation in operations:
        alike = [others[id] for id in twins[operation] | similar[operation]]
        if reader:
            alike = [other for other in alike if permissions.may_see(reader, other)]
        else:
            alike = [other for other in alike if other.audience in ("", operation.audience)]
        ranked = sorted((other.state in GRAVE, other.id in twins[operation], other.id) for other in alike)
        found[operation] = [(others[id], identical) for _, identical, id in ranked[::-1][:REPORTED]]
    return found


def twins_of(operations: Collection[Operation], states: Collection[str]) -> dict[Operation, set[UUID]]:
    """For each, the other operations in these states whose current version has the same content."""
    hashes = {operation.current.content_hash for operation in operations}
    if len(hashes) > MAX_TWINS:  # most have no twin, which one query tells
        uses = Version.objects.filter(content_hash__in=hashes).values("content_hash").annotate(uses=Count("*"))
        hashes = set(uses.filter(uses__gt=1).values_list("content_hash", flat=True))
    ids = set()
    for start in range(0, len(hashes), 200):  # SQLite joins at most 500 queries
        ids |= Operation.objects.with_content(sorted(hashes)[start : start + 200], MAX_TWINS)
    current = Operation.objects.filter(id__in=ids, versions__number=F("version"))
    by_content = defaultdict(set)
    for id, state, content_hash in current.values_list("id", "state", "versions__content_hash"):
        if state in states:
            by_content[content_hash].add(id)
    return {operation: by_content[operation.current.content_hash] - {operation.id} for operation in operations}


def _purpose(channel: str, recipients: str, summary: str) -> tuple[str, ...]:
    """The same for operations that go to the same people or, without any, do the same."""
    return channel, recipients, recipients or summary


def _neighbours(operations: Collection[Operation]) -> dict[Operation, set[UUID]]:
    """For each, its agent's recent operations of the same purpose."""
    recent: dict[object, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    recipients = {operation.recipients for operation in operations}
    for agent in {operation.agent_id for operation in operations}:
        for id, state, *facts in Operation.objects.newest_to(listing.of_agent(agent, _STATES), recipients, RECENT):
            recent[agent, _purpose(*facts)][state].append(id)
    found = {}
    for operation in operations:
        by_state = recent[operation.agent_id, _purpose(operation.channel, operation.recipients, operation.summary)]
        found[operation] = {UUID(str(id)) for ids in by_state.values() for id in ids[:COMPARED]} - {operation.id}
    return found


def _words(payload: str) -> set[str]:
    return set(_WORD.findall(_KEY_OR_ESCAPE.sub(" ", payload).lower()))


def _similar(operations: Collection[Operation]) -> dict[Operation, set[UUID]]:
    neighbours = {operation: ids for operation, ids in _neighbours(operations).items() if ids}
    unloaded = {operation.id for operation in neighbours if "payload" in operation.current.get_deferred_fields()}
    current = Operation.objects.filter(id__in=unloaded.union(*neighbours.values()), versions__number=F("version"))
    rows = current.values_list("id", "summary", "created_at", Left("versions__payload", COMPARED_LENGTH))
    others = {id: (summary, created_at, _words(start)) for id, summary, created_at, start in rows}
    found = defaultdict(set)
    for operation in neighbours:
        if operation.id in unloaded:
            mine = others[operation.id][2]
        else:
            mine = _words(operation.current.payload[:COMPARED_LENGTH])
        # Two refunds of one charge have little else in common.
        identifiers = {word for word in mine if len(word) >= 8 and any(map(str.isdigit, word))}
        for id in neighbours[operation]:
            summary, created_at, theirs = others[id]
            same_act = summary == operation.summary and (operation.recipients or identifiers & theirs)
            same_words = len(mine & theirs) >= 0.75 * len(mine | theirs)
            if created_at > operation.created_at - WINDOW and (same_act or same_words):
                found[operation].add(id)
    return found
