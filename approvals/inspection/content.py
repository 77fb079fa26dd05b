"""What people miss in the content of a payload. Each flag is a masked sentence in plain text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from adapters.fields import count
from adapters.preview import Preview
from approvals import previews
from approvals.inspection import recipients
from content import characters, masking
from content.html import markup
from ledger.models import Operation

_WORD = re.compile(rf"{masking.MASK.pattern}|\d+(?:[.,]\d+)*|[^\W\d_]+")
_NOT_PROSE = re.compile(r"https?://\S+|^\s{0,8}\d{1,3}[.)]\s", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    level: Literal["danger", "warning", "note"]
    code: str
    text: str
    other: Operation | None = None  # the operation that it refers to


def about_content(preview: Preview) -> Iterator[Flag]:
    """Those that need no database."""
    texts = previews.texts_of(preview)
    bodies = {body.format: body.text for body in preview.bodies}
    unseen = characters.unseen("\n".join(texts))
    if "html" in bodies:
        reading = markup.read(bodies["html"])
        yield from _about_markup(reading, recipients.own_domains(preview))
        if "text" in bodies:
            yield from _about_both_parts(bodies["text"], reading)
        unseen |= characters.unseen(reading.text)  # entities can spell them
        unseen -= Counter(reading.padding)
        texts.append(reading.masked_text)
    yield from _about_characters(unseen)
    if any(masking.MASK.search(text) for text in texts):
        yield Flag("warning", "secret", "It holds what looks like a secret. That is masked here, but sent as it is.")


def listed(items: Sequence[str], limit: int = 4) -> str:
    """Masked again, since entities or tags can spell a secret."""
    shown = ", ".join(item if len(item) <= 120 else f"{item[:120]}…" for item in map(masking.mask, items[:limit]))
    if len(items) > limit:
        return f"{shown} and {len(items) - limit:,} more"
    return shown


def _about_characters(found: Counter[str]) -> Iterator[Flag]:
    turning = [characters.name(c) for c in found if characters.is_directional(c)]
    if turning:
        yield Flag("danger", "direction", f"Text may read in another order than it is stored: {listed(turning)}.")
    blank = {c: times for c, times in found.items() if not characters.is_directional(c)}
    if blank:
        names = listed([characters.name(c) for c in blank], 2)
        yield Flag("warning", "invisible", f"{count(sum(blank.values()), 'invisible character')}: {names}.")


def _about_markup(reading: markup.Reading, own: list[str]) -> Iterator[Flag]:
    for link in [link for link in reading.links if link.misleading][:3]:
        target = link.host or link.target
        yield Flag("danger", "link", f"A link reads {listed([link.text])} but leads to {listed([target])}.")
    hosts = list(dict.fromkeys(link.host for link in reading.links))[:500]
    for sentence in list(filter(None, (recipients.suspicion(host, own) for host in hosts)))[:3]:
        yield Flag("danger", "link", f"In a link, {sentence}")
    if reading.hidden_words:
        yield Flag("warning", "hidden", f"The HTML has text that may not show: “{listed(reading.hidden_words, 1)}”")
    if reading.unchecked:
        yield Flag("warning", "unchecked", "The HTML's styles are too intricate to check. Read all its words.")
    if reading.styled:
        yield Flag("warning", "styled", f"The HTML's styles add text or reverse it: {listed(reading.styled, 2)}")
    tags = [f"<{tag}>" for tag in sorted(reading.undrawn)]
    if tags:
        yield Flag("warning", "undrawn", f"The HTML holds {listed(tags)}, which only its source shows.")
    remote = list(dict.fromkeys(markup.Link("", url).host or url for url in reading.remote))
    if remote:
        yield Flag("note", "remote", f"Opening the mail loads content from {listed(remote)}, which is not shown here.")


def _about_both_parts(text: str, reading: markup.Reading) -> Iterator[Flag]:
    both = (text, reading.masked_text)
    # Only the HTML has a preview text, so its words are no difference. Its figures are.
    previewed = {word for word in _WORD.findall(reading.preview_text.lower()) if not word[0].isdigit()}
    plain, rich = (dict.fromkeys(_WORD.findall(_NOT_PROSE.sub(" ", part).lower())) for part in both)
    only = {
        "text": [w for w in plain if w not in rich],
        "HTML": [w for w in rich if w not in plain and w not in previewed],
    }
    figures_first = {part: sorted(words, key=lambda w: not w[0].isdigit()) for part, words in only.items() if words}
    if figures_first:
        figures = any(words[0][0].isdigit() for words in figures_first.values())
        much = 5 * sum(map(len, only.values())) > len(plain) + len(rich)
        details = " ".join(f"Only in the {part}: {listed(words, 6)}." for part, words in figures_first.items())
        yield Flag("warning" if figures or much else "note", "parts", f"The text and HTML parts differ. {details}")
