"""Orders a graph, finds each loop's nodes, and reports what is wrong with its shape. Nothing here recurses."""

from collections.abc import Iterator

from workflows.language import format
from workflows.language.graph import Edge, Error, Graph, Node, error, reachable


def arrange(graph: Graph, *, edges_known: bool) -> None:
    triggers = sorted(
        (n for n in (*graph.nodes.values(), *graph.nodes_without_id) if n.type == "trigger"), key=lambda n: n.index
    )
    graph.errors += _trigger_errors(triggers)
    graph.errors += _sort(
        graph, [*(node for node in triggers if node not in graph.nodes_without_id), *graph.nodes.values()]
    )
    start_known = edges_known and any(node.type == "trigger" for node in graph.order)
    starts = [node for node in graph.order if node.type == "trigger" or node.disconnected or not start_known]
    reached = set(reachable(starts, lambda node: node.children))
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
