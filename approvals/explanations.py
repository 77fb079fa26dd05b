"""What people and agents are told about an operation: its reasons in words, its warnings, and who approved it."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q

from adapters.agent.calls import CONFIRM
from adapters.outcome import Verdict
from approvals import questions, timing
from approvals.config import config
from approvals.models import Decision
from ledger.models import Event, Operation, Step
from ledger.reasons import Code, Reason, describe, reason
from ledger.states import State

# By `Adapter.effect`. A command that failed did not "maybe arrive".
_FOR_ACTIONS = dict.fromkeys(["send", "sent", "delivered", "arrive", "arrived"], "run") | {
    "Send": "Run",
    "Sent": "It ran",
    "sent it": "ran it",
    "Sending": "Running",
    "Delivered": "It ran",
    "Not delivered": "Did not run",
    "Delivery": "Action",
    "was delivered": "ran",
    "was not delivered": "did not run",
}
_WORDS = {
    "message": {term: term for term in _FOR_ACTIONS} | {"did arrive": "arrived", "Done": "Sent"},
    "action": _FOR_ACTIONS | {"did arrive": "ran", "Done": "Done"},
}
_WORDS["question"] = _WORDS["message"] | {"sent": "answered"}
_WORDS["confirmation"] = _WORDS["message"] | {  # nothing runs: the agent only fetches a yes
    **dict.fromkeys(["Sent", "Done", "Sending"], "Confirmed"),
    "sent": "confirmed",
    "send": "confirm",
    "sent it": "fetched the answer",
    "delivered": "fetched",
}
_MAY_HAVE_BEEN_RESENT = (
    "That was before the backup that Sendoff was restored from. It may have been resent since, "
    "under another request id: check at the remote before resending it."
)
POSSIBLY_SENT = (
    "Possibly already sent: Sendoff was restored from a backup, and has no record of what it did after that."
)

RAN_WITH_ERROR = "It ran, with an error."

MAX_OF_A_RUN = 50
RESENT = "operation.resent"
_RELEASES = ("operation.approved", "operation.resent")
_WAIT = "Do not submit it again; check it later by its id."
_APPROVED = "Approved. Sendoff will deliver it."


def words_for(*operations: Operation) -> dict[str, str]:
    """For `str.format`. Those of a message, unless all of these are of one other kind."""
    kinds = {_kind_of(operation) for operation in operations}
    return _WORDS[kinds.pop() if len(kinds) == 1 else "message"]


def _kind_of(operation: Operation) -> str:
    channel = config().routes.get(operation.route)
    if channel is None:
        return "message"
    if channel.adapter.performed_by_agent and operation.summary.startswith(CONFIRM):
        return "confirmation"
    return channel.adapter.effect


def explain(operation: Operation, why: Reason | None) -> str:
    if not why:
        return ""
    return describe(why, **words_for(operation))


def what_happened(operation: Operation) -> str:
    """Why it failed, is unknown or is under review again. Empty if there is nothing to say."""
    sentences = [operation.detail, explain(operation, operation.cause)]
    if operation.state == State.FAILED and operation.restored_at and operation.updated_at <= operation.restored_at:
        sentences.append(_MAY_HAVE_BEEN_RESENT)
    return " ".join(filter(None, sentences))


def bounced_in_part(operation: Operation) -> bool:
    """Whether a mail bounced for some recipients, and not for the others."""
    return bool(operation.receipt and operation.receipt.get("not_bounced"))


def failure_of(operation: Operation) -> str:
    """A sentence or two if it failed, at once or after the provider had taken it."""
    receipt = operation.receipt or {}
    if operation.ran_with_error:
        return RAN_WITH_ERROR
    if bounced_in_part(operation):
        bounced, others = len(receipt["bounced"]), receipt["not_bounced"]
        rest = "The other" if others == 1 else "The others"
        share = f"{bounced} of {bounced + others} recipients"
        return f"Sent, but it bounced for {share}. {rest} got it, as far as is known."
    if receipt.get("bounced"):
        return "Not delivered: it was sent, and bounced."
    if operation.failed_after_sending:
        return "Not {delivered}: the provider took it, and later reported a failure.".format_map(words_for(operation))
    if operation.state != State.FAILED:
        return ""
    if operation.possibly_sent:
        return "It failed."
    return "Not {sent}.".format_map(words_for(operation))


def last_reply(operation: Operation) -> str:
    """The remote's own words to this version's last attempt, unless `what_happened` quotes them already."""
    attempt = operation.attempt_set.filter(version=operation.version).order_by("number").last()
    if attempt is None or attempt.reply in what_happened(operation):
        return ""
    return attempt.reply


def why_blocked(operation: Operation) -> str:
    return explain(operation, operation.retry_blocked)


def last_finding(operation: Operation) -> str:
    return explain(operation, operation.finding)


def late_arrivals(operation: Operation) -> list[str]:
    """The warnings that an earlier version arrived after it had been replaced."""
    versions = operation.delivered_versions or ()
    return [explain(operation, reason(Code.ARRIVED_LATE, version=version)) for version in versions]


def warnings_for(operations: Sequence[Operation]) -> dict[UUID, list[str]]:
    """The agent's own, those of its run's steps, and the mark that a restore leaves."""
    of_runs = _warnings_of_runs([operation for operation in operations if operation.run])
    found = {}
    for operation in operations:
        warnings = [*operation.warnings, *late_arrivals(operation), *of_runs[operation.agent_id, operation.run]]
        if operation.possibly_sent:
            warnings.insert(0, POSSIBLY_SENT)
        found[operation.id] = list(dict.fromkeys(warnings))
    return found


def _warnings_of_runs(operations: Sequence[Operation]) -> dict[tuple[int, str | None], list[str]]:
    found: dict[tuple[int, str | None], list[str]] = defaultdict(list)
    if not operations:
        return found
    agents = {operation.agent_id for operation in operations}
    steps = Step.objects.filter(run__agent__in=agents, run__name__in={operation.run for operation in operations})
    for agent, run, warning in (
        steps.exclude(warning="").order_by("id").values_list("run__agent", "run__name", "warning")
    ):
        found[agent, run].append(warning)
    for warnings in found.values():
        if len(warnings) > MAX_OF_A_RUN + 1:
            warnings[MAX_OF_A_RUN:] = [f"{len(warnings) - MAX_OF_A_RUN:,} more steps of this run have warnings."]
    return found


def reasons_to_hold(operations: Sequence[Operation]) -> dict[UUID, str]:
    """An unmasked sentence for each one that was revoked, cancelled or otherwise stopped, or is possibly sent."""
    stopped = _stopped([operation for operation in operations if operation.retry_blocked and not operation.final])
    reasons = {}
    for operation in operations:
        if operation.id in stopped:
            reasons[operation.id] = why_blocked(operation)
        elif operation.possibly_sent:
            reasons[operation.id] = POSSIBLY_SENT
    return reasons


def _stopped(barred: Sequence[Operation]) -> set[UUID]:
    """Running out of attempts also bars an operation, but nobody has then said that it should not go."""
    by_sendoff = Q(actor="system") | Q(actor__startswith="worker:")
    stops = Q(kind__in=["operation.barred", "resend.declined"]) | (Q(kind="operation.unknown") & ~by_sendoff)
    events = Event.objects.filter(stops | Q(kind=RESENT), operation__in=barred).order_by("seq")
    latest_kind = dict(events.values_list("operation_id", "kind"))
    return {id for id, kind in latest_kind.items() if kind != RESENT}


def signatures(operation: Operation, deciders: Sequence[str]) -> str:
    """These addresses as a list, each with whom that person stood in for on the current version."""
    covered = operation.decided_for or {}
    return ", ".join(f"{who} for {covered[who]}" if who in covered else who for who in deciders)


def decider_of(operation: Operation) -> str:
    """Who turned it down or closed it."""
    return signatures(operation, [name_of(operation.decided_by)])


def approvers_of(operation: Operation, version: int | None = None) -> list[str]:
    """Their addresses, from the decisions: `approvals` holds only the present round. By default, of this version."""
    if version is None or version == operation.version:
        return approvers_of_each([operation])[operation.id]
    released, last_round = _read_votes({operation.id: version})
    return released[operation.id] or last_round[operation.id]


def approvers_of_each(operations: Sequence[Operation]) -> dict[UUID, list[str]]:
    # Each version starts one round. Until there is a further one, or an attempt, the row itself is complete.
    unsure = {op.id: op.version for op in operations if op.attempts or op.review_round > op.version}
    released, _ = _read_votes(unsure)
    return {op.id: released[op.id] or (op.approvals if op.answer is None else []) for op in operations}


def _read_votes(versions: dict[UUID, int]) -> tuple[dict[UUID, list[str]], dict[UUID, list[str]]]:
    """The voters of the rounds that released it for sending, and the voters of its last round."""
    released: dict[UUID, list[str]] = defaultdict(list)
    last_round: dict[UUID, list[str]] = defaultdict(list)
    if not versions:
        return released, last_round
    releases = set(Event.objects.filter(operation__in=versions, kind__in=_RELEASES).values_list("operation_id", "at"))
    votes = Decision.objects.filter(operation__in=versions, kind__in=(Decision.Kind.APPROVE, Decision.Kind.WITHDRAW))
    rounds: dict[tuple[UUID, int], list[str]] = defaultdict(list)
    columns = ("operation_id", "version", "review_round", "kind", "person__email", "created_at")
    for id, version, review_round, kind, email, at in votes.order_by("id").values_list(*columns):
        if version != versions[id]:
            continue
        voters = last_round[id] = rounds[id, review_round]
        if kind == Decision.Kind.APPROVE:
            voters.append(email)
            if (id, at) in releases:  # the deciding vote and its event share one transaction's time
                released[id] = list(dict.fromkeys(released[id] + voters))
        elif email in voters:
            voters.remove(email)
    return released, last_round


def name_of(actor: str) -> str:
    """An actor as people say it: "person:mira@example.test" is "mira@example.test"."""
    return actor.partition(":")[2] or f"the {actor}"


def is_agents_turn(operation: Operation) -> bool:
    return _is_agents_to_perform(operation) and not operation.held_until


def _is_agents_to_perform(operation: Operation) -> bool:
    channel = config().routes.get(operation.route)
    return operation.state == State.APPROVED and channel is not None and channel.adapter.performed_by_agent


def message_for(operation: Operation) -> str:
    said = None
    if operation.is_question:
        said = questions.sentences_for(operation, decider_of(operation), signatures(operation, operation.approvals))
    sentences = [*(said or _sentences(operation)), *late_arrivals(operation)]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _sentences(operation: Operation) -> list[str]:
    words = words_for(operation)
    send, sent, delivered = words["send"], words["sent"], words["delivered"]
    decider = decider_of(operation)
    detail = what_happened(operation)
    comment = operation.comment and f"The reviewer's comment: {operation.comment}"
    when = timing.sentence_for(operation)
    edited = ""
    if operation.edited:
        edited = f"A reviewer edited it: `payload` is their version, not yours. Do not {send} yours."
    match operation.state:
        case State.PENDING:
            return [f"Pending, not {sent}: it waits for a person's approval.", detail, when, edited, _WAIT, comment]
        case State.CHANGES_REQUESTED:
            revise = f"Revise this operation (version {operation.version}) or cancel it; do not submit a new one."
            return [f"Not {sent}: {decider} asked for changes.", revise, comment]
        case State.APPROVED if is_agents_turn(operation):
            return ["Approved. Claim it, perform the approved payload, then report the outcome.", when, edited, comment]
        case State.APPROVED if _is_agents_to_perform(operation):
            return ["Approved, but not yours to perform yet.", when, "Claim it then.", edited, comment]
        case State.APPROVED if operation.was_tried:
            return [_APPROVED, "It will be tried again.", detail, when, edited, _WAIT, comment]
        case State.APPROVED if operation.after_id:
            return [_APPROVED, f"It goes once operation {operation.after_id} is sent.", when, edited, _WAIT, comment]
        case State.APPROVED:
            return [_APPROVED, when, edited, _WAIT, comment]
        case State.SENDING:
            return [f"Approved, and being {sent} now.", edited, _WAIT]
        case State.SENT if operation.ran_with_error:
            caution = "Part of it may have been done, so check before you run it again. That needs a new approval."
            return [failure_of(operation), caution, detail, edited, comment]
        case State.SENT if bounced_in_part(operation):
            told = "The channel's owner has been told. Do not send it again to those who got it."
            return [failure_of(operation), detail, edited, told, comment]
        case State.SENT if operation.failed_after_sending:
            told = "The channel's owner has been told. Do not submit it again unless the cause has been removed."
            return [failure_of(operation), detail, edited, told, comment]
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
