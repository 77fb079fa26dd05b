"""Says what happened to an operation, in words that keep a model from sending it twice."""

from adapters.outcome import Verdict
from approvals.config import config
from approvals.explanations import late_arrivals, what_happened
from ledger.models import Operation
from ledger.states import State

_WAIT = "Do not submit it again; check it later by its id."


def name_of(actor: str) -> str:
    """An actor as people say it: "person:mira@example.test" is "mira@example.test"."""
    return actor.partition(":")[2] or f"the {actor}"


def is_agents_turn(operation: Operation) -> bool:
    channel = config().routes.get(operation.route)
    return operation.state == State.APPROVED and channel is not None and channel.adapter.performed_by_agent


def message_for(operation: Operation) -> str:
    late = late_arrivals(operation)
    return " ".join(part for part in [*_parts(operation, late), *late] if part)


def _parts(operation: Operation, late: list[str]) -> list[str]:
    comment = f"The reviewer's comment: {operation.comment}" if operation.comment else ""
    edited = (
        "A reviewer edited it: `payload` is their version, not yours. Do not send yours." if operation.edited else ""
    )
    decider, detail = (
        name_of(operation.decided_by),
        "" if what_happened(operation) in late else what_happened(operation),
    )
    match operation.state:
        case State.PENDING:
            return ["Pending, not sent: it waits for a person's approval.", detail, edited, _WAIT, comment]
        case State.CHANGES_REQUESTED:
            revise = f"Revise this operation (version {operation.version}) or cancel it; do not submit a new one."
            return [f"Not sent: {decider} asked for changes.", revise, comment]
        case State.APPROVED if is_agents_turn(operation):
            return ["Approved. Claim it, perform the approved payload, then report the outcome.", edited, comment]
        case State.APPROVED:
            after = f"It goes once operation {operation.after_id} is sent." if operation.after_id else ""
            retry = f"It will be tried again. {detail}" if operation.was_tried else after
            return ["Approved. Sendoff will deliver it.", retry, edited, _WAIT, comment]
        case State.SENDING:
            return ["Approved, and being sent now.", edited, _WAIT]
        case State.SENT if operation.failed_after_sending:
            told = "The channel's owner has been told. Do not submit it again unless the cause has been removed."
            return ["Not delivered: the provider took it, but later reported a failure.", detail, edited, told, comment]
        case State.SENT:
            through = f" through the fallback channel {operation.route}" if operation.route != operation.channel else ""
            return [f"Sent{through}.", detail, edited, "Do not send it again.", comment]
        case State.FAILED:
            return ["Not sent.", detail, _after_failure(operation)]
        case State.UNKNOWN:
            settle = "Do not send it again by any route: Sendoff looks it up, or an admin settles it."
            asked = "An admin has asked to resend it, which waits for approval." if operation.resend_asked else ""
            return ["It may or may not have been delivered. This is not a failure.", detail, asked, settle]
        case State.REJECTED if decider == "the policy":
            return ["Not sent.", operation.comment, "This is final: do not submit it again or try another route."]
        case State.REJECTED:
            final = "This is a decision, not an error, and it is final: do not submit it again or try another route."
            return [f"Rejected by {decider} and not sent.", final, comment]
        case State.CANCELLED:
            return [f"Cancelled by {decider} and not sent."]
        case State.EXPIRED:
            again = "" if late else "Submit it again with a new key only if it is still wanted."
            return ["Expired and not sent.", detail if operation.verdict else "", again]
    later_news = detail if operation.needs_attention_since else ""
    return ["Closed by an admin without knowing whether it was delivered.", later_news, "Do not send it again."]


def _after_failure(operation: Operation) -> str:
    if operation.verdict == Verdict.INVALID:
        return f"Fix the payload and revise this operation (version {operation.version}); the fix needs a new approval."
    if operation.verdict == Verdict.BLOCKED:
        return "The remote refuses it by policy: do not retry it or try another route."
    return "The channel's owner has been told, and an admin can resend it. Do not submit it again."
