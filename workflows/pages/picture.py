"""Draws a graph as SVG. The colours are in the style sheet, so it follows the reader's theme."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from itertools import pairwise
from statistics import fmean

from django.utils.safestring import SafeString, mark_safe

from content.masking import mask
from workflows.language.graph import Edge, Graph, Node

WIDTH, GAP, ROW_GAP, PADDING = 216, 24, 48, 14
MAX_BENDS = 3000  # beyond that, long edges run straight instead of around the nodes between

Point = tuple[float, float]
MARGIN, LINE = 8, 17
_ARROW = (
    '<defs><marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" markerHeight="8" '
    'markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></defs>'
)


@dataclass
class Layout:
    width: float = 0
    height: float = 0
    corners: dict[Node, Point] = field(default_factory=dict)
    frames: dict[Point, Point] = field(default_factory=dict)  # around each loop: its corner, and its size
    # In pairs: an edge goes straight down within a pair, and curves from one pair to the next.
    routes: dict[Edge, list[Point]] = field(default_factory=dict)

    def include(self, inner: "Layout", x: float, y: float) -> None:
        self.corners |= {node: (a + x, b + y) for node, (a, b) in inner.corners.items()}
        self.frames |= {(a + x, b + y): size for (a, b), size in inner.frames.items()}
        self.routes |= {edge: [(a + x, b + y) for a, b in route] for edge, route in inner.routes.items()}


@dataclass(eq=False)
class _Block:
    """A node, a framed loop or, with nothing inside, the place where a long edge crosses a row."""

    inner: Layout
    row: int = 0
    above: list["_Block"] = field(default_factory=list)
    x: float = 0  # of its middle
    y: float = 0


def lay_out(graph: Graph, height: int) -> Layout:
    groups: dict[Node, list[Layout]] = defaultdict(list)
    outermost: dict[Node, Node] = {}
    for node in graph.order:
        outermost[node] = outermost[node.loop] if node.loop else node
        groups[outermost[node]].append(Layout(WIDTH, height, {node: (0, 0)}))
    return _arrange([_framed(_arrange(group)) if group[1:] else group[0] for group in groups.values()])


def _framed(inner: Layout) -> Layout:
    framed = Layout(inner.width + 2 * PADDING, inner.height + 2 * PADDING)
    framed.frames[0, 0] = framed.width, framed.height
    framed.include(inner, PADDING, PADDING)
    return framed


def _arrange(parts: list[Layout]) -> Layout:
    """`parts` come in the graph's order."""
    blocks = [_Block(part) for part in parts]
    block_of = {node: block for block in blocks for node in block.inner.corners}
    edges = [e for node in block_of for e in node.incoming if block_of.get(e.source) not in (None, block_of[node])]
    for edge in edges:
        block_of[edge.target].row = max(block_of[edge.target].row, block_of[edge.source].row + 1)
    bending = sum(block_of[e.target].row - block_of[e.source].row - 1 for e in edges) <= MAX_BENDS
    trails: dict[Edge, list[_Block]] = {}
    for edge in edges:
        start, end = block_of[edge.source], block_of[edge.target]
        bends = [_Block(Layout(), row) for row in range(start.row + 1, end.row) if bending]
        trails[edge] = trail = [start, *bends, end]
        for upper, lower in pairwise(trail):
            lower.above.append(upper)
        blocks += bends
    whole, bottoms = _place(blocks)
    for edge, (start, *bends, end) in trails.items():
        x, y = whole.corners[edge.target]
        crossings = [point for bend in bends for point in ((bend.x, bend.y), (bend.x, bottoms[bend.row]))]
        leaving = [(start.x, start.y + start.inner.height), (start.x, bottoms[start.row])]
        whole.routes[edge] = [*leaving, *crossings, (x + WIDTH / 2, end.y), (x + WIDTH / 2, y)]
    return whole


def _place(blocks: list[_Block]) -> tuple[Layout, list[float]]:
    rows: dict[int, list[_Block]] = defaultdict(list)
    for block in blocks:
        rows[block.row].append(block)
    bottoms: list[float] = []
    top = 0.0
    for _, row in sorted(rows.items()):
        for block in row:
            block.x, block.y = fmean([upper.x for upper in block.above] or [0]), top
        _spread(sorted(row, key=lambda block: block.x))
        bottoms.append(top + max(block.inner.height for block in row))
        top = bottoms[-1] + ROW_GAP
    left = min((block.x - block.inner.width / 2 for block in blocks), default=0)
    whole = Layout(height=max(bottoms, default=0))
    for block in blocks:
        block.x -= left
        whole.width = max(whole.width, block.x + block.inner.width / 2)
        whole.include(block.inner, block.x - block.inner.width / 2, block.y)
    return whole, bottoms


def _spread(row: list[_Block]) -> None:
    """Move blocks as little as keeps them apart: those that would overlap shift together, about their common middle."""
    offsets, used = [], 0.0
    for block in row:
        offsets.append(used + block.inner.width / 2)
        used += block.inner.width + GAP
    crowds: list[tuple[float, int]] = []  # the sum of the shifts that its blocks want, and how many they are
    for block, offset in zip(row, offsets, strict=True):
        wanted, size = block.x - offset, 1
        while crowds and crowds[-1][0] / crowds[-1][1] > wanted / size:
            other, others = crowds.pop()
            wanted, size = wanted + other, size + others
        crowds.append((wanted, size))
    shifts = [wanted / size for wanted, size in crowds for _ in range(size)]
    for block, offset, shift in zip(row, offsets, shifts, strict=True):
        block.x = offset + shift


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
    shapes = {"graph": True, "broad": width > 760, "short": depth < 640}
    classes = " ".join(name for name, applies in shapes.items() if applies)
    parts = [
        f'<svg class="{classes}" role="group" aria-label="The workflow as a graph" '
        f'width="{width}" height="{depth}" viewBox="{-MARGIN} {-MARGIN} {width} {depth}">{_ARROW}',
        *(
            f'<rect class="frame" x="{x:.0f}" y="{y:.0f}" width="{across:.0f}" height="{down:.0f}" rx="14"/>'
            for (x, y), (across, down) in layout.frames.items()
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
