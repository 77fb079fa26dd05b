"""Everything that a reviewer has to see before approving a version."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from adapters import exact
from adapters.fields import count
from adapters.preview import Attachment, Body, Preview, Recipient
from approvals import previews, titles
from approvals.explanations import last_finding, what_happened, why_blocked
from approvals.inspection import changes, flags
from approvals.slack import blocks
from approvals.slack.blocks import VIEW, Block, Room
from approvals.slack.rendering import parts
from approvals.slack.rendering.parts import Part
from content.html import cleaning, markup
from content.masking import mask
from ledger.models import Operation, Version

_SIGNS = {"danger": "⛔", "warning": "⚠️", "note": "ℹ️"}
_TEXT_TYPE = re.compile(r"text/|application/(json|xml|yaml|toml|x-ndjson)\b")
_PICTURE_INSIDE = re.compile(r"<svg|<math|data:\w+/", re.IGNORECASE)  # also in a comment
MAX_CHANGES = 1500  # characters; the version itself is shown whole beside them
_SPELLING = {"same": "{}", "removed": "⟦removed: {}⟧", "added": "⟦added: {}⟧", "skipped": " … "}


@dataclass
class Content:
    consequence: str = "Approve"
    parts: list[Part] = field(default_factory=list)
    unshowable: str = ""  # what Slack cannot show at any length

    def whole(self, room: Room) -> list[Block] | None:
        return None if self.unshowable else parts.whole(self.parts, room)


def content_of(operation: Operation, earlier: Version | None = None) -> Content:
    """With what has changed since `earlier`."""
    preview = previews.masked(operation)
    if preview is None:
        return Content(unshowable="content that has been purged")
    framing = list(_framing(operation, preview))
    if earlier:
        framing.append(_changes_since(earlier, operation, preview))
    content = Content(preview.consequence, [part for part in framing if part.text.strip()])
    for body in preview.bodies:
        if body.format == "html" and len(body.text) <= 4 * VIEW.size:
            _add_html(content, body)
        else:
            content.parts.append(Part(body.label, body.text))
    for attachment in preview.attachments:
        _add_attachment(content, attachment)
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
        yield Part("Title", titles.title_of(operation))
    yield Part("The agent's reason", mask(operation.reason))
    explain = why_blocked if operation.resend_asked else what_happened
    yield Part("Why it is here again", mask(explain(operation)))
    yield Part("A reviewer's comment", mask(operation.comment))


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
    content.parts.append(Part("Attachment that Slack cannot show", about))
    content.unshowable = "its attachments"
