"""A send that is unknown, or that has been handed over, with the ways to settle it."""

from django.utils import timezone

from approvals.config import config
from approvals.evidence import Evidence, evidence_for
from approvals.slack import blocks
from approvals.slack.blocks import CARD, SMALL_CARD, Block, Drawing, Room
from approvals.slack.interactions import Target, Verb
from approvals.slack.surfaces import closed, parts
from approvals.slack.surfaces.parts import Part
from ledger.models import Operation
from ledger.states import State

SETTLES_ITSELF_WITHIN = 10
_LABELS = {
    Verb.DELIVERED: "Delivered",
    Verb.NOT_DELIVERED: "Not delivered",
    Verb.RESEND: "Resend",
    Verb.ABANDON: "Abandon",
}


def heading(operation: Operation) -> str:
    kinds: dict[str, str] = {State.UNKNOWN: "Delivery unknown", State.FAILED: "Delivery failed"}
    return f"{kinds.get(operation.state, 'Needs attention')}: {parts.name(operation)}"


def card(operation: Operation, brief: bool) -> Drawing:
    drawn = _draw(operation, Target.of(operation), SMALL_CARD if brief else CARD)
    return Drawing(heading(operation), drawn, not_for=1 if _may_settle_itself(operation) else 0)


def _may_settle_itself(operation: Operation) -> bool:
    """Its first look-up, or a repeat under its key, is about to be made."""
    channel = config().routes.get(operation.route)
    if not (channel and operation.state == State.UNKNOWN and operation.due_at) or operation.finding:
        return False
    age = (timezone.now() - operation.updated_at).total_seconds()
    return age < SETTLES_ITSELF_WITHIN and bool(channel.adapter.lookup() or channel.adapter.dedupe())


def modal(operation: Operation) -> Block:
    return blocks.modal("Settle", _draw(operation, Target.of(operation), CARD))


def _draw(operation: Operation, target: Target, room: Room) -> list[Block]:
    channel = config().channels.get(operation.channel)
    owner = f" · for {channel.owner}" if channel and channel.owner else ""
    facts = f"{operation.agent.name} · channel {operation.route} · attempt {operation.attempts}{owner}"
    since = blocks.mrkdwn(f"Since {blocks.when(operation.trouble_since or operation.updated_at)}")
    if operation.state == State.UNKNOWN:
        evidence = evidence_for(operation)
        known, buttons = _evidence(evidence), _resolutions(operation, target, evidence)
    else:
        known, buttons = [Part("What happened", closed.status(operation))], _remedies(operation, target)
    return [
        blocks.header(heading(operation)),
        blocks.context(blocks.plain(facts), since),
        *parts.outline(operation),
        *(parts.whole(known, room) or parts.fitted(known, room)),
        blocks.context(blocks.plain("Only an admin can settle it.")),
        blocks.actions([*buttons, parts.open_link(operation)]),
    ]


def _evidence(evidence: Evidence) -> list[Part]:
    facts = [(label, blocks.shorten(text, 600)) for label, text in evidence.facts]
    effects = [(_LABELS[Verb(choice.resolution)], f"{choice.effect} {choice.risk}") for choice in evidence.choices]
    return [
        Part("It may or may not have been delivered", parts.lines(facts)),
        Part("What the buttons do", parts.lines(effects)),
    ]


def _resend(target: Target, warning: str) -> Block:
    confirm = blocks.confirmation("Send it again?", warning, "Resend")
    return blocks.button("Resend", Verb.RESEND, target, style="danger", confirm=confirm)


def _resolutions(operation: Operation, target: Target, evidence: Evidence) -> list[Block]:
    return [
        _resend(target, f"{choice.effect} {choice.risk}")
        if choice.resolution == Verb.RESEND
        else blocks.button(_LABELS[Verb(choice.resolution)], choice.resolution, target)
        for choice in evidence.choices
        if not (choice.resolution == Verb.RESEND and operation.resend_asked)
    ]


def _remedies(operation: Operation, target: Target) -> list[Block]:
    if operation.state != State.FAILED:
        return [blocks.button("Dismiss", Verb.DISMISS, target)]
    resend = _resend(target, "Sends the approved version again now.")
    return [resend, blocks.button("Dismiss and cancel", Verb.DISMISS, target)]
