"""A card that waits for nothing: it says how things stand, and keeps only a link."""

from dataclasses import replace

from approvals import previews, questions, timing
from approvals.explanations import (
    POSSIBLY_SENT,
    approvers_of,
    bounced_in_part,
    decider_of,
    failure_of,
    last_reply,
    name_of,
    signatures,
    what_happened,
    words_for,
)
from approvals.models import Decision
from approvals.slack import blocks, tracking
from approvals.slack.blocks import Drawing
from approvals.slack.interactions import Target, Verb
from approvals.slack.models import Card
from approvals.slack.rendering import parts
from approvals.waits import why_waiting
from ledger.models import Operation
from ledger.states import State

NOT_SHOWN = "An operation whose content is not shown"


def status(operation: Operation) -> str:
    """In plain text."""
    sentences = [_state(operation)]
    if operation.restored_at and operation.state != State.SENT and not operation.is_question:
        sentences.append(f"⛔ {POSSIBLY_SENT}")
    return blocks.one_line(" ".join(sentences), 2000)


def _state(operation: Operation) -> str:
    decider = decider_of(operation)
    words = words_for(operation)
    approvers = signatures(operation, approvers_of(operation))
    approved_by = approvers and f"Approved by {approvers}."
    match operation.state:
        case State.PENDING:
            return "⏳ It waits for review again."
        case State.CHANGES_REQUESTED:
            return f"✏️ {decider} asked for changes."
        case State.APPROVED | State.SENDING:  # they read alike, which saves an update
            return f"👍 {approved_by} {_on_its_way(operation)}"
        case State.SENT:
            return f"{_sent(operation)} {approved_by}"
        case State.ANSWERED:
            answer = "; ".join(questions.answer_lines(operation.current, operation.answer))
            return f"✅ Answered by {signatures(operation, operation.approvals)}" + (f": {answer}" if answer else ".")
        case State.FAILED:
            return f"❌ {failure_of(operation)} {what_happened(operation)} {_last_reply(operation)} {approved_by}"
        case State.UNKNOWN:
            return f"❓ It may or may not have been {words['delivered']}, and waits for an admin. {approved_by}"
        case State.REJECTED:
            return f"🚫 Rejected by {decider}."
        case State.CANCELLED:
            return f"🚫 Cancelled by {decider}."
        case State.EXPIRED if operation.restored_at:
            return "⌛ Expired."
        case State.EXPIRED:
            return f"⌛ Expired, and not {words['sent']}."
    if operation.needs_attention_since:  # something has been learnt since
        return f"⚠️ Abandoned by {decider}. {what_happened(operation)} {approved_by}"
    return f"❔ Abandoned by {decider}, who did not know whether it was {words['delivered']}. {approved_by}"


def _on_its_way(operation: Operation) -> str:
    sentence = "It waits to be {delivered}."
    if operation.in_doubt:
        sentence = "It is to be {sent} again. The first copy may have {arrived}."
    sentence = sentence.format_map(words_for(operation))
    wait = why_waiting(operation)
    if wait and wait.code != "no_worker":  # only a worker posts cards, and the reply to a click says so by itself
        return f"{sentence} {wait.text}"
    return sentence


def _sent(operation: Operation) -> str:
    words = words_for(operation)
    if bounced_in_part(operation):
        return f"⚠️ {failure_of(operation)} {what_happened(operation)}"
    if operation.failed_after_sending:
        return f"❌ {failure_of(operation)} {what_happened(operation)}"
    if what_happened(operation):
        return f"⚠️ {words['Sent']}, but then: {what_happened(operation)}"
    if operation.decided_by:
        for event in operation.events.filter(kind="operation.sent"):
            if event.facts.get("shown_by") == "admin":
                return f"✅ {words['Sent']}: {name_of(event.actor)} found that it {words['was delivered']}."
    return f"✅ {words['Sent']}."


def _last_reply(operation: Operation) -> str:
    reply = last_reply(operation)
    return reply and f"The remote said: “{blocks.one_line(reply, 400)}”"


def draw(card: Card, operation: Operation) -> Drawing:
    if card.version != operation.version:
        return _replaced(card, operation)
    if operation.purged_at:
        return _drawing(operation, NOT_SHOWN, [], [status(operation)])
    said = [status(operation)]
    if operation.comment:
        said.append(f"Comment: {blocks.one_line(operation.comment, 900)}")
    drawing = _drawing(operation, parts.name(operation), parts.outline(operation), said)
    return replace(drawing, blocks=[*drawing.blocks, *_when_it_goes(operation)])


def _when_it_goes(operation: Operation) -> list[blocks.Block]:
    if until := operation.held_until:
        undo = blocks.button("Undo", Verb.REVOKE, Target.of(operation))
        return [blocks.context(blocks.mrkdwn(f"It goes {blocks.when(until)}.")), blocks.actions([undo])]
    if forecast := timing.behind_rate(operation):
        return [blocks.context(blocks.mrkdwn(f"Its turn is about {blocks.when(forecast.turn)}."))]
    return []


def _replaced(card: Card, operation: Operation) -> Drawing:
    """The card's own version, with what people said of that one."""
    past = f"Version {card.version} was replaced by version {operation.version}."
    said = [past, *_history(operation, card.version)]
    # A later version may belong in a channel with other members, and its status may quote the remote.
    tracking.with_terms([operation])
    if tracking.channel_for(card.topic, operation.current) == card.channel:
        said.append(f"Version {operation.version}: {status(operation)}")
    else:
        said.append("It is reviewed elsewhere.")
    version = operation.versions.get(number=card.version)
    preview = previews.masked(operation, version)
    if preview is None:
        return _drawing(operation, NOT_SHOWN, [], said)
    name = f"Version {card.version} of an operation on {operation.channel}"
    if previews.title_fits(operation, card.version):
        name = blocks.one_line(operation.title, 150)
    recipients = ", ".join(to.address for to in preview.recipients)
    facts = [*preview.facts, ("Recipients", recipients)]
    outline = parts.short_lines(f"{label}: {text}" for label, text in facts[-6:] if text)
    return _drawing(operation, name, outline, said)


def _history(operation: Operation, version: int) -> list[str]:
    said = []
    approvers = approvers_of(operation, version)
    if approvers:
        said.append(f"Version {version} had the approval of {', '.join(approvers)}.")
    requests = Decision.objects.filter(operation=operation, version=version, kind=Decision.Kind.REQUEST_CHANGES)
    for email, comment in requests.values_list("person__email", "comment"):
        said.append(blocks.one_line(f"{email} asked for changes. {comment}", 500))
    return said


def _drawing(operation: Operation, name: str, outline: list[blocks.Block], said: list[str]) -> Drawing:
    state = blocks.section(blocks.plain("\n".join(said)), parts.open_link(operation))
    return Drawing(f"{name}: {said[0]}", [blocks.header(name), *outline, state], live=False)
