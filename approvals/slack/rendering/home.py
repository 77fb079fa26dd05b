"""The app's Home tab: what waits for one person."""

from adapters.fields import count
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
        say = linking.way_in(member, person)
        return Drawing("", blocks.paragraphs(say.text) + ([blocks.actions(say.buttons)] if say.buttons else []))
    caller = Caller(person, "slack")
    waiting, troubled, drawn = pending.waiting_for(caller), pending.troubles_for(caller), []
    if troubled:
        drawn.append(blocks.header(f"To settle: {_how_many(troubled, 'send')}"))
        drawn += [_row(op, attention.heading(op), "Settle", Verb.SETTLE) for op in troubled[:LISTED]]
    drawn.append(blocks.header(f"To review: {_how_many(waiting, 'request')}" if waiting else "Nothing to review"))
    drawn += [_row(operation, parts.name(operation), "Review", Verb.REVIEW) for operation in waiting[:LISTED]]
    cut = f"The oldest {LISTED} are listed. " * (max(len(waiting), len(troubled)) > LISTED)
    drawn.append(blocks.context(blocks.plain(f"{cut}You are {person.email} in Sendoff.")))
    return Drawing("", [*drawn, blocks.actions([announcements.inbox_link()])])


def _how_many(operations: list[Operation], noun: str) -> str:
    return count(len(operations), noun) + " or more" * (len(operations) >= pending.EXAMINED)


def _row(operation: Operation, name: str, label: str, verb: Verb) -> Block:
    to = f" · to {blocks.one_line(operation.recipients, 120)}" if operation.recipients else ""
    text = blocks.plain(f"{parts.marked(name, operation)}\n{operation.agent.name} · channel {operation.channel}{to}")
    return blocks.section(text, blocks.button(label, verb, Target.of(operation, queue=True)))
