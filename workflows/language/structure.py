"""Orders a graph, finds each loop's nodes, and reports what is wrong with its shape. Nothing here recurses."""

from collections.abc import Iterable, Iterator

from workflows.language import format
from workflows.language.graph import Edge, Error, Graph, Node, error


def arrange(graph: Graph, *, edges_known: bool) -> None:
    triggers = sorted(
        (n for n in (*graph.nodes.values(), *graph.nodes_without_id) if n.type == "trigger"), key=lambda n: n.index
    )
    graph.errors += _trigger_errors(triggers)
    graph.errors += _sort(
        graph, [*(node for node in triggers if node not in graph.nodes_without_id), *graph.nodes.values()]
    )
    start_known = edges_known and any(node.type == "trigger" for node in graph.order)
    reached = _below(node for node in graph.order if node.type == "trigger" or node.disconnected or not start_known)
    for node in graph.order:
        if node not in reached:
            message = f"the node {node.id!r} is unreachable: no chain of edges leads to it from the trigger"
            graph.errors.append(error("unreachable", node.at, message))
        node.disconnected |= (
            not start_known or node not in reached or any(edge.source.disconnected for edge in node.incoming)
        )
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
    """Fill in `graph.order`. An edge that closes a cycle is reported and dropped."""
    finished: list[Node] = []
    seen, errors, closing = set[Node](), list[Error](), set[Edge]()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        trail, depths, unvisited = [root], {root: 0}, [reversed(root.outgoing)]
        while trail:
            if (edge := next(unvisited[-1], None)) is None:
                unvisited.pop()
                finished.append(trail.pop())
                del depths[finished[-1]]
            elif edge.target in depths:
                closing.add(edge)
                errors.append(_cycle(edge, trail, depths[edge.target]))
            elif edge.target not in seen:
                seen.add(edge.target)
                depths[edge.target] = len(trail)
                trail.append(edge.target)
                unvisited.append(reversed(edge.target.outgoing))
    graph.order = finished[::-1]
    for rank, node in enumerate(graph.order):
        node.rank = rank
        node.incoming = [edge for edge in node.incoming if edge not in closing]
        node.outgoing = [edge for edge in node.outgoing if edge not in closing]
    return errors


def _cycle(edge: Edge, trail: list[Node], start: int) -> Error:
    shown = [node.id for node in trail[start : start + 6]] + (["…", edge.source.id] if len(trail) > start + 6 else [])
    advice = "; a loop repeats by itself, and needs no edge back" if edge.target.type == "loop" else ""
    return error("cycle", ("edges", edge.index), f"closes a cycle: {' -> '.join([*shown, edge.target.id])}{advice}")


def _below(starts: Iterable[Node]) -> set[Node]:
    found = set(waiting := list(starts))
    while waiting:
        fresh = {edge.target for edge in waiting.pop().outgoing} - found
        found |= fresh
        waiting += fresh
    return found


def _place_in_loop(node: Node) -> Iterator[Error]:
    """A node is in a loop if its edges come from that loop's `each` side. They must all agree."""
    sides = {edge: edge.source if edge.when == "each" else edge.source.loop for edge in node.incoming}
    if len(loops := set(sides.values())) > 1:
        edge, loop = next((edge, loop) for edge, loop in sides.items() if loop)
        message = (
            f"{node.id!r} has edges from both inside and outside the loop {loop.id!r}. To run it once afterwards, "
            f"use an edge from {loop.id!r} with when: done. To run it for each item, lead the others into {loop.id!r}"
        )
        yield error("loop", ("edges", edge.index), message)
        node.disconnected = True
    elif loops and (around := loops.pop()):
        node.loop = around
        around.body.append(node)


def _loop_errors(loop: Node) -> Iterator[Error]:
    if loop.loop:
        yield error("loop", loop.at, f"the loop {loop.id!r} is inside the loop {loop.loop.id!r}; loops do not nest")
    if not loop.disconnected and not any(edge.when == "each" for edge in loop.outgoing):
        yield error("loop", loop.at, f"the loop {loop.id!r} repeats nothing; add an edge from it with when: each")
    if len(loop.body) > format.MAX_LOOP_NODES:
        yield error("size", loop.at, f"the loop {loop.id!r} repeats more than {format.MAX_LOOP_NODES} nodes")
