"""Which cards an operation calls for, where, and when to remind of them."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from approvals.callers import Caller
from approvals.policies.rules import Requirement, policy_of
from approvals.slack import workspace
from approvals.slack.models import Topic
from ledger.models import Operation, Version
from ledger.states import State

EXAMINED = 500


def awaits_review(operation: Operation) -> bool:
    return operation.state == State.PENDING or operation.resend_asked


def open_cards(operation: Operation) -> Iterator[tuple[str, str]]:
    """The topic and key of each card that should have buttons now."""
    if awaits_review(operation):
        yield Topic.REVIEW, f"{operation.id} {operation.version} {operation.review_round}"
    if operation.needs_attention_since:
        yield Topic.ATTENTION, f"{operation.id} {operation.version} {operation.attempts} {operation.final:d}"


def channel_for(topic: str, version: Version) -> str:
    """Without a `trouble_channel`, all cards follow the policy, since a subject may be meant for few eyes."""
    slack = workspace.settings()
    if topic == Topic.ATTENTION and slack.trouble_channel:
        return slack.trouble_channel
    return policy_of(version).surface_options.get("slack_channel") or slack.channel


def escalated(version: Version) -> list[Requirement]:
    age = (timezone.now() - version.created_at).total_seconds()
    return [need for need in policy_of(version).needs if need.escalate_to and age >= need.escalate_after]


def next_reminder(version: Version, after: datetime) -> datetime | None:
    terms = policy_of(version)
    waits = [terms.remind_after, *(need.escalate_after for need in terms.needs)]
    moments = (version.created_at + timedelta(seconds=wait) for wait in waits if wait)
    return min((moment for moment in moments if moment > after), default=None)


def with_terms(operations: Sequence[Operation]) -> Sequence[Operation]:
    """Load `current` for all of them, but for the payload, which may be megabytes."""
    by_id = {operation.id: operation for operation in operations}
    newest = Version.objects.filter(operation_id__in=by_id, number=F("operation__version"))
    for version in newest.only("operation_id", "number", "terms", "created_at"):
        if by_id[version.operation_id].version == version.number:
            by_id[version.operation_id].current = version
    return operations


def to_settle(caller: Caller) -> list[Operation]:
    """Oldest first."""
    if not caller.is_admin:
        return []
    unsettled = Operation.objects.filter(needs_attention_since__isnull=False).order_by("needs_attention_since")
    return list(unsettled.defer("reason", "warnings")[:EXAMINED])
