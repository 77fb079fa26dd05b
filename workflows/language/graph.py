"""A workflow as a graph. One with errors is still a graph, so that the rest of it can be checked and drawn."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from content import intake
from workflows.language import format
from workflows.language.references import LOOP_KEYS, Reference, references_in


@dataclass(frozen=True)
class Error(intake.Fault):
    code: str  # its kind, for the statistics of drafting


def error(code: str, at: intake.Path, message: str) -> Error:
    found = intake.fault(at, message)
    return Error(found.path, found.message, code)


@dataclass(eq=False)
class Edge:
    index: int
    source: "Node"
    target: "Node"
    when: str


@dataclass(eq=False, repr=False)
class Node:
    index: int
    id: str
    type: str  # "" if it is not a known one
    name: str
    written: dict[str, Any]  # its config, even if that has errors
    config: Any  # a `format.Config`, or None if it has errors
    incoming: list[Edge] = field(default_factory=list)
    outgoing: list[Edge] = field(default_factory=list)
    loop: "Node | None" = None  # the loop that runs it once for each item
    body: list["Node"] = field(default_factory=list)  # of a loop, in order
    rank: int = 0  # its place in `Graph.order`
    disconnected: bool = False  # an error leaves open what comes before it

    @property
    def at(self) -> intake.Path:
        return ("nodes", self.index)

    @property
    def in_errors(self) -> str:
        """What follows the message of each of its errors."""
        return f" (node {self.id[:64]!r})" if self.id else ""

    @property
    def output_key(self) -> str:
        key = self.written.get("outputKey")
        return key.strip() if isinstance(key, str) else "output"

    @property
    def parents(self) -> list["Node"]:
        return list(dict.fromkeys(edge.source for edge in self.incoming))

    @property
    def children(self) -> list["Node"]:
        return list(dict.fromkeys(edge.target for edge in self.outgoing))

    def ancestors(self) -> list["Node"]:
        return reachable(self.parents, lambda node: node.parents)

    def descendants(self) -> list["Node"]:
        return reachable(self.children, lambda node: node.children)

    @property
    def last_nodes(self) -> list["Node"]:
        """Of a loop: those whose output is an item's."""
        return [node for node in self.body if not node.outgoing]

    @property
    def channels(self) -> list[str]:
        sources: Any = (self.config, getattr(self.config, "fallback", None))
        return [source.channel for source in sources if hasattr(source, "channel")]

    @property
    def templates(self) -> dict[str, Any]:
        return {name: self.written[name] for name in format.TEMPLATED.get(self.type, ()) if name in self.written}

    @cached_property
    def references(self) -> list[Reference]:
        return list(dict.fromkeys(references_in(self.templates)))


