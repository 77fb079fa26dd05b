"""Places a graph in rows, top to bottom. A loop and its nodes are laid out alone, then placed as one framed block."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from workflows.language.graph import Edge, Graph, Node

WIDTH, GAP, ROW_GAP, PADDING = 216, 24, 48, 14
MAX_BENDS = 3000  # beyond that, long edges run straight instead of around the nodes between

Point = tuple[float, float]


@dataclass
class Frame:
    x: float
    y: float
    width: float
    height: float


@dataclass
class Layout:
    width: float = 0
    height: float = 0
    corners: dict[Node, Point] = field(default_factory=dict)
    frames: list[Frame] = field(default_factory=list)
    # In pairs: an edge goes straight down within a pair, and curves from one pair to the next.
    routes: dict[Edge, list[Point]] = field(default_factory=dict)

    def include(self, inner: "Layout", x: float, y: float) -> None:
        self.corners |= {node: (a + x, b + y) for node, (a, b) in inner.corners.items()}
        self.frames += [Frame(f.x + x, f.y + y, f.width, f.height) for f in inner.frames]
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
    framed.frames.append(Frame(0, 0, framed.width, framed.height))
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
