"""A version that waits for approval, as a card and in full. Approve appears only beside all of the content."""

from django.utils import timezone

from approvals import permissions
from approvals.callers import Caller
from approvals.judge import advice
from approvals.messages import name_of
from approvals.policies import quorum
from approvals.policies.terms import terms_of
from approvals.slack import blocks
from approvals.slack.blocks import CARD, SMALL_CARD, VIEW, Block, Drawing
from approvals.slack.interactions import Target, Verb
from approvals.slack.surfaces import parts
from approvals.slack.surfaces.content import Content, content_of
from ledger.models import Operation

RESEND = "⛔ An admin asks to send this again. The first attempt may have arrived, so this may be a duplicate."


def card(operation: Operation, brief: bool) -> Drawing:
    content, target = content_of(operation), Target.of(operation)
    if not brief and (shown := content.whole(CARD)) is not None:
        label = "Approve resend" if operation.resend_asked else f"Approve: {_lower_first(content.consequence)}"
        first = blocks.button(blocks.one_line(label, 75), Verb.APPROVE, target, style="primary")
    elif content.whole(VIEW) is not None:
        shown = [*parts.fitted(content.parts, SMALL_CARD if brief else CARD), _note("Shortened. Review shows it all.")]
        first = blocks.button("Review", Verb.REVIEW, target, style="primary")
    else:
        shown = [*parts.fitted(content.parts, SMALL_CARD if brief else CARD), _needs_browser(content)]
        first = parts.open_link(operation, "Review in the browser")
    buttons = [first, *_other_buttons(operation, target), parts.open_link(operation)]
    text = f"{operation.agent.name} asks for approval: {parts.name(operation)}"
    return Drawing(text, [*_heading(operation), *shown, *_standing(operation), blocks.actions(buttons)])


def modal(operation: Operation, caller: Caller, *, queue: bool, preface: str = "") -> Block:
    content, target, now = content_of(operation), Target.of(operation, queue=queue), timezone.now()
    whole, may_approve = content.whole(VIEW), permissions.may_approve(caller, operation, now)
    shown = [*parts.fitted(content.parts, CARD), _needs_browser(content)] if whole is None else whole
    others = _other_buttons(operation, target) if permissions.may_stop(caller, operation, now) else []
    buttons = [button for button in others if may_approve or button["action_id"] != Verb.EDIT]
    buttons += [blocks.button("Skip", Verb.NEXT, target)] if queue else []
    drawn = [*(blocks.paragraphs(preface) if preface else ()), *_heading(operation), *shown, *_standing(operation)]
    drawn.append(blocks.actions([*buttons, parts.open_link(operation)]))
    if whole is None or not may_approve:
        return blocks.modal("Review", drawn)
    drawn.append(blocks.field(target.comment_id, "Comment", blocks.text_box()))
    submit = "Approve resend" if operation.resend_asked else "Approve"
    return blocks.modal("Review", drawn, submit=submit, verb=Verb.APPROVE, about=target)


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def _note(text: str) -> Block:
    return blocks.context(blocks.plain(text))


def _needs_browser(content: Content) -> Block:
    return _note(f"Slack cannot show {content.unshowable or 'this much'}, so it has to be approved in the browser.")


def _other_buttons(operation: Operation, target: Target) -> list[Block]:
    reject = blocks.button("Reject resend" if operation.resend_asked else "Reject", Verb.REJECT, target, style="danger")
    changes = [blocks.button("Request changes", Verb.REQUEST_CHANGES, target), blocks.button("Edit", Verb.EDIT, target)]
    return [reject] if operation.resend_asked else [reject, *changes]


def _heading(operation: Operation) -> list[Block]:
    version = operation.current
    editor = f", edited by {name_of(version.author)}" if version.author.startswith("person:") else ""
    facts = [
        f"{operation.agent.name} asks" + (f" for {operation.requested_by}" if operation.requested_by else ""),
        f"channel {operation.channel}",
        f"version {operation.version}{editor}" if operation.version > 1 else "",
        f"run {operation.run}" if operation.run else "",
        "goes only after an earlier operation" if operation.after_id else "",
    ]
    asker = _note(blocks.one_line(" · ".join(filter(None, facts)), 500))
    return [blocks.header(parts.name(operation)), asker, *(blocks.paragraphs(RESEND) if operation.resend_asked else ())]


def progress(operation: Operation) -> str:
    version, terms = operation.current, terms_of(operation.current)
    cast = quorum.votes([operation])[operation.id] if operation.approvals else []
    missing, needs = quorum.missing(terms, version, cast), []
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
