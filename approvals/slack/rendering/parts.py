"""Labelled pieces of text, shown whole or cut to fit. A label is a block of its own, so content cannot imitate one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from approvals import links, titles
from approvals.slack import blocks
from approvals.slack.blocks import Block, Room
from content import characters
from ledger.models import Operation

EXCERPTS = (1200, 600, 300, 120, 40)
MAYBE_SENT = "⛔ Possibly already sent"


@dataclass(frozen=True)
class Part:
    label: str
    text: str  # masked
    essence: str = ""  # a shorter form that is kept while anything is: the addresses without their names

    def drawn(self, limit: int | None = None) -> list[Block]:
        text = characters.mark(self.text if limit is None else self.text[: limit + 1])
        if limit is not None and len(text) > limit:
            text = text[:limit].rstrip() + "… (shortened)"
        return [blocks.context(blocks.plain(blocks.one_line(self.label, 300))), *blocks.paragraphs(text)]


def whole(parts: Sequence[Part], room: Room) -> list[Block] | None:
    if sum(len(part.text) for part in parts) > room.size:
        return None
    drawn = [block for part in parts for block in part.drawn()]
    return drawn if room.holds(drawn) else None


def fitted(parts: Sequence[Part], room: Room) -> list[Block]:
    """As much as fits. Parts without an essence are cut first, and then dropped."""
    lean = [replace(part, text=part.essence or part.text) for part in parts]
    most = room.blocks // 2 - 2
    steps = [(parts, most, room.size), *((lean, kept, room.size) for kept in (most, 4, 0))]
    for source, kept, allowed in [*steps, (lean, 4, room.size // 2), (lean, 0, room.size // 8)]:
        shown = [part for n, part in enumerate(source) if part.essence or n < kept]
        for limit in EXCERPTS:
            drawn = [block for part in shown for block in part.drawn(allowed if part.essence else limit)]
            if room.holds(drawn):
                return drawn
    return []


def lines(pairs: Iterable[tuple[str, str]]) -> str:
    """One pair on each line, whatever it holds."""
    return "\n".join(" ↵ ".join(f"{label}: {value}".split("\n")).replace("\r", "") for label, value in pairs)


def name(operation: Operation, limit: int = 150) -> str:
    return blocks.one_line(titles.title_of(operation), limit)


def marked(text: str, operation: Operation) -> str:
    """For rows and notifications, which show no warnings."""
    if operation.possibly_sent:
        return f"{MAYBE_SENT} · {text}"
    return text


def outline(operation: Operation) -> list[Block]:
    """Enough to recognise it by, without reading its payload."""
    summary = operation.summary if operation.summary != titles.title_of(operation) else ""
    to = f"To {operation.recipients}" if operation.recipients else ""
    text = "\n".join(blocks.one_line(line, 400) for line in (summary, to) if line)
    return blocks.paragraphs(text) if text else []


def open_link(operation: Operation, label: str = "Open") -> Block:
    return blocks.link(label, links.operation_url(operation))
