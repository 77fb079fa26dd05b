"""A card that waits for nothing: it says how things stand, and keeps only a link."""

from approvals.messages import name_of
from approvals.slack import blocks, matters
from approvals.slack.blocks import Drawing
from approvals.slack.models import Card
from approvals.slack.surfaces import parts
from ledger.models import Operation
from ledger.states import State


def status(operation: Operation) -> str:
    """In plain text. `approved` and `sending` read alike, which saves an update."""
    approved = f"Approved by {', '.join(operation.approvals)}." if operation.approvals else ""
    decider = name_of(operation.decided_by)
    again = "Being sent again." if operation.in_doubt or operation.attempts_before else "It waits to be delivered."
    confirmed = f"Sent: {decider} found that it was delivered." if _shown_by_an_admin(operation) else "Sent."
    sentences: dict[str, str] = {
        State.PENDING: "⏳ It waits for review again.",
        State.CHANGES_REQUESTED: f"✏️ {decider} asked for changes.",
        State.APPROVED: f"👍 {approved} {again}",
        State.SENDING: f"👍 {approved} {again}",
        State.SENT: f"⚠️ Sent, but then: {operation.detail}" if operation.detail else f"✅ {confirmed} {approved}",
        State.FAILED: f"❌ Not sent. {operation.detail} {approved}",
        State.UNKNOWN: f"❓ It may or may not have been delivered, and waits for an admin. {approved}",
        State.REJECTED: f"🚫 Rejected by {decider}.",
        State.CANCELLED: f"🚫 Cancelled by {decider}.",
        State.EXPIRED: "⌛ Expired, and not sent.",
        State.ABANDONED: f"❔ Abandoned by {decider}. Whether it was delivered is not known.",
    }
    return blocks.one_line(sentences[operation.state], 1500)


def _shown_by_an_admin(operation: Operation) -> bool:
    sent = operation.events.filter(kind="operation.sent")
    return bool(operation.decided_by) and any(event.facts.get("shown_by") == "admin" for event in sent)


def draw(card: Card, operation: Operation) -> Drawing:
    replaced, purged = card.version != operation.version, operation.purged_at is not None
    # A later version may belong in a channel with other members.
    matters.with_terms([operation])
    moved = replaced and matters.channel_for(card.topic, operation) != card.channel
    private = purged or moved
    outcome = "It is reviewed elsewhere." if moved else status(operation)  # which may quote the remote's reply
    name = "An operation whose content is not shown" if private else parts.name(operation)
    said = [f"Version {card.version} was replaced by version {operation.version}."] * replaced + [outcome]
    if operation.comment and not private:
        said.append(f"Comment: {blocks.one_line(operation.comment, 1000)}")
    drawn = [
        blocks.header(name),
        *(() if private else parts.outline(operation)),
        blocks.section(blocks.plain("\n".join(said)), parts.open_link(operation)),
    ]
    return Drawing(f"{name}: {outcome}", drawn, live=False)
