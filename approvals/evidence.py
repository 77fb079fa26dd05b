"""What is known about a send that may have happened, and what each way of settling it risks. Plain, masked text."""

from dataclasses import astuple, dataclass
from datetime import datetime

from django.utils import timezone

from approvals import previews
from approvals.config import config
from approvals.explanations import last_finding, what_happened, why_blocked, words_for
from approvals.policies.rules import policy_of
from content import masking
from ledger.delivery import claims
from ledger.delivery.lookups import can_look_up
from ledger.models import Attempt, Control, Event, Operation
from ledger.states import State


@dataclass(frozen=True)
class Choice:
    resolution: str  # as `actions.resolve` takes it
    label: str
    effect: str
    risk: str

    def worded_for(self, *operations: Operation) -> "Choice":
        return Choice(*(text.format_map(words_for(*operations)) for text in astuple(self)))


AT_REST = (State.PENDING, State.CHANGES_REQUESTED, State.FAILED)  # in which a restore may have forgotten a send
CHOICES = (
    Choice(
        "delivered",
        "It {was delivered}",
        "Marks it as {sent}. Nothing is {sent} now.",
        "If it did not {arrive}, it never will, and the agent believes that it did.",
    ),
    Choice(
        "not_delivered",
        "It {was not delivered}",
        "Marks it as failed. It can then be resent, edited or dismissed.",
        "If it did {arrive}, or is still on its way, a later resend is a duplicate.",
    ),
    Choice(
        "resend",
        "{Send} it again",
        "{Send}s the approved version again now, under the same request id.",
        "If the first one {did arrive}, it is {delivered} twice.",
    ),
    Choice(
        "abandon",
        "Close it without knowing",
        "Closes it for good. The agent is told not to {send} it again.",
        "If it did not {arrive}, it never will.",
    ),
)


@dataclass(frozen=True)
class Evidence:
    attempts: list[Attempt]  # those that may have taken effect, oldest first
    started_at: datetime | None  # of the last of them
    approved_at: datetime | None
    facts: list[tuple[str, str]]  # what happened, how far it got, the last reply, the request id, where to check
    can_look_up: bool
    next_look_up: datetime | None
    choices: list[Choice]
    backup_taken_at: datetime | None  # if it is a restore that casts the doubt


def is_needed(operation: Operation) -> bool:
    return operation.state == State.UNKNOWN or (operation.possibly_sent and operation.state in AT_REST)


def has_request_id(operation: Operation) -> bool:
    """Whether anything may have left under its present one. Nothing has, of a version made since the restore."""
    return operation.state == State.UNKNOWN or claims.attempts_may_be_missing(operation)


def is_worth_looking_up(operation: Operation) -> bool:
    return is_needed(operation) and has_request_id(operation) and can_look_up(operation)


def evidence_for(operation: Operation) -> Evidence:
    attempts = operation.doubtful_attempts()
    looks = is_worth_looking_up(operation)
    choices = [choice.worded_for(operation) for choice in CHOICES]
    return Evidence(
        attempts=attempts,
        started_at=attempts[-1].started_at if attempts else None,
        approved_at=approval_times([operation]).get(operation),
        facts=[(label, masking.mask(text)) for label, text in _facts(operation, attempts, looks).items() if text],
        can_look_up=looks,
        next_look_up=operation.look_up_at if looks else None,
        choices=[_resend(choice, operation) if choice.resolution == "resend" else choice for choice in choices],
        backup_taken_at=Control.objects.get().backup_taken_at if operation.restored_at else None,
    )


def approval_times(operations: list[Operation]) -> dict[Operation, datetime]:
    """When each was last approved."""
    events = Event.objects.filter(operation__in=operations, kind="operation.approved").order_by("seq")
    times = dict(events.values_list("operation_id", "at"))
    return {operation: times[operation.id] for operation in operations if operation.id in times}


def _facts(operation: Operation, attempts: list[Attempt], looks: bool) -> dict[str, str]:
    facts = {}
    if operation.state == State.UNKNOWN:
        facts = {"What happened": what_happened(operation), "How far it got": "No attempt is on record."}
    if attempts:
        last = attempts[-1]
        facts["What happened"] = what_happened(operation) or last.detail
        facts["How far it got"] = last.stage.capitalize() if last.ended_at else "Nobody saw the attempt end."
        facts["Last reply"] = last.reply or "None"
    if not has_request_id(operation):
        return {"Where to check": "Search the remote by its content. An earlier copy has another request id."}
    facts["Look-up"] = last_finding(operation) or _why_no_finding(operation, looks)
    if operation.state == State.UNKNOWN and why_blocked(operation) != what_happened(operation):
        facts["Held because"] = why_blocked(operation)
    facts["Request id"] = operation.request_id
    if adapter := previews.adapter_of(operation, operation.current):
        facts["Where to check"] = adapter.where_to_check(operation.request_id)
    if operation.restored_at:
        facts["Also check"] = "A resent or revised copy has another request id, so search by its content too."
    return facts


def _why_no_finding(operation: Operation, looks: bool) -> str:
    if not looks:
        return "Sendoff cannot look it up on this channel."
    if operation.look_up_at:
        return "No answer yet."
    return "It has not been looked up."


def _resend(usual: Choice, operation: Operation) -> Choice:
    effect, risk, channel = usual.effect, usual.risk, config().routes.get(operation.route)
    if operation.expires_at <= timezone.now():
        effect = "Not possible: its approval has expired."
    elif (terms := policy_of(operation.current)).quorum > 1:
        needed = " and ".join(map(str, terms.needs))
        effect = f"{words_for(operation)['Send']}s it again once {needed} have approved that."
    if channel and claims.key_protects(operation, channel, timezone.now()):
        risk = "Little: the remote still keeps its key, and should drop a duplicate."
    return Choice(usual.resolution, usual.label, effect, risk)
