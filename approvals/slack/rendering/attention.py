"""A send that is unknown, or that has been handed over, with the ways to settle it."""

from django.utils import timezone

from approvals import actions, explanations
from approvals.config import config
from approvals.evidence import evidence_for
from approvals.explanations import bounced_in_part, last_finding, words_for
from approvals.policies.rules import policy_of
from approvals.slack import blocks
from approvals.slack.blocks import CARD, SMALL_CARD, Block, Drawing, Room
from approvals.slack.interactions import Target, Verb
from approvals.slack.rendering import closed, parts
from approvals.slack.rendering.parts import Part
from ledger.models import Operation
from ledger.states import State

SETTLES_ITSELF_WITHIN = 10
_LABELS = {"delivered": "{Delivered}", "not_delivered": "{Not delivered}", "resend": "Resend", "abandon": "Abandon"}


def heading(operation: Operation) -> str:
    kind = "Needs attention"
    if operation.state == State.UNKNOWN:
        kind = "{Delivery} unknown"
    elif bounced_in_part(operation):
        kind = "Partly bounced"
    elif operation.state == State.FAILED or operation.failed_after_sending:
        kind = "{Delivery} failed"
    return f"{kind.format_map(words_for(operation))}: {parts.name(operation)}"


def card(operation: Operation, brief: bool) -> Drawing:
    drawn = draw(operation, SMALL_CARD if brief else CARD)
    return Drawing(parts.marked(heading(operation), operation), drawn, postponed=_may_settle_itself(operation))


def _may_settle_itself(operation: Operation) -> bool:
    """Its first look-up, or a repeat under its key, is about to be made."""
    channel = config().routes.get(operation.route)
    if not (channel and operation.state == State.UNKNOWN and operation.look_up_at) or last_finding(operation):
        return False
    age = (timezone.now() - operation.updated_at).total_seconds()
    return age < SETTLES_ITSELF_WITHIN and bool(channel.adapter.lookup() or channel.adapter.dedupe())


def warning_of(operation: Operation) -> str:
    """Why an admin should think twice before sending it again, if there is a reason."""
    return blocks.one_line(explanations.reasons_to_hold([operation]).get(operation.id, ""), 600)


def draw(operation: Operation, room: Room) -> list[Block]:
    target = Target.of(operation, seen=actions.review_mark(operation))
    warning = warning_of(operation)
    channel = config().channels.get(operation.channel)
    facts = f"{operation.agent.name} · channel {operation.route} · attempt {operation.attempts}"
    if channel and channel.owner:
        facts += f" · for {channel.owner}"
    since = blocks.mrkdwn(f"Since {blocks.when(operation.needs_attention_since or operation.updated_at)}")
    if operation.state == State.UNKNOWN:
        known, buttons = _doubt(operation, target, warning)
    else:
        known = [Part("What happened", closed.status(operation))]
        buttons = _remedies(operation, target, warning)
    top = [blocks.header(heading(operation)), blocks.context(blocks.plain(parts.marked(facts, operation)), since)]
    if warning:
        top += blocks.paragraphs(f"⛔ {warning}")
    return [
        *top,
        *parts.outline(operation),
        *parts.as_much_as_fits(known, room),
        blocks.note("Only an admin can settle it."),
        blocks.actions([*buttons, parts.open_link(operation)]),
    ]


def _doubt(operation: Operation, target: Target, warning: str) -> tuple[list[Part], list[Block]]:
    """What is known, and the buttons that settle it."""
    evidence = evidence_for(operation)
    words = words_for(operation)
    effects = []
    buttons = []
    for choice in evidence.choices:
        label = _LABELS[choice.resolution].format_map(words)
        effects.append((label, f"{choice.effect} {choice.risk}"))
        if choice.resolution != Verb.RESEND:
            buttons.append(blocks.button(label, choice.resolution, target))
        elif not operation.resend_asked:
            buttons.append(_resend(operation, target, f"{warning} {choice.effect} {choice.risk}"))
    facts = parts.lines((label, blocks.shorten(text, 600)) for label, text in evidence.facts)
    doubt = Part(f"It may or may not have been {words['delivered']}", facts)
    return [doubt, Part("What the buttons do", parts.lines(effects))], buttons


def _resend(operation: Operation, target: Target, warning: str) -> Block:
    label = "Resend"
    if operation.in_doubt and policy_of(operation.current).quorum > 1:
        label = "Resend, once approved again"
    confirm = blocks.confirmation(f"{words_for(operation)['Send']} it again?", warning.strip(), label)
    return blocks.button(label, Verb.RESEND, target, style="danger", confirm=confirm)


def already_delivered(operation: Operation, target: Target) -> Block:
    """For one that may have left before a restore."""
    texts = ["Did it {arrive}?", "Marks it as {sent}, and {send}s nothing. For admins.", "It {did arrive}"]
    words = words_for(operation)
    confirm = blocks.confirmation(*(text.format_map(words) for text in texts))
    return blocks.button(f"Already {words['delivered']}", Verb.DELIVERED, target, confirm=confirm)


def _remedies(operation: Operation, target: Target, warning: str) -> list[Block]:
    if operation.state != State.FAILED:
        return [blocks.button("Dismiss", Verb.DISMISS, target)]
    resend = _resend(operation, target, f"{warning} {words_for(operation)['Send']}s the approved version again now.")
    buttons = [resend, blocks.button("Dismiss and cancel", Verb.DISMISS, target)]
    if operation.possibly_sent:
        buttons.append(already_delivered(operation, target))
    return buttons
