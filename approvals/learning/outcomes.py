"""How the review of an operation ended, read from its versions and decisions."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from approvals.config import config
from approvals.learning.models import Outcome
from approvals.models import Decision
from ledger.models import Operation, Version
from ledger.states import State

Kind = Decision.Kind
# What is said of the content. An admin's notes on a send are not.
REVIEW_KINDS = (Kind.APPROVE, Kind.REJECT, Kind.REQUEST_CHANGES, Kind.REVOKE, Kind.COMMENT)
_COLUMNS = ("id", "agent_id", "channel", "state", "version", "approved_version", "comment", "purged_at")


class Ending(NamedTuple):
    agent_id: int
    channel: str
    outcome: Outcome
    proposed: int  # the agent's version that a person first changed or turned down, or else approved
    approved: int | None
    commented: bool


def endings(ids: Collection[UUID], *, purged: bool = True) -> dict[UUID, Ending]:
    """Without those that no person has decided, and without questions."""
    asking = {name for name, channel in config().routes.items() if channel.adapter.effect == "question"}
    found = {}
    involved = []
    for row in Operation.objects.filter(id__in=ids).values_list(*_COLUMNS, named=True):
        if row.purged_at and not purged:
            continue
        if row.version == row.approved_version == 1:
            found[row.id] = Ending(row.agent_id, row.channel, Outcome.APPROVED, 1, 1, bool(row.comment))
        elif row.channel not in asking and row.state != State.ANSWERED:
            involved.append(row)
    versions = _by_operation(Version, involved, "number", "by_agent", "author", "content_hash")
    decisions = _by_operation(Decision, involved, "version", "kind", "comment")
    for row in involved:
        ending = _ending(row, versions[row.id], decisions[row.id])
        if ending:
            found[row.id] = ending
    return found


def _by_operation(model: Any, operations: list[Any], *columns: str) -> dict[UUID, list[Any]]:
    rows = model.objects.filter(operation__in=[operation.id for operation in operations]).order_by("id")
    found = defaultdict(list)
    for row in rows.values_list("operation_id", *columns, named=True):
        found[row.operation_id].append(row)
    return found


def _ending(operation: Any, versions: list[Any], decisions: list[Any]) -> Ending | None:
    hashes = {version.number: version.content_hash for version in versions}
    rejected = [each.version for each in decisions if each.kind == Kind.REJECT and operation.state == State.REJECTED]
    sent_back = [each.version for each in decisions if each.kind == Kind.REQUEST_CHANGES]
    edited = [
        version.number - 1
        for version in versions
        if version.author.startswith("person:") and version.content_hash != hashes[version.number - 1]
    ]
    approved = operation.approved_version
    if not (rejected or sent_back or approved):
        return None
    first_touched = min([*rejected, *sent_back, *edited], default=approved)
    proposed = max(version.number for version in versions if version.by_agent and version.number <= first_touched)
    if rejected:
        outcome = Outcome.REJECTED
    elif sent_back:
        outcome = Outcome.SENT_BACK
    elif hashes[approved] != hashes[proposed]:
        outcome = Outcome.EDITED
    else:
        outcome = Outcome.APPROVED
    commented = any(each.comment for each in decisions if each.kind in REVIEW_KINDS)
    return Ending(operation.agent_id, operation.channel, outcome, proposed, approved, commented)
