"""A version that waits for approval, as a card and in full. Approve appears only beside all of the content."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from django.utils import timezone

from adapters import exact
from adapters.fields import count
from adapters.preview import Attachment, Body, Preview, Recipient
from approvals import actions, permissions, previews, questions, viewings
from approvals.explanations import last_finding, name_of, signatures, what_happened, why_blocked, words_for
from approvals.inspection import changes, flags
from approvals.judge import advice
from approvals.models import Person
from approvals.permissions import Caller
from approvals.policies import quorum
from approvals.policies.rules import Requirement, policy_of
from approvals.slack import blocks, tracking
from approvals.slack.blocks import CARD, SMALL_CARD, VIEW, Block, Drawing, Room
from approvals.slack.interactions import Target, Verb
from approvals.slack.models import Topic
from approvals.slack.rendering import attention, beside, parts, question
from approvals.slack.rendering.parts import Part
from content.html import cleaning, markup
from content.masking import mask
from ledger.models import Operation, Version

_SIGNS = {"danger": "⛔", "warning": "⚠️", "note": "ℹ️"}
_TEXT_TYPE = re.compile(r"text/|application/(json|xml|yaml|toml|x-ndjson)\b")
_PICTURE_INSIDE = re.compile(r"<svg|<math|data:\w+/", re.IGNORECASE)  # also in a comment
MAX_CHANGES = 1500  # characters; the version itself is shown whole beside them
# The thread does not leave, or else the bodies repeat it. So a long one may be cut, and need not stop an approval.
MAX_EARLIER = 3
MAX_EARLIER_TEXT = 900
_SPELLING = {"same": "{}", "removed": "⟦removed: {}⟧", "added": "⟦added: {}⟧", "skipped": " … "}
RESEND = "⛔ An admin asks to {send} this again. The first attempt may have {arrived}, so this may be a duplicate."


@dataclass
class Content:
    consequence: str = "Approve"
    parts: list[Part] = field(default_factory=list)
    unshowable: str = ""  # what Slack cannot show at any length

    def whole(self, room: Room) -> list[Block] | None:
        return None if self.unshowable else parts.whole(self.parts, room)


def content_of(operation: Operation, earlier: Version | None = None, reader: Caller | None = None) -> Content:
    """With what has changed since `earlier`. A card has no one `reader`."""
    preview = previews.masked(operation)
    if preview is None:
        return Content(unshowable="content that has been purged")
    framing = list(_framing(operation, preview))
    if earlier:
        framing.append(_changes_since(earlier, operation, preview))
    content = Content(preview.consequence, [part for part in framing if part.text.strip()])
    content.parts += beside.facts(operation)
    content.parts += _thread(preview)
    for body in preview.bodies:
        if body.format == "html" and len(body.text) <= 4 * VIEW.size:
            _add_html(content, body)
        elif body.fields:
            content.parts.append(Part(body.label, beside.fields(body)))
        else:
            content.parts.append(Part(body.label, body.text, is_code=body.format in ("command", "diff")))
    for attachment in preview.attachments:
        _add_attachment(content, attachment)
    content.parts += beside.rest_of_run(operation, reader)
    return content


def _framing(operation: Operation, preview: Preview) -> Iterator[Part]:
    if preview.recipients:
        label = count(len(preview.recipients), "recipient")
        yield Part(label, _recipients(preview, str), short_form=_recipients(preview, lambda to: to.address))
    fallback = exact.loads(operation.current.destination).get("fallback", {}).get("channel")
    facts = list(preview.facts)
    if fallback:
        facts.append(("If that fails", f"through the channel {fallback}"))
    yield Part("Details", parts.lines(facts))
    found = flags.flags_for(operation, preview)
    yield Part("Warnings", "\n".join(f"{_SIGNS[flag.level]} {' '.join(flag.text.split())}" for flag in found))
    if operation.possibly_sent:
        finding = mask(last_finding(operation))
        yield Part("To check whether it was sent", f"Request id: {operation.request_id}\n{finding}")
    if parts.name(operation).endswith("…"):
        yield Part("Title", previews.title_of(operation))
    yield Part("The agent's reason", mask(operation.reason))
    explain = why_blocked if operation.resend_asked else what_happened
    yield Part("Why it is here again", mask(explain(operation)))
    so_far = questions.answer_lines(operation.current, operation.answer)
    yield Part("The answer so far. Another one starts the count again", "\n".join(so_far))
    yield Part("A reviewer's comment", mask(operation.comment))


def _thread(preview: Preview) -> Iterator[Part]:
    total = len(preview.thread)
    sent = "quoted in the reply" if preview.quotes_thread else "not sent"
    for number, message in list(enumerate(preview.thread, 1))[-MAX_EARLIER:]:
        label = f"Earlier message {number} of {total}, as the agent gave it; {sent}"
        text = blocks.shorten(f"{message.author} {message.date}".strip(), 200) + f"\n{message.text}"
        if len(text) > MAX_EARLIER_TEXT:
            text = text[:MAX_EARLIER_TEXT].rstrip() + "… (the rest is in the browser)"
        yield Part(label, text)


def _changes_since(old: Version, operation: Operation, preview: Preview) -> Part:
    label = f"Changed since version {old.number}"
    found = changes.between(operation, old, operation.current, preview)
    if found is None:
        return Part(label, "")
    lines = [f"Added to {to.role}: {to.address}" for to in found.added]
    lines += [f"Removed from {to.role}: {to.address}" for to in found.removed]
    for part in found.parts:
        text = "".join(_SPELLING[kind].format(words) for kind, words in part.pieces)
        lines.append(f"{part.label}: {' '.join(text.split())}")
    return Part(label, blocks.shorten("\n".join(lines), MAX_CHANGES))


def _recipients(preview: Preview, spell: Callable[[Recipient], str]) -> str:
    roles = dict.fromkeys(to.role for to in preview.recipients)
    return parts.lines((role, ", ".join(spell(to) for to in preview.recipients if to.role == role)) for role in roles)


def _add_html(content: Content, body: Body) -> None:
    reading = markup.read(body.text)
    found = {
        "Preview text": reading.preview_text,
        f"{body.label}, as text": reading.text or " ",
        "Words in its images and tooltips": "\n".join(reading.labels),
        "Where its links lead": "\n".join(f"{link.text or '(no words)'} → {link.target}" for link in reading.links),
        "Comments in it": "\n".join(reading.comments),
        "Images and other content that it loads": "\n".join(reading.remote),
    }
    # Masked again, since entities can spell a secret.
    content.parts += [Part(label, mask(text)) for label, text in found.items() if text]
    if reading.undrawn or reading.embeds or _PICTURE_INSIDE.search(body.text):
        content.unshowable = "the pictures, forms or scripts inside its HTML"
    elif reading.styled or reading.unchecked or not cleaning.is_read_in_full(body.text):
        content.unshowable = "all the text that its HTML produces"


def _add_attachment(content: Content, file: Attachment) -> None:
    about = f"{file.name} ({file.content_type}, {count(len(file.content), 'byte')})"
    with suppress(UnicodeDecodeError):
        if _TEXT_TYPE.match(file.content_type):
            content.parts.append(Part("Attachment", f"{about}:\n{file.content.decode()}"))
            return
    if file.text:
        content.parts.append(Part("Attachment, as text", f"{about}:\n{file.text}"))
    else:
        content.parts.append(Part("Attachment that Slack cannot show", about))
    content.unshowable = "its attachments"


def card(operation: Operation, brief: bool) -> Drawing:
    missing = _missing(operation)
    # The mark is taken first, so that it stands for no warning that arrives while the content is being read.
    target = Target.of(operation, seen=actions.review_mark(operation), sends=sum(missing.values()) <= 1)
    content = content_of(operation, _first_version_here(operation))
    whole = None if brief else content.whole(CARD)
    shown = whole or parts.fitted(content.parts, SMALL_CARD if brief else CARD)
    if operation.is_question:
        return _question_card(operation, target, shown, is_whole=whole is not None)
    if whole is not None:
        label = _approve_label(operation, target, f"Approve: {_lower_first(content.consequence)}")
        first = blocks.button(blocks.one_line(label, 75), Verb.APPROVE, target, style="primary")
    elif content.whole(VIEW) is not None:
        shown.append(blocks.note("Shortened. Review shows it all."))
        first = blocks.button("Review", Verb.REVIEW, target, style="primary")
    else:
        shown.append(_needs_browser(content))
        first = parts.open_link(operation, "Review in the browser")
    buttons = [first, *_other_buttons(operation, target), parts.open_link(operation)]
    text = parts.marked(f"{operation.agent.name} asks for approval: {parts.name(operation)}", operation)
    drawn = [*_heading(operation), *shown, *_footer(operation), blocks.actions(buttons)]
    return Drawing(text, drawn, postponed=beside.facts_are_near(operation))


def _question_card(operation: Operation, target: Target, shown: list[Block], *, is_whole: bool) -> Drawing:
    buttons = [*_other_buttons(operation, target), parts.open_link(operation)]
    choices = question.choice_buttons(operation, target) if is_whole else []
    if not choices:
        buttons.insert(0, blocks.button("Answer", Verb.REVIEW, target, style="primary"))
    text = parts.marked(f"{operation.agent.name} asks: {parts.name(operation)}", operation)
    return Drawing(text, [*_heading(operation), *shown, *choices, *_footer(operation), blocks.actions(buttons)])


def modal(operation: Operation, caller: Caller, *, queue: bool, preface: str = "") -> Block:
    person = caller.who
    now = timezone.now()
    assert isinstance(person, Person)
    cast = quorum.votes([operation])[operation.id]
    vote = quorum.next_vote(person, operation.current, now, cast)
    sends = vote is not None and quorum.is_met(operation.current, [*cast, vote])
    target = Target.of(operation, seen=actions.review_mark(operation), sends=sends, queue=queue)
    earlier = None
    if operation.version > 1:
        earlier = operation.versions.get(number=viewings.last_seen(person, operation))
    content = content_of(operation, earlier, caller)
    whole = content.whole(VIEW)
    drawn = blocks.paragraphs(preface) if preface else []
    drawn += _heading(operation)
    if whole is None:
        drawn += [*parts.fitted(content.parts, CARD), _needs_browser(content)]
    else:
        drawn += whole
        viewings.note_shown(person, [operation])
    may_approve = permissions.may_approve(caller, operation, now)
    buttons = []
    if permissions.may_stop(caller, operation, now):
        buttons = [each for each in _other_buttons(operation, target) if may_approve or each["action_id"] != Verb.EDIT]
    if queue:
        buttons.append(blocks.button("Skip", Verb.NEXT, target))
    drawn += [*_footer(operation), blocks.actions([*buttons, parts.open_link(operation)])]
    if may_approve and vote is None and person.email not in operation.approvals:
        drawn.append(blocks.note(quorum.why_no_vote(person, operation.current, now, cast)))
    elif vote and vote.cover:
        drawn.append(blocks.note(f"You decide for {vote.cover.absent}, who is away."))
    if whole is not None and may_approve and operation.is_question:
        return question.modal(operation, target, drawn)
    if whole is None or not may_approve or vote is None:
        return blocks.modal("Review", drawn)
    drawn.append(blocks.field(target.comment_id, "Comment", blocks.text_box()))
    submit = _approve_label(operation, target, "Approve and send")
    return blocks.modal("Review", drawn, submit=submit, verb=Verb.APPROVE, about=target)


def _first_version_here(operation: Operation) -> Version | None:
    """What a card compares with, since any reviewer may read it. One from another channel may be confidential."""
    if operation.version == 1:
        return None
    here = tracking.channel_for(Topic.REVIEW, operation.current)
    earlier = operation.versions.filter(number__lt=operation.version).defer("payload", "own_sources")
    for version in earlier.order_by("number").iterator():
        if tracking.channel_for(Topic.REVIEW, version) == here:
            return version
    return None


def _missing(operation: Operation) -> dict[Requirement, int]:
    votes = quorum.votes([operation])[operation.id]
    return quorum.missing(policy_of(operation.current), operation.current, votes)


def _approve_label(operation: Operation, target: Target, if_it_sends: str) -> str:
    """Short enough for a modal, and still true after a colleague's vote."""
    if target.sends and operation.send_at and not operation.resend_asked:
        # A button cannot show the reader's own time, which stands above it.
        return "Schedule for that time" if operation.is_scheduled else "Approve: it goes now"
    if target.sends:
        return "Approve resend" if operation.resend_asked else if_it_sends
    terms = policy_of(operation.current)
    if len(terms.needs) > 1:
        return "Approve for your group"
    return f"Approve ({terms.quorum} needed)"


