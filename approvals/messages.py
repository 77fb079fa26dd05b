"""Says what happened to an operation, in words that keep a model from sending it twice."""

from adapters.outcome import Verdict
from approvals.config import config
from approvals.explanations import late_arrivals, what_happened, why_blocked, words_for
from ledger.models import Operation
from ledger.states import State

_WAIT = "Do not submit it again; check it later by its id."
_APPROVED = "Approved. Sendoff will deliver it."


def name_of(actor: str) -> str:
    """An actor as people say it: "person:mira@example.test" is "mira@example.test"."""
    return actor.partition(":")[2] or f"the {actor}"


def is_agents_turn(operation: Operation) -> bool:
    channel = config().routes.get(operation.route)
    return operation.state == State.APPROVED and channel is not None and channel.adapter.performed_by_agent


def message_for(operation: Operation) -> str:
    sentences = [*_sentences(operation), *late_arrivals(operation)]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _sentences(operation: Operation) -> list[str]:
    words = words_for(operation)
    send, sent, delivered = words["send"], words["sent"], words["delivered"]
    decider = name_of(operation.decided_by)
    detail = what_happened(operation)
    comment = operation.comment and f"The reviewer's comment: {operation.comment}"
    edited = ""
    if operation.edited:
        edited = f"A reviewer edited it: `payload` is their version, not yours. Do not {send} yours."
    match operation.state:
        case State.PENDING:
            return [f"Pending, not {sent}: it waits for a person's approval.", detail, edited, _WAIT, comment]
        case State.CHANGES_REQUESTED:
            revise = f"Revise this operation (version {operation.version}) or cancel it; do not submit a new one."
            return [f"Not {sent}: {decider} asked for changes.", revise, comment]
        case State.APPROVED if is_agents_turn(operation):
            return ["Approved. Claim it, perform the approved payload, then report the outcome.", edited, comment]
        case State.APPROVED if operation.was_tried:
            return [_APPROVED, "It will be tried again.", detail, edited, _WAIT, comment]
        case State.APPROVED if operation.after_id:
            return [_APPROVED, f"It goes once operation {operation.after_id} is sent.", edited, _WAIT, comment]
        case State.APPROVED:
            return [_APPROVED, edited, _WAIT, comment]
        case State.SENDING:
            return [f"Approved, and being {sent} now.", edited, _WAIT]
        case State.SENT if operation.failed_after_sending:
            told = "The channel's owner has been told. Do not submit it again unless the cause has been removed."
            return ["Not delivered: the provider took it, but later reported a failure.", detail, edited, told, comment]
        case State.SENT:
            done = words["Sent"]
            if operation.route != operation.channel:
                done += f" through the fallback channel {operation.route}"
            return [f"{done}.", detail, edited, f"Do not {send} it again.", comment]
        case State.FAILED:
            return [f"Not {sent}.", detail, _after_failure(operation)]
        case State.UNKNOWN:
            doubt = f"It may or may not have been {delivered}. This is not a failure."
            settle = f"Do not {send} it again by any route: Sendoff looks it up, or an admin settles it."
            if operation.resend_asked:
                return [doubt, detail, "An admin has asked to resend it, which waits for approval.", settle]
            return [doubt, detail, why_blocked(operation), settle]
        case State.REJECTED if decider == "the policy":
            return [f"Not {sent}.", operation.comment, "This is final: do not submit it again or try another route."]
        case State.REJECTED:
            final = "This is a decision, not an error, and it is final: do not submit it again or try another route."
            return [f"Rejected by {decider} and not {sent}.", final, comment]
        case State.CANCELLED:
            return [f"Cancelled by {decider} and not {sent}."]
        case State.EXPIRED:
            sentences = [f"Expired and not {sent}.", operation.verdict and detail]
            if not operation.delivered_versions:
                sentences.append("Submit it again with a new key only if it is still wanted.")
            return sentences
    later_news = detail if operation.needs_attention_since else ""
    return [f"Closed by an admin without knowing whether it was {delivered}.", later_news, f"Do not {send} it again."]


def _after_failure(operation: Operation) -> str:
    if operation.verdict == Verdict.INVALID:
        return f"Fix the payload and revise this operation (version {operation.version}); the fix needs a new approval."
    if operation.verdict == Verdict.BLOCKED:
        return "The remote refuses it by policy: do not retry it or try another route."
    return "The channel's owner has been told, and an admin can resend it. Do not submit it again."
