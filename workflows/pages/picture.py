"""Draws a graph as SVG. The colours are in the style sheet, so it follows the reader's theme."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from html import escape

from django.utils.safestring import SafeString, mark_safe

from content.masking import mask
from workflows.language.graph import Graph, Node
from workflows.pages.layout import WIDTH, Layout, Point, lay_out

MARGIN, LINE = 8, 17
_ARROW = (
    '<defs><marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" '
    'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></defs>'
)


@dataclass(frozen=True)
class Caption:
    """What a box says under its node's name."""

    lines: list[str]
    tone: str = ""
    link: str = ""


def draw(graph: Graph, captions: Mapping[Node, Caption]) -> SafeString:
    height = 34 + LINE * max((len(caption.lines) for caption in captions.values()), default=0)
    layout = lay_out(graph, height)
    width, depth = round(layout.width) + 2 * MARGIN, round(layout.height) + 2 * MARGIN
    classes = " ".join(
        name for name, applies in {"graph": True, "broad": width > 760, "short": depth < 640}.items() if applies
    )
    parts = [
        f'<svg class="{classes}" role="group" aria-label="The workflow as a graph" '
        f'width="{width}" height="{depth}" viewBox="{-MARGIN} {-MARGIN} {width} {depth}">{_ARROW}',
        *(
            f'<rect class="frame" x="{f.x:.0f}" y="{f.y:.0f}" width="{f.width:.0f}" height="{f.height:.0f}" rx="14"/>'
            for f in layout.frames
        ),
        *(f'<path class="edge" marker-end="url(#arrow)" d="{_path(route)}"/>' for route in layout.routes.values()),
        *_labels(layout),
        *(_box(node, corner, height, captions[node]) for node, corner in layout.corners.items()),
        "</svg>",
    ]
    return mark_safe("".join(parts))


def _path(route: list[Point]) -> str:
    steps = [f"M{route[0][0]:.0f} {route[0][1]:.0f}V{route[1][1]:.0f}"]
    for (x0, y0), (x1, y1), (_, y2) in zip(route[1::2], route[2::2], route[3::2], strict=False):
        middle = (y0 + y1) / 2  # each curve ends early, so that an arrow's head points straight down
        steps.append(f"C{x0:.0f} {middle + 8:.0f} {x1:.0f} {middle - 14:.0f} {x1:.0f} {y1 - 8:.0f}V{y2:.0f}")
    return "".join(steps)


def _labels(layout: Layout) -> Iterator[str]:
    for edge, (_, (x0, y0), (x1, y1), *_) in layout.routes.items():
        if edge.when:
            yield f'<text class="when" x="{(x0 + x1) / 2:.0f}" y="{(y0 + y1) / 2 + 1:.0f}">{edge.when}</text>'


def _box(node: Node, corner: Point, height: int, caption: Caption) -> str:
    name = mask(node.name[:200])
    rounding = 22 if node.type == "trigger" else 8
    lines = "".join(
        f'<text class="line{n}" x="14" y="{39 + n * LINE}">{_fitted(line[:200], 30)}</text>'
        for n, line in enumerate(caption.lines)
    )
    box = (
        f'<g class="node {node.type} {caption.tone}" transform="translate({corner[0]:.0f} {corner[1]:.0f})">'
        f'<title>{escape(name)}</title><rect width="{WIDTH}" height="{height}" rx="{rounding}"/>'
        f'<text class="name" x="14" y="22">{_fitted(name, 25)}</text>{lines}</g>'
    )
    return f'<a href="{escape(caption.link)}">{box}</a>' if caption.link else box


@lru_cache(maxsize=4096)  # most lines are the same in many boxes, and on each refresh of a run's page
def _fitted(text: str, room: int) -> str:
    """SVG neither wraps nor shortens text. A wide character, as in Korean, takes the room of two."""
    text, used = " ".join(text.split()), 0.0
    if not text.isascii():
        text = "".join("\ufffd" if unicodedata.category(sign) == "Cf" else sign for sign in text)
    for end, sign in enumerate(text):
        if unicodedata.east_asian_width(sign) in "WF":
            used += 2
        else:
            used += 1.25 if sign.isupper() else 1
        if used > room:
            return escape(text[: end - 1].rstrip()) + "…"
    return escape(text)
