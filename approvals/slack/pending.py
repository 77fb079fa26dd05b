"""What about an operation waits for a person, and so calls for a card."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import F

from approvals import listing
from approvals.callers import Caller
from approvals.policies.results import policy_of
from approvals.slack import workspace
from approvals.slack.models import Topic
from ledger.models import Operation, Version
from ledger.states import State

EXAMINED = 500


def awaits_review(operation: Operation) -> bool:
    return operation.state == State.PENDING or operation.resend_asked


def open_matters(operation: Operation) -> Iterator[tuple[str, str]]:
    """The topic and key of each card that should have buttons now."""
    if awaits_review(operation):
        yield Topic.REVIEW, f"{operation.id} {operation.version} {operation.review_round}"
    if operation.needs_attention_since:
        yield Topic.ATTENTION, f"{operation.id} {operation.version} {operation.attempts} {operation.final:d}"


def channel_for(topic: str, version: Version) -> str:
    """Trouble follows the policy's channel unless told otherwise, since a subject may be meant for few eyes."""
    slack = workspace.settings()
    apart = slack.trouble_channel if topic == Topic.ATTENTION else None
    return apart or policy_of(version).surface_options.get("slack_channel") or slack.channel


def next_reminder(version: Version, after: datetime) -> datetime | None:
    terms = policy_of(version)
    waits = [terms.remind_after, *(need.escalate_after for need in terms.needs)]
    moments = (version.created_at + timedelta(seconds=wait) for wait in waits if wait)
    return min((moment for moment in moments if moment > after), default=None)


def with_terms(operations: Sequence[Operation]) -> Sequence[Operation]:
    """Load `current` for all of them, but for the payload, which may be megabytes."""
    by_id = {operation.id: operation for operation in operations}
    newest = Version.objects.filter(operation_id__in=by_id, number=F("operation__version"))
    for version in newest.only("operation_id", "number", "terms", "created_at") if by_id else ():
        if by_id[version.operation_id].version == version.number:
            by_id[version.operation_id].current = version
    return operations


def waiting_for(caller: Caller) -> list[Operation]:
    """What this person can approve and has not, among the oldest that they may see."""
    return listing.waiting_for(caller, EXAMINED)


def troubles_for(caller: Caller) -> list[Operation]:
    troubled = Operation.objects.filter(needs_attention_since__isnull=False).order_by("needs_attention_since")
    return list(troubled.defer("reason", "warnings")[:EXAMINED]) if caller.is_admin else []
