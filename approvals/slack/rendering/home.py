"""The app's Home tab: what waits for one person."""

from adapters.fields import count
from approvals import listing
from approvals.callers import Caller
from approvals.slack import blocks, linking, pending
from approvals.slack.blocks import Block, Drawing
from approvals.slack.interactions import Target, Verb
from approvals.slack.members import Member
from approvals.slack.rendering import announcements, attention, parts
from ledger.models import Operation

LISTED = 20


def draw(member: Member) -> Drawing:
    person = member.person()
    if person is None or not person.is_active:
        return parts.reply(linking.how_to_link(member, person), blocks.VIEW)
    caller = Caller(person, "slack")
    waiting = listing.waiting_for(caller, pending.EXAMINED)
    unsettled = pending.to_settle(caller)
    drawn = []
    if unsettled:
        drawn.append(blocks.header(f"To settle: {_how_many(unsettled, 'send')}"))
        drawn += [_row(op, attention.heading(op), "Settle", Verb.SETTLE) for op in unsettled[:LISTED]]
    drawn.append(blocks.header(f"To review: {_how_many(waiting, 'request')}" if waiting else "Nothing to review"))
    drawn += [_row(operation, parts.name(operation), "Review", Verb.REVIEW) for operation in waiting[:LISTED]]
    footer = f"You are {person.email} in Sendoff."
    if max(len(waiting), len(unsettled)) > LISTED:
        footer = f"The oldest {LISTED} are listed. {footer}"
    return Drawing("", [*drawn, blocks.note(footer), blocks.actions([announcements.inbox_link()])])


def _how_many(operations: list[Operation], noun: str) -> str:
    number = count(len(operations), noun)
    return f"{number} or more" if len(operations) >= pending.EXAMINED else number


def _row(operation: Operation, name: str, label: str, verb: Verb) -> Block:
    text = f"{parts.marked(name, operation)}\n{operation.agent.name} · channel {operation.channel}"
    if operation.recipients:
        text += f" · to {blocks.one_line(operation.recipients, 120)}"
    return blocks.section(blocks.plain(text), blocks.button(label, verb, Target.of(operation, queue=True)))
