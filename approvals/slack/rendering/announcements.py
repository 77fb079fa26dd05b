"""Cards about no single operation: summaries, outages, reminders and the Home tab."""

import re
from uuid import UUID

from django.db.models import Count

from adapters.fields import count
from adapters.slack.api import escape
from approvals import listing, waits
from approvals.config import absolute
from approvals.groups import entries
from approvals.groups.entries import Entry
from approvals.permissions import Caller
from approvals.slack import blocks, linking, members, tracking, workspace
from approvals.slack.blocks import Block, Drawing
from approvals.slack.interactions import Target, Verb
from approvals.slack.members import Member
from approvals.slack.models import GROUP, Card, Topic
from approvals.slack.rendering import attention, parts
from ledger.models import Operation, Upstream
from ledger.states import State

LISTED = 20  # on the Home tab
_ADDRESS = re.compile(r"[^\s<@]+@[^\s>]+")


def inbox_link() -> Block:
    return blocks.link("Open the inbox", absolute("/"))


def next_button() -> Block:
    return blocks.button("Review next", Verb.NEXT, style="primary")


def draw(card: Card) -> Drawing:
    if card.topic == Topic.HOME:
        return home(Member(workspace.settings().team_id, card.key))
    if card.topic == Topic.SUMMARY and card.text.startswith(GROUP):
        return _group(card)
    if card.topic == Topic.SUMMARY:
        return _summary(card)
    if card.topic == Topic.BREAKER:
        return _outage(card.text, card.outage_kind)
    lines = card.text.split("\n")[:6]
    drawn = [*(blocks.section(blocks.mrkdwn(line)) for line in lines), blocks.actions([inbox_link()])]
    return Drawing("\n".join(lines), drawn, text_is_mrkdwn=True)


def test_card() -> Drawing:
    text = "Sendoff is set up. Requests for approval will appear in this channel."
    return Drawing(text, [*blocks.paragraphs(text), blocks.actions([blocks.button("Test", Verb.TEST), inbox_link()])])


def _group(card: Card) -> Drawing:
    folded = Card.objects.filter(summary=card, operation__state=State.PENDING)
    first = folded.select_related("operation__agent").order_by("operation_id").first()
    if first is None:
        text = "✅ Everything in this group has been dealt with."
        return Drawing(text, [blocks.section(blocks.plain(text), inbox_link())], live=False)
    operation, total = first.operation, folded.count()
    text = f"{count(total, 'request')} {'waits' if total == 1 else 'wait'} for review"
    title = parts.marked(entries.title(parts.name(operation), total), operation)
    lines = [title, f"{operation.agent.name} · channel {operation.channel}"]
    drawn = [
        blocks.header(text),
        *blocks.paragraphs("\n".join(lines)),
        blocks.note("They are mostly alike. Their page shows what they share, and all that differs."),
        blocks.actions([_group_link(UUID(card.text.removeprefix(GROUP))), blocks.button("Review next", Verb.NEXT)]),
    ]
    return Drawing(text, drawn)


def _group_link(group: UUID) -> Block:
    return blocks.link("Review the group", entries.url(group))


def _summary(card: Card) -> Drawing:
    folded = Card.objects.filter(summary=card).values_list("operation__agent__name", "operation__channel")
    groups = list(folded.annotate(number=Count("id")).order_by("-number", "operation__agent__name"))
    if not groups:
        text = "✅ Everything in this burst has been dealt with."
        return Drawing(text, [blocks.section(blocks.plain(text), inbox_link())], live=False)
    total = sum(number for _, _, number in groups)
    verb = "waits" if total == 1 else "wait"
    text = f"{count(total, 'request')} {verb} for review"
    first = next_button()
    if card.text != Topic.REVIEW:
        text = f"{count(total, 'send')} {verb} for an admin"
        first = blocks.button("Settle next", Verb.SETTLE, style="primary")
    listed = [f"{number:,} from {agent} on {channel}" for agent, channel, number in groups[:10]]
    if len(groups) > 10:
        listed.append("and more")
    drawn = [
        blocks.header(text),
        *blocks.paragraphs("\n".join(listed)),
        blocks.note("They came too fast for a card each. The app's Home tab lists yours."),
        blocks.actions([first, inbox_link()]),
    ]
    return Drawing(text, drawn)


def _outage(name: str, kind: str) -> Drawing:
    upstream = Upstream.objects.filter(name=name).first()
    if upstream is None or upstream.trouble != kind:
        text = f"✅ {name} works again. {waits.describe_past(name, kind)}"
        if upstream and upstream.trouble:
            text = f"{name} still does not work, for another reason."
        return Drawing(text, [blocks.section(blocks.plain(text), inbox_link())], live=False)
    owners = members.mentions(waits.owners(name, members.linked()))
    text = f"⚡ {escape(waits.describe(upstream))} {owners}".strip()
    drawn = [blocks.section(blocks.mrkdwn(text), inbox_link())]
    if upstream.detail:
        # It was said of one operation, whose recipients may be no business of this channel's members.
        said = _ADDRESS.sub("(an address)", blocks.one_line(upstream.detail, 600))
        drawn += blocks.paragraphs(f"The last call: {said}")
    return Drawing(text, drawn, text_is_mrkdwn=True)


def home(member: Member) -> Drawing:
    """The app's Home tab: what waits for one person."""
    person = member.person()
    if person is None or not person.is_active:
        return parts.reply(linking.how_to_link(member, person), blocks.VIEW)
    caller = Caller(person, "slack")
    waiting = listing.waiting_for(caller, tracking.EXAMINED)
    unsettled = tracking.to_settle(caller)
    drawn = []
    if unsettled:
        drawn.append(blocks.header(f"To settle: {_how_many(unsettled, 'send')}"))
        drawn += [_row(op, attention.heading(op), "Settle", Verb.SETTLE) for op in unsettled[:LISTED]]
    drawn.append(blocks.header(f"To review: {_how_many(waiting, 'request')}" if waiting else "Nothing to review"))
    groups = entries.waiting_for(person)[:LISTED]
    waiting = listing.waiting_for(caller, tracking.EXAMINED, [group.id for group in groups]) if groups else waiting
    drawn += [_group_row(group) for group in groups]
    drawn += [_row(operation, parts.name(operation), "Review", Verb.REVIEW) for operation in waiting[:LISTED]]
    footer = f"You are {person.email} in Sendoff."
    if max(len(waiting), len(unsettled)) > LISTED:
        footer = f"The oldest {LISTED} are listed. {footer}"
    return Drawing("", [*drawn, blocks.note(footer), blocks.actions([inbox_link()])])


def _how_many(operations: list[Operation], noun: str) -> str:
    number = count(len(operations), noun)
    return f"{number} or more" if len(operations) >= tracking.EXAMINED else number


def _group_row(group: Entry) -> Block:
    first = group.first
    title = parts.marked(entries.title(parts.name(first), group.size), first)
    text = f"{title}\n{first.agent.name} · channel {first.channel}"
    return blocks.section(blocks.plain(text), _group_link(group.id))


def _row(operation: Operation, name: str, label: str, verb: Verb) -> Block:
    text = f"{parts.marked(name, operation)}\n{operation.agent.name} · channel {operation.channel}"
    if operation.recipients:
        text += f" · to {blocks.one_line(operation.recipients, 120)}"
    return blocks.section(blocks.plain(text), blocks.button(label, verb, Target.of(operation, queue=True)))
