"""A version that waits for approval, as a card and in full. Approve appears only beside all of the content."""

from django.utils import timezone

from approvals import actions, permissions, viewings
from approvals.callers import Caller
from approvals.judge import advice
from approvals.messages import name_of
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.results import Requirement, policy_of
from approvals.slack import blocks, pending
from approvals.slack.blocks import CARD, SMALL_CARD, VIEW, Block, Drawing
from approvals.slack.interactions import Target, Verb
from approvals.slack.models import Topic
from approvals.slack.rendering import attention, parts
from approvals.slack.rendering.content import Content, content_of
from ledger.models import Operation, Version

RESEND = "⛔ An admin asks to send this again. The first attempt may have arrived, so this may be a duplicate."


def card(operation: Operation, brief: bool) -> Drawing:
    missing = _missing(operation, _votes(operation))
    # The mark is taken first, so that it stands for no warning that arrives while the content is being read.
    target = Target.of(operation, seen=actions.review_mark(operation), sends=sum(missing.values()) <= 1)
    content = content_of(operation, _first_version_here(operation))
    if not brief and (shown := content.whole(CARD)) is not None:
        label = _approve_label(operation, target, f"Approve: {_lower_first(content.consequence)}")
        first = blocks.button(blocks.one_line(label, 75), Verb.APPROVE, target, style="primary")
    elif content.whole(VIEW) is not None:
        shown = [*parts.fitted(content.parts, SMALL_CARD if brief else CARD), _note("Shortened. Review shows it all.")]
        first = blocks.button("Review", Verb.REVIEW, target, style="primary")
    else:
        shown = [*parts.fitted(content.parts, SMALL_CARD if brief else CARD), _needs_browser(content)]
        first = parts.open_link(operation, "Review in the browser")
    buttons = [first, *_other_buttons(operation, target), parts.open_link(operation)]
    text = parts.marked(f"{operation.agent.name} asks for approval: {parts.name(operation)}", operation)
    return Drawing(text, [*_heading(operation), *shown, *_standing(operation), blocks.actions(buttons)])


def modal(operation: Operation, caller: Caller, *, queue: bool, preface: str = "") -> Block:
    person, now = caller.who, timezone.now()
    assert isinstance(person, Person)
    sends = not _missing(operation, [*_votes(operation), quorum.Vote(person, now)])
    target = Target.of(operation, seen=actions.review_mark(operation), sends=sends, queue=queue)
    earlier = None
    if operation.version > 1:
        earlier = operation.versions.get(number=viewings.last_seen(person, operation))
    content = content_of(operation, earlier)
    whole, may_approve = content.whole(VIEW), permissions.may_approve(caller, operation, now)
    if whole is not None:
        viewings.note_shown(person, [operation])
    shown = [*parts.fitted(content.parts, CARD), _needs_browser(content)] if whole is None else whole
    others = _other_buttons(operation, target) if permissions.may_stop(caller, operation, now) else []
    buttons = [button for button in others if may_approve or button["action_id"] != Verb.EDIT]
    buttons += [blocks.button("Skip", Verb.NEXT, target)] if queue else []
    drawn = [*(blocks.paragraphs(preface) if preface else ()), *_heading(operation), *shown, *_standing(operation)]
    drawn.append(blocks.actions([*buttons, parts.open_link(operation)]))
    if whole is None or not may_approve or person.email in operation.approvals:
        return blocks.modal("Review", drawn)
    drawn.append(blocks.field(target.comment_id, "Comment", blocks.text_box()))
    submit = _approve_label(operation, target, "Approve and send")
    return blocks.modal("Review", drawn, submit=submit, verb=Verb.APPROVE, about=target)


def _first_version_here(operation: Operation) -> Version | None:
    """What a card compares with, since any reviewer may read it. One from another channel may be confidential."""
    if operation.version == 1:
        return None
    here = pending.channel_for(Topic.REVIEW, operation.current)
    earlier = operation.versions.filter(number__lt=operation.version).defer("payload", "sources")
    for version in earlier.order_by("number").iterator():
        if pending.channel_for(Topic.REVIEW, version) == here:
            return version
    return None


def _votes(operation: Operation) -> list[quorum.Vote]:
    if not operation.approvals:
        return []
    return quorum.votes([operation])[operation.id]


def _missing(operation: Operation, votes: list[quorum.Vote]) -> dict[Requirement, int]:
    return quorum.missing(policy_of(operation.current), operation.current, votes)


def _approve_label(operation: Operation, target: Target, if_it_sends: str) -> str:
    """Short enough for a modal, and still true after a colleague's vote."""
    if target.sends:
        return "Approve resend" if operation.resend_asked else if_it_sends
    terms = policy_of(operation.current)
    if len(terms.needs) > 1:
        return "Approve for your group"
    return f"Approve ({terms.quorum} needed)"


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def _note(text: str) -> Block:
    return blocks.context(blocks.plain(text))


def _needs_browser(content: Content) -> Block:
    return _note(f"Slack cannot show {content.unshowable or 'this much'}, so it has to be approved in the browser.")


def _other_buttons(operation: Operation, target: Target) -> list[Block]:
    reject = blocks.button("Reject resend" if operation.resend_asked else "Reject", Verb.REJECT, target, style="danger")
    changes = [blocks.button("Request changes", Verb.REQUEST_CHANGES, target), blocks.button("Edit", Verb.EDIT, target)]
    if operation.resend_asked:
        return [reject]
    if operation.possibly_sent:
        return [reject, *changes, attention.already_delivered(operation)]
    return [reject, *changes]


def _heading(operation: Operation) -> list[Block]:
    version = operation.current
    editor = f", edited by {name_of(version.author)}" if version.author.startswith("person:") else ""
    facts = [
        parts.MAYBE_SENT if operation.possibly_sent else "",
        f"{operation.agent.name} asks" + (f" for {operation.requested_by}" if operation.requested_by else ""),
        f"channel {operation.channel}",
        f"version {operation.version}{editor}" if operation.version > 1 else "",
        f"run {operation.run}" if operation.run else "",
        "goes only after an earlier operation" if operation.after_id else "",
    ]
    asker = _note(blocks.one_line(" · ".join(filter(None, facts)), 500))
    return [blocks.header(parts.name(operation)), asker, *(blocks.paragraphs(RESEND) if operation.resend_asked else ())]


def progress(operation: Operation) -> str:
    version, terms = operation.current, policy_of(operation.current)
    cast = _votes(operation)
    missing, needs = _missing(operation, cast), []
    age = (timezone.now() - version.created_at).total_seconds()
    for need in terms.needs:
        widened = f" (escalated to {need.escalate_to})" if need.escalate_to and age >= need.escalate_after else ""
        tally = f": {need.quorum - missing.get(need, 0)} of {need.quorum} so far" if cast or need.quorum > 1 else ""
        needs.append(f"{need}{widened}{tally}")
    voters = f" Approved by {', '.join(operation.approvals)}." if operation.approvals else ""
    return f"Needs {'; and '.join(needs)}.{voters}"


def _standing(operation: Operation) -> list[Block]:
    advised = [_note(blocks.clean("\n".join(lines), 1300))] if (lines := advice.lines(operation)) else []
    expiry = blocks.mrkdwn(f"Expires {blocks.when(operation.expires_at)}")
    return [*advised, blocks.context(blocks.plain(progress(operation), 600), expiry)]
