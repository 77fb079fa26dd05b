"""The things that people miss, for one operation. Each flag is a masked sentence in plain text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from django.utils import timezone

from adapters import masking
from adapters.fields import count
from adapters.preview import Preview
from approvals import cautions, wording
from approvals.callers import Caller
from approvals.inspection import characters, markup, previews, recipients, related
from approvals.inspection.recipients import Party
from ledger.models import Operation
from ledger.states import State

_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_NOT_PROSE = re.compile(r"https?://\S+|^\s{0,8}\d{1,3}[.)]\s", re.MULTILINE)
_OUTCOMES: dict[str, str] = {
    State.UNKNOWN: "may already have been delivered",
    State.ABANDONED: "may already have been delivered",
    State.PENDING: "is also waiting for review",
    State.CHANGES_REQUESTED: "was sent back for changes",
    State.SENDING: "is being sent",
    State.FAILED: "failed, and may be resent",
}


@dataclass(frozen=True)
class Flag:
    level: Literal["danger", "warning", "note"]
    code: str
    text: str
    other: Operation | None = None  # the operation that it refers to


def flags_for(
    operation: Operation, preview: Preview | None = None, reader: Caller | None = None, parties: Sequence[Party] = ()
) -> list[Flag]:
    """The gravest first. Pass the masked `preview` and the `parties` if you have them already.

    Other operations are mentioned only if `reader` may see them; with no reader, only if all its reviewers may.
    """
    flags = [
        Flag("warning", "warning", masking.mask(text)) for text in cautions.warnings_for([operation])[operation.id]
    ]
    if preview := preview or previews.masked(operation):
        flags += _about_others(operation, reader)
        flags += _about_recipients(parties or recipients.parties(operation, preview), preview)
        flags += about_content(preview)
    ordered = sorted(flags, key=lambda flag: ("danger", "warning", "note").index(flag.level))
    return [replace(flag, text=characters.mark(flag.text)) for flag in ordered]


def about_content(preview: Preview) -> Iterator[Flag]:
    """Those that need no database."""
    texts, bodies = previews.texts_of(preview), {body.format: body.text for body in preview.bodies}
    if "html" in bodies:
        reading = markup.read(bodies["html"])
        yield from _about_markup(reading, recipients.own_domains(preview))
        if "text" in bodies:
            yield from _about_both_parts(bodies["text"], reading)
        if characters.unseen(reading.text).keys() - characters.unseen(bodies["html"]).keys():
            texts.append(reading.text)  # spelled as entities
    yield from _about_characters("\n".join(texts))
    if any(masking.MASK.search(text) for text in texts):
        yield Flag("warning", "secret", "It holds what looks like a secret. That is masked here, but sent as it is.")


def _some(items: Sequence[str], limit: int = 4) -> str:
    """Masked again, since entities or tags can spell a secret."""
    shown = ", ".join(item if len(item) <= 120 else f"{item[:120]}…" for item in map(masking.mask, items[:limit]))
    return shown + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _about_others(operation: Operation, reader: Caller | None) -> Iterator[Flag]:
    for other, identical in related.find(operation, reader):
        outcome = _OUTCOMES.get(other.state, f"was {other.state}")
        age = wording.duration((timezone.now() - other.created_at).total_seconds())
        text = f"{'An identical' if identical else 'A similar'} operation, proposed {age} ago, {outcome}."
        level = "danger" if other.state in related.GRAVE else "warning" if identical else "note"
        yield Flag(level, "identical" if identical else "similar", text, other)  # type: ignore[arg-type]


def _about_recipients(parties: Sequence[Party], preview: Preview) -> Iterator[Flag]:
    for sentence in dict.fromkeys(party.suspicion for party in parties if party.suspicion):
        yield Flag("danger", "lookalike", sentence)
    if hidden := [party.address for party in parties if party.role == "Bcc"]:
        yield Flag("warning", "bcc", f"Bcc, unseen by the other recipients: {_some(hidden)}.")
    if elsewhere := recipients.outside_replies(preview):
        yield Flag("warning", "reply_to", f"Replies go to an outside address: {_some(elsewhere)}.")
    if outside := list(dict.fromkeys(party.address for party in parties if party.outside)):
        yield Flag("note", "outside", f"{count(len(outside), 'outside recipient')}: {_some(outside)}.")
    if new := list(dict.fromkeys(party.address for party in parties if party.first_time)):
        yield Flag("note", "first_time", f"Nothing has been sent before to {_some(new)}.")


def _about_characters(text: str) -> Iterator[Flag]:
    found = characters.unseen(text)
    if turning := [characters.name(c) for c in found if characters.is_directional(c)]:
        yield Flag("danger", "direction", f"Text may read in another order than it is stored: {_some(turning)}.")
    if blank := {c: times for c, times in found.items() if not characters.is_directional(c)}:
        names = _some([characters.name(c) for c in blank], 2)
        yield Flag("warning", "invisible", f"{count(sum(blank.values()), 'invisible character')}: {names}.")


def _about_markup(reading: markup.Reading, own: list[str]) -> Iterator[Flag]:
    for link in [link for link in reading.links if link.misleading][:3]:
        yield Flag(
            "danger", "link", f"A link reads {_some([link.text])} but leads to {_some([link.host or link.target])}."
        )
    hosts = list(dict.fromkeys(link.host for link in reading.links))[:500]
    for sentence in list(filter(None, (recipients.suspicion(host, own) for host in hosts)))[:3]:
        yield Flag("danger", "link", f"In a link, {sentence}")
    if words := [text for text in reading.hidden if not text.startswith("<!--")]:
        yield Flag("warning", "hidden", f"The HTML has text that may not show: “{_some(words, 1)}”")
    if reading.styled:
        yield Flag("warning", "styled", f"The HTML's styles add text or reverse it: {_some(reading.styled, 2)}")
    if tags := [f"<{tag}>" for tag in sorted(reading.undrawn)]:
        yield Flag("warning", "undrawn", f"The HTML holds {_some(tags)}, which only its source shows.")
    if remote := list(dict.fromkeys(markup.Link("", url).host or url for url in reading.remote)):
        yield Flag("note", "remote", f"Opening the mail loads content from {_some(remote)}, which is not shown here.")


def _about_both_parts(text: str, reading: markup.Reading) -> Iterator[Flag]:
    both = (text, masking.mask(reading.text))
    plain, rich = (dict.fromkeys(_WORD.findall(_NOT_PROSE.sub(" ", part).lower())) for part in both)
    only = {"text": [w for w in plain if w not in rich], "HTML": [w for w in rich if w not in plain]}
    figures_first = {part: sorted(words, key=lambda w: not w[0].isdigit()) for part, words in only.items() if words}
    if figures_first:
        figures = any(words[0][0].isdigit() for words in figures_first.values())
        much = 5 * sum(map(len, only.values())) > len(plain) + len(rich)
        details = " ".join(f"Only in the {part}: {_some(words, 6)}." for part, words in figures_first.items())
        yield Flag("warning" if figures or much else "note", "parts", f"The text and HTML parts differ. {details}")