def _lower_first(text: str) -> str:
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def _needs_browser(content: Content) -> Block:
    what = content.unshowable or "this much"
    return blocks.note(f"Slack cannot show {what}, so it has to be approved in the browser.")


def _other_buttons(operation: Operation, target: Target) -> list[Block]:
    reject = blocks.button("Reject resend" if operation.resend_asked else "Reject", Verb.REJECT, target, style="danger")
    changes = [blocks.button("Request changes", Verb.REQUEST_CHANGES, target), blocks.button("Edit", Verb.EDIT, target)]
    if operation.resend_asked:
        return [reject]
    if operation.is_question:
        return [blocks.button("Decline", Verb.REJECT, target, style="danger"), changes[0]]
    if operation.possibly_sent:
        return [reject, *changes, attention.already_delivered(operation, target)]
    return [reject, *changes]


def _heading(operation: Operation) -> list[Block]:
    author = operation.current.author
    facts = [f"{operation.agent.name} asks", f"channel {operation.channel}"]
    if operation.requested_by:
        facts[0] += f" for {operation.requested_by}"
    if operation.version > 1:
        facts.append(f"version {operation.version}")
        if author.startswith("person:"):
            facts[-1] += f", edited by {name_of(author)}"
    if operation.run:
        facts.append(f"run {operation.run}")
    if operation.after_id:
        facts.append("goes only after an earlier operation")
    line = blocks.one_line(parts.marked(" · ".join(facts), operation), 500)
    drawn = [blocks.header(parts.name(operation)), blocks.note(line)]
    if operation.resend_asked:
        drawn += blocks.paragraphs(RESEND.format_map(words_for(operation)))
    return drawn