@dataclass
class Graph:
    document: Any = None  # as it is stored: what was written, less the loose spellings
    nodes: dict[str, Node] = field(default_factory=dict)
    nodes_without_id: list[Node] = field(default_factory=list)  # nodes without an id of their own
    order: list[Node] = field(default_factory=list)  # each after all that lead to it
    errors: list[Error] = field(default_factory=list)

    def of_type(self, kind: str) -> Iterator[Node]:
        return (node for node in self.nodes.values() if node.type == kind)

    @cached_property
    def trigger(self) -> Node:
        return next(self.of_type("trigger"))

    @property
    def channels(self) -> set[str]:
        return {channel for node in self.order for channel in node.channels}

    @cached_property
    def read_as_json(self) -> set[Node]:
        """The nodes whose output has to be JSON, because a part of it is referred to or a loop goes through it."""
        found = set()
        for node in self.order:
            for reference in node.references:
                is_the_list = node.type == "loop" and isinstance(node.written["items"], str)
                if len(reference.steps) > 1 or is_the_list:
                    found.update(self.targets(node, reference))
        return found

    @cached_property
    def users(self) -> dict[Node, list[Node]]:
        """For each node, those that refer to its output. The nodes in a loop refer only to its items."""
        found: dict[Node, list[Node]] = {node: [] for node in self.order}
        for node in self.order:
            for source in self.inputs(node):
                if source is not node.loop:
                    found[source].append(node)
        return found

    def is_about_the_item(self, reference: Reference) -> bool:
        """A loop node may itself be called `loop`, and then {{loop.output}} is its output."""
        about_position = "loop" not in self.nodes or not reference.steps or reference.steps[0] in LOOP_KEYS
        return reference.head == "item" or (reference.head == "loop" and about_position)

    def targets(self, node: Node, reference: Reference) -> list[Node]:
        """The nodes whose output a reference in a valid graph may stand for."""
        if self.is_about_the_item(reference):
            return [node.loop] if node.loop else []
        if reference.head == "prev":
            return node.parents
        return [self.trigger if reference.head == "trigger" else self.nodes[reference.head]]

    def inputs(self, node: Node, references: list[Reference] | None = None) -> list[Node]:
        if references is None:
            references = node.references
        return list(dict.fromkeys(target for reference in references for target in self.targets(node, reference)))

    def steps_into_output(self, reference: Reference) -> tuple[str, ...]:
        """Those after the output's key, which only {{trigger.FIELD}} may leave out."""
        if reference.head == "trigger" and reference.steps[:1] not in (("output",), (self.trigger.output_key,)):
            return reference.steps
        return reference.steps[1:]


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], list[Node]]) -> list[Node]:
    """The starts and all that they lead to, in the graph's order."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node.rank)


def arrange(graph: Graph, *, edges_known: bool) -> None:
    everything = [*graph.nodes.values(), *graph.nodes_without_id]
    triggers = sorted((node for node in everything if node.type == "trigger"), key=lambda node: node.index)
    graph.errors += _trigger_errors(triggers)
    graph.errors += _sort(graph, [*graph.of_type("trigger"), *graph.nodes.values()])
    start_known = edges_known and any(node.type == "trigger" for node in graph.order)
    starts = [node for node in graph.order if node.type == "trigger" or node.disconnected or not start_known]
    reached = set(reachable(starts, lambda node: node.children))
    for node in graph.order:
        if node not in reached:
            message = f"the node {node.id!r} is unreachable: no chain of edges leads to it from the trigger"
            graph.errors.append(error("unreachable", node.at, message))
            node.disconnected = True
        node.disconnected |= not start_known or any(edge.source.disconnected for edge in node.incoming)
        if node.type == "trigger":
            message = f"leads into the trigger {node.id!r}, which must come first"
            graph.errors += [error("bad_edge", ("edges", edge.index, "to"), message) for edge in node.incoming]
        graph.errors += _place_in_loop(node)
    graph.errors += [found for loop in graph.of_type("loop") for found in _loop_errors(loop)]


def _trigger_errors(triggers: list[Node]) -> Iterator[Error]:
    if not triggers:
        yield error("trigger", ("nodes",), "has no node of type trigger; a workflow needs exactly one")
    for extra in triggers[1:]:
        message = f"{extra.id!r} is a trigger, and so is {triggers[0].id!r}; a workflow needs exactly one"
        yield error("trigger", (*extra.at, "type"), message)


def _sort(graph: Graph, roots: list[Node]) -> list[Error]:
    """Fill in `graph.order`. Every edge that closes a cycle is reported and dropped; graphlib would find only one."""
    finished: dict[Node, None] = {}
    closing: dict[Edge, Error] = {}
    for root in roots:
        trail = {root: reversed(root.outgoing)}  # the path from the root, with the edges that are yet to be followed
        while trail and root not in finished:
            edge = next(trail[next(reversed(trail))], None)
            if edge is None:
                finished[trail.popitem()[0]] = None
            elif edge.target in trail:
                closing[edge] = _cycle(edge, list(trail))
            elif edge.target not in finished:
                trail[edge.target] = reversed(edge.target.outgoing)
    graph.order = list(reversed(finished))
    for rank, node in enumerate(graph.order):
        node.rank = rank
        node.incoming = [edge for edge in node.incoming if edge not in closing]
        node.outgoing = [edge for edge in node.outgoing if edge not in closing]
    return list(closing.values())


def _cycle(edge: Edge, trail: list[Node]) -> Error:
    ids = [node.id for node in trail[trail.index(edge.target) :][:7]]
    if len(ids) > 6:
        ids[6:] = ["…", edge.source.id]
    message = f"closes a cycle: {' -> '.join([*ids, edge.target.id])}"
    if edge.target.type == "loop":
        message += "; a loop repeats by itself, and needs no edge back"
    return error("cycle", ("edges", edge.index), message)


def _place_in_loop(node: Node) -> Iterator[Error]:
    """A node is in a loop if its edges come from that loop's `each` side. They must all agree."""
    sides = {edge: edge.source if edge.when == "each" else edge.source.loop for edge in node.incoming}
    loops = set(sides.values())
    if len(loops) > 1:
        edge, loop = next((edge, loop) for edge, loop in sides.items() if loop)
        message = (
            f"{node.id!r} has edges from both inside and outside the loop {loop.id!r}. To run it once afterwards, "
            f"use an edge from {loop.id!r} with when: done. To run it for each item, lead the others into {loop.id!r}"
        )
        yield error("loop", ("edges", edge.index), message)
        node.disconnected = True
        return
    node.loop = next(iter(loops), None)
    if node.loop:
        node.loop.body.append(node)


def _loop_errors(loop: Node) -> Iterator[Error]:
    if loop.loop:
        yield error("loop", loop.at, f"the loop {loop.id!r} is inside the loop {loop.loop.id!r}; loops do not nest")
    if not loop.disconnected and not any(edge.when == "each" for edge in loop.outgoing):
        yield error("loop", loop.at, f"the loop {loop.id!r} repeats nothing; add an edge from it with when: each")
    if len(loop.body) > format.MAX_LOOP_NODES:
        yield error("size", loop.at, f"the loop {loop.id!r} repeats more than {format.MAX_LOOP_NODES} nodes")
