"""Labelled pieces of text, shown whole or cut to fit. A label is a block of its own, so content cannot imitate one."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from approvals import previews
from approvals.config import operation_url
from approvals.slack import blocks
from approvals.slack.blocks import Block, Drawing, Room
from approvals.slack.interactions import Say
from content import characters, masking
from ledger.models import Operation

EXCERPTS = (1200, 600, 300, 120, 40)
MAYBE_SENT = "⛔ Possibly already sent"


@dataclass(frozen=True)
class Part:
    label: str
    text: str  # masked
    short_form: str = ""  # a shorter form that is kept while anything is: the addresses without their names
    is_code: bool = False  # a command or a diff

    def drawn(self, limit: int = sys.maxsize) -> list[Block]:
        text = characters.mark(self.text[: limit + 1])
        if len(text) > limit:
            text = text[:limit].rstrip() + "… (shortened)"
        draw = blocks.code if self.is_code else blocks.paragraphs
        return [blocks.note(blocks.one_line(self.label, 300)), *draw(text)]


def whole(parts: Sequence[Part], room: Room) -> list[Block] | None:
    if sum(len(part.text) for part in parts) > room.size:
        return None
    drawn = [block for part in parts for block in part.drawn()]
    return drawn if room.holds(drawn) else None


def fitted(parts: Sequence[Part], room: Room) -> list[Block]:
    """As much as fits. Parts without a short form are cut first, and then dropped."""
    lean = [replace(part, text=part.short_form or part.text) for part in parts]
    most = room.blocks // 2 - 2
    steps = [(parts, most, room.size), *((lean, kept, room.size) for kept in (most, 4, 0))]
    for source, kept, allowed in [*steps, (lean, 4, room.size // 2), (lean, 0, room.size // 8)]:
        shown = [part for n, part in enumerate(source) if part.short_form or n < kept]
        for limit in EXCERPTS:
            drawn = [block for part in shown for block in part.drawn(allowed if part.short_form else limit)]
            if room.holds(drawn):
                return drawn
    return []


def as_much_as_fits(parts: Sequence[Part], room: Room) -> list[Block]:
    return whole(parts, room) or fitted(parts, room)


def reply(say: Say, room: Room) -> Drawing:
    shown = blocks.paragraphs(blocks.clean(say.text, 2500))
    if say.buttons:
        shown.append(blocks.actions(say.buttons))
    unsaved = [Part(f"Not saved: {each.label}", masking.mask(each.text or "")) for each in say.unsaved]
    return Drawing(say.text, shown + as_much_as_fits(unsaved, room))


def lines(pairs: Iterable[tuple[str, str]]) -> str:
    """One pair on each line, whatever it holds."""
    return "\n".join(" ↵ ".join(f"{label}: {value}".split("\n")).replace("\r", "") for label, value in pairs)


def name(operation: Operation) -> str:
    return blocks.one_line(previews.title_of(operation), 150)


def marked(text: str, operation: Operation) -> str:
    """For rows and notifications, which show no warnings."""
    if operation.possibly_sent:
        return f"{MAYBE_SENT} · {text}"
    return text


def outline(operation: Operation) -> list[Block]:
    """Enough to recognise it by, without reading its payload."""
    found = []
    if operation.summary != previews.title_of(operation):
        found.append(operation.summary)
    if operation.recipients:
        found.append(f"To {operation.recipients}")
    return short_lines(found)


def short_lines(texts: Iterable[str]) -> list[Block]:
    text = "\n".join(blocks.one_line(line, 400) for line in texts if line)
    return blocks.paragraphs(text) if text else []


def open_link(operation: Operation, label: str = "Open") -> Block:
    return blocks.link(label, operation_url(operation))
