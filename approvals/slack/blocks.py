"""Block Kit, within its limits. Whatever an agent, a model or a remote wrote goes into `plain_text`, never `mrkdwn`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from adapters.slack.api import escape, length
from content import characters, masking

Block = dict[str, Any]

MAX_TEXT = 3000
MAX_FALLBACK = 600  # chat.update refuses more than 4,000 bytes
_MASK_REACH = 8192


def _without_empty(**fields: Any) -> Block:
    """Slack refuses an empty value where it accepts a missing key."""
    return {key: value for key, value in fields.items() if value}


def _head(text: str, limit: int) -> str:
    head = text[:limit]
    while length(head) > limit:
        head = head[: min(len(head) - 1, len(head) * limit // length(head))]
    return head


def shorten(text: str, limit: int) -> str:
    return text if _head(text, limit) == text else _head(text, limit - 1).rstrip() + "…"


def clean(text: str, limit: int) -> str:
    """Outside text, fit to show. Masked before it is cut, or the cut could leave half a secret."""
    return shorten(characters.mark(masking.mask(text[: limit + _MASK_REACH])), limit)


def one_line(text: str, limit: int) -> str:
    return shorten(" ".join(clean(text, limit).split()), limit)


def plain(text: str, limit: int = MAX_TEXT) -> Block:
    return {"type": "plain_text", "text": shorten(text, limit) if text.strip() else "(empty)", "emoji": False}


def mrkdwn(text: str) -> Block:
    """For Sendoff's own words."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def when(moment: datetime) -> str:
    """In mrkdwn. Each reader sees their own time zone."""
    fallback = f"{moment.astimezone(UTC):%d %b %Y %H:%M} UTC"
    return f"<!date^{int(moment.timestamp())}^{{date_short_pretty}} {{time}}|{fallback}>"


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def section(text: Block, accessory: Block | None = None) -> Block:
    # Unless expanded, Slack folds a long section away behind "See more".
    return _without_empty(type="section", text=text, expand=True, accessory=accessory)


def paragraphs(text: str) -> list[Block]:
    """All of `text`, in as many sections as it takes."""
    return [section(plain(piece)) for piece in _pieces(text) if piece.strip()] or [section(plain(""))]


def code(text: str) -> list[Block]:
    """All of `text` in a fixed width. Slack finds no mention or link in a `text` element of rich text."""
    boxes = [{"type": "rich_text_preformatted", "elements": [{"type": "text", "text": each}]} for each in _pieces(text)]
    return [{"type": "rich_text", "elements": [box]} for box in boxes] or paragraphs("")


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        piece = _head(text[start : start + MAX_TEXT], MAX_TEXT)
        if start + len(piece) < len(text):
            gaps = (piece.rfind(gap, len(piece) * 3 // 4) + 1 for gap in "\n ")
            piece = piece[: next(filter(None, gaps), len(piece))]
        yield piece
        start += len(piece)


def context(*elements: Block) -> Block:
    return {"type": "context", "elements": list(elements)}


def note(text: str) -> Block:
    return context(plain(text))


def button(label: str, action_id: str, value: object = "", **more: Any) -> Block:
    return _without_empty(type="button", text=plain(label, 75), action_id=str(action_id), value=str(value), **more)


def link(label: str, url: str) -> Block:
    return button(label, f"open {label}", url=url)


def actions(buttons: Iterable[Block]) -> Block:
    return {"type": "actions", "elements": list(buttons)}


def confirmation(title: str, text: str, yes: str) -> Block:
    return {"title": plain(title, 100), "text": plain(text, 300), "confirm": plain(yes, 30), "deny": plain("Cancel")}


def field(id: str, label: str, element: Block, *, optional: bool = True, hint: str = "") -> Block:
    made = {"type": "input", "block_id": id, "label": plain(label, 150), "optional": optional}
    if hint:
        made["hint"] = plain(hint, 150)
    return made | {"element": element | {"action_id": "value"}}


def text_box(initial: str = "", *, multiline: bool = True) -> Block:
    return {"type": "plain_text_input", "multiline": multiline} | _without_empty(initial_value=initial)


def choice(options: Iterable[str], initial: str) -> Block:
    listed = {option: {"text": plain(option, 75), "value": option} for option in options}
    return _without_empty(type="static_select", options=list(listed.values()), initial_option=listed.get(initial))


def several_choices(labels: dict[str, str]) -> Block:
    options = [{"text": plain(label, 75), "value": value} for value, label in labels.items()]
    return {"type": "multi_static_select", "options": options}


def modal(title: str, blocks: list[Block], *, submit: str = "", verb: str = "", about: object = "") -> Block:
    view = {"type": "modal", "title": plain(title, 24), "close": plain("Close"), "blocks": blocks}
    form = {"submit": plain(submit, 24), "callback_id": str(verb), "private_metadata": str(about)}
    return view | form if submit else view


@dataclass(frozen=True)
class Room:
    """What a card or a view holds besides its heading and buttons."""

    blocks: int
    size: int
    in_bytes: bool = False

    def holds(self, blocks: list[Block]) -> bool:
        return len(blocks) <= self.blocks and len(json.dumps(blocks, ensure_ascii=self.in_bytes)) <= self.size


# A message holds 50 blocks, and has been seen refused from about 13,000 characters. A view holds 100, and 250 kB.
CARD = Room(40, 8000)
SMALL_CARD = Room(20, 2500)
VIEW = Room(88, 225_000, in_bytes=True)


@dataclass(frozen=True)
class Drawing:
    text: str  # for notifications
    blocks: list[Block]
    live: bool = True  # it waits for something, and so is worth posting
    postponed: bool = False  # it may not be needed, so posting waits for a second
    text_is_mrkdwn: bool = False  # Sendoff's own, with mentions that are meant

    def message(self) -> dict[str, Any]:
        text = self.text if self.text_is_mrkdwn else escape(one_line(self.text, MAX_FALLBACK))
        return {"text": text, "blocks": self.blocks, "mrkdwn": self.text_is_mrkdwn}

    def as_text(self, url: str) -> "Drawing":
        """For when Slack refuses its blocks. Nothing can be decided on it, so it leads to the browser."""
        text = self.message()["text"]
        return replace(self, text=f"{text}\n<{url}|Open it in Sendoff>", blocks=[], text_is_mrkdwn=True)
