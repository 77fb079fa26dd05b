"""Tags that put a payload's own text on a page. Whatever they return is escaped."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from approvals import previews, questions, timing
from approvals.explanations import (
    decider_of,
    failure_of,
    is_agents_turn,
    last_finding,
    last_reply,
    late_arrivals,
    signatures,
    what_happened,
    words_for,
)
from approvals.groups import entries
from approvals.pages.templatetags.pages import marked
from approvals.waits import why_waiting
from content import characters, masking
from content.html import markup
from ledger.models import Operation

register = template.Library()
for explanation in (what_happened, last_finding, last_reply, late_arrivals, is_agents_turn, why_waiting):
    register.filter(explanation)
register.filter(failure_of)
register.filter(signatures)
register.filter("decider", decider_of)
register.filter("masked", lambda text: masking.mask(text))
register.simple_tag(words_for)
register.filter("worded_for", lambda text, operation: text.format_map(words_for(operation)))
register.filter("lines", lambda texts: "\n".join(texts))
register.filter("pairs", lambda mapping: mapping.items())  # `.items` would prefer a key of that name
register.filter("reading", lambda body: markup.read(body.text))
register.filter("answer_lines", lambda operation: questions.answer_lines(operation.current, operation.answer))
register.filter("name", previews.title_of)
register.filter("group", entries.around)
register.filter("labelled", characters.mark)  # as `marked`, for where no element can stand

BLOCK = 20_000  # characters; a browser lays out only the blocks that are in view
MAX_COLOURED = 200_000
MAX_PIECES = 20_000  # of a diff, as elements of their own

_DONE = {
    "approve": "approved",
    "reject": "rejected",
    "request_changes": "asked for changes to",
    "revoke": "revoked the approval of",
    "withdraw": "lost their vote on",
    "delivered": "found delivered",
    "not_delivered": "found not delivered",
    "resend": "ordered a resend of",
    "abandon": "closed, without knowing its outcome,",
    "dismiss": "dismissed the failure of",
    "answer": "answered",
    "comment": "commented on",
}
_PLACES = {
    "browser": "in the browser",
    "slack": "in Slack",
    "api": "through the API",
    "admin": "in the Django admin",
    "system": "by a change of their access",
}
_JSON_KEY = re.compile(r"^( *)(&quot;[^&<\n]{0,200}&quot;:)", re.MULTILINE)
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}
_TAGS = {"added": "<ins>{}</ins>", "removed": "<del>{}</del>", "skipped": '<span class="skipped">{}</span>'}


@register.simple_tag
def forecasts_for(operation: Operation) -> list[timing.Forecast]:
    return timing.if_approved([operation])


@register.filter
def time_of_version(operation: Operation, number: int) -> datetime | None:
    return operation.versions.filter(number=number).values_list("send_at", flat=True).first()


@register.filter
def utc(moment: datetime | None) -> str:
    """For a record that is printed, and read in another place."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else ""


@register.filter
def with_code(text: str) -> SafeString:
    return mark_safe(re.sub("`(.*?)`", r"<code>\1</code>", escape(text)))


@register.filter
def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@register.filter
def as_done(kind: str) -> str:
    """What a person did, by the kind of their decision."""
    return _DONE.get(kind, kind)


@register.filter
def as_place(via: str) -> str:
    return _PLACES.get(via, f"through {via}")


@register.filter
def safely(text: object) -> SafeString:
    """For text that is stored as it was written: masked, then marked."""
    return marked(masking.mask(str(text)))


@register.filter
def gist(operation: Operation) -> SafeString:
    """The end of a row's second line: whom it goes to, or else what it does."""
    addresses = masking.mask(operation.recipients).split(", ")
    if operation.recipients:
        text = f"to {', '.join(addresses[:2])}"
    elif operation.summary not in ("", operation.title) and previews.title_fits(operation):
        text = operation.summary
    else:
        return SafeString()
    if len(addresses) > 2:
        text += " and others"
    return format_html(" · <bdi>{}</bdi>", marked(text))


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while start + BLOCK < len(text):
        end = start + BLOCK
        end = text.rfind("\n", start, end) + 1 or text.rfind(" ", start, end) + 1 or end
        yield text[start:end]
        start = end
    yield text[start:]


def _coloured(html: str, format: str) -> str:
    if format == "json":
        return _JSON_KEY.sub(r'\1<span class="key">\2</span>', html)
    if format == "diff":
        return "".join(f'<span class="line {_DIFF_LINES.get(x[:1], "")}">{x}</span>' for x in html.split("\n") if x)
    return html


@register.filter
def whole(text: str, format: str = "text") -> SafeString:
    """All of a text, however long."""
    if len(text) > MAX_COLOURED:
        format = "text"
    blocks = (_coloured(marked(block), format) for block in _blocks(text))
    start = '<div class="block">' if len(text) > BLOCK else "<div>"
    return mark_safe("".join(f"{start}{block}</div>" for block in blocks))


@register.filter
def diff(pieces: Iterable[tuple[str, str]]) -> SafeString:
    shown = list(pieces)
    if len(shown) > MAX_PIECES:
        shown[MAX_PIECES:] = [("skipped", "More changes follow. Read the whole version below.")]
    return mark_safe("".join(_TAGS.get(kind, "{}").format(marked(text)) for kind, text in shown))