def progress(operation: Operation) -> str:
    missing = _missing(operation)
    needs = []
    for need in policy_of(operation.current).needs:
        needs.append(str(need))
        if need in tracking.escalated(operation.current):
            needs[-1] += f" (escalated to {need.escalate_to})"
        if operation.approvals or need.quorum > 1:
            needs[-1] += f": {need.quorum - missing.get(need, 0)} of {need.quorum} so far"
    text = f"Needs {'; and '.join(needs)}."
    if operation.approvals:
        text += f" {'Answered' if operation.answer else 'Approved'} by {signatures(operation, operation.approvals)}."
    return text


def _time_asked(operation: Operation, when: str) -> str:
    """A card is not drawn again when the time passes, so this has to stay true."""
    if operation.is_scheduled:
        return f"🕒 *Send at {when}.* If it is approved later than that, it goes at once."
    return f"⚠️ *Its time, {when}, has passed.* If you approve it, it goes now."


def _footer(operation: Operation) -> list[Block]:
    expiry = blocks.mrkdwn(f"Expires {blocks.when(operation.expires_at)}")
    drawn = [blocks.context(blocks.plain(progress(operation), 600), expiry)]
    if operation.send_at:
        drawn.append(blocks.section(blocks.mrkdwn(_time_asked(operation, blocks.when(operation.send_at)))))
    advised = "\n".join(advice.lines(operation))
    if advised:
        drawn.insert(0, blocks.note(blocks.clean(advised, 1300)))
    return drawn
