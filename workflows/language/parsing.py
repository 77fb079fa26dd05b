"""Reads any JSON value as a graph. Each node and edge is read alone, so that one error hides no other."""

import json
from functools import lru_cache
from typing import Any, TypeVar

from adapters import exact
from content import intake
from workflows.language import format
from workflows.language.format import MAX_ERRORS
from workflows.language.graph import Edge, Error, Graph, Node, arrange, error
from workflows.language.references import BUILT_IN, decoded, entries

M = TypeVar("M", bound=intake.Loose)

_STRUCTURED = ("payload", "query", "fallback", "outputSchema", "items")
_TOO_LARGE = f"The workflow is larger than {format.MAX_BYTES >> 20} MB, which is the limit"


def read_text(text: str | bytes) -> Graph:
    """JSON as it came from a file, a form or a request."""
    if len(text) > 4 * format.MAX_BYTES:  # leaves room for indentation
        return Graph(errors=[error("size", (), _TOO_LARGE)])
    try:
        if isinstance(text, bytes):
            text = text.decode(json.detect_encoding(text))
        return read(text if text.lstrip().startswith("```") else intake.read_json(text))
    except UnicodeDecodeError:
        return Graph(errors=[error("json", (), "The workflow is not UTF-8 text")])
    except intake.Invalid as invalid:
        return Graph(errors=[Error(fault.path, fault.message, "json") for fault in invalid.faults])


def read(value: Any) -> Graph:
    """A decoded value, or a string that spells one."""
    try:
        value = intake.embedded(value)
        unfit = list(intake.unfit(value))
    except ValueError as problem:
        return Graph(errors=[error("json", (), f"The workflow {problem}")])
    if not isinstance(value, dict):
        return Graph(errors=[error("json", (), "The workflow must be a JSON object with nodes and edges")])
    if unfit:
        return Graph(errors=[Error(fault.path, fault.message, "json") for fault in unfit])
    nodes, edges = _entries(value.get("nodes")), _entries(value.get("edges"))
    if oversize := _oversize(value, nodes or [], edges or []):
        return Graph(errors=oversize)
    graph = Graph()
    _parse(graph, format.Document, value | {key: [] for key in ("nodes", "edges") if _entries(value.get(key))}, ())
    if not graph.errors and None in (nodes, edges):  # intake reads a lone value as a list of one
        return Graph(errors=[error("json", (), "The workflow's nodes and edges must be lists of objects")])
    # Past the limit on errors the rest is left unread, and so is the shape, which would be judged on a part.
    written = [_add_node(graph, n, entry) for n, entry in enumerate(nodes or []) if len(graph.errors) <= MAX_ERRORS]
    unread = (nodes or [])[len(written) :]
    graph.document = value | {"nodes": written + unread, "edges": list(map(decoded, edges or []))}
    for index, entry in enumerate(edges or []):
        if nodes is not None and len(graph.errors) <= MAX_ERRORS:
            _add_edge(graph, index, entry)
    if nodes is not None:
        arrange(graph, edges_known=edges is not None and len(graph.errors) <= MAX_ERRORS)
    return graph


@lru_cache(maxsize=16)
def read_stored(text: str) -> Graph:
    """A saved version. Its graph is shared, so it must not be changed."""
    return read(exact.loads(text))


def _entries(value: Any) -> list[Any] | None:
    value = decoded(value)
    if isinstance(value, dict):
        return [value]
    return value if isinstance(value, list) else None


def _oversize(value: Any, nodes: list[Any], edges: list[Any]) -> list[Error]:
    text = exact.dumps(value)
    if len(text) > format.MAX_BYTES:
        return [error("size", (), _TOO_LARGE)]
    configs = (decoded(entry.get("config")) for entry in map(decoded, nodes) if isinstance(entry, dict))
    schemas = (format.respelled(config).get("outputSchema") for config in configs if isinstance(config, dict))
    counted = [
        ("nodes", "entries", len(nodes), format.MAX_NODES),
        ("edges", "entries", len(edges), format.MAX_EDGES),
        ("nodes", "references", text.count(b"{{"), format.MAX_REFERENCES),
        ("nodes", "bytes of output schemas", sum(len(exact.dumps(s)) for s in schemas if s), format.MAX_SCHEMA_BYTES),
    ]
    return [error("size", (at,), f"has {n:,} {unit}; the limit is {cap:,}") for at, unit, n, cap in counted if n > cap]


def _parse(graph: Graph, model: type[M], value: Any, at: intake.Path, whose: str = "") -> M | None:
    try:
        return intake.parse(model, value, at)
    except intake.Invalid as invalid:
        graph.errors += [Error(fault.path, fault.message + whose, _code(fault.message)) for fault in invalid.faults]
        return None


def _code(message: str) -> str:
    known = {"is required": "required", "is not a known field": "unknown_field", "there is no type": "unknown_type"}
    return next((code for start, code in known.items() if message.startswith(start)), "bad_value")


def _add_node(graph: Graph, index: int, entry: Any) -> Any:
    """Returns the entry as it is stored."""
    at, entry = ("nodes", index), decoded(entry)
    fields = {key: value for key, value in entries(entry) if value is not None}
    id, kind, name = (str(fields.get(key, "")).strip() for key in ("id", "type", "name"))
    node = Node(index, id, kind.lower() if kind.lower() in format.CONFIGS else "", name or id, {}, None)
    _parse(graph, format.NodeFields, entry, at, node.in_errors)
    written = decoded(fields.get("config"))
    if isinstance(written, dict):
        node.written = format.respelled(written)
        node.written |= {key: decoded(node.written[key]) for key in _STRUCTURED if key in node.written}
        if node.type:
            node.config = _parse(graph, format.CONFIGS[node.type], node.written, (*at, "config"), node.in_errors)
        entry = entry | {"config": node.written}
    if id in graph.nodes:
        message = f"{id!r} is already the id of nodes[{graph.nodes[id].index}]; give each node its own"
        graph.errors.append(error("repeated_id", (*at, "id"), message))
    elif id in BUILT_IN and id != node.type:
        graph.errors.append(error("bad_value", (*at, "id"), f"{id!r} is a built-in name; choose another id"))
    if id and id not in graph.nodes:
        graph.nodes[id] = node
    else:
        graph.nodes_without_id.append(node)
    return entry


def _add_edge(graph: Graph, index: int, entry: Any) -> None:
    at, entry = ("edges", index), decoded(entry)
    if not isinstance(entry, dict) or not {"from", "to"} & entry.keys():
        message = "must be an object with the fields 'from' and 'to'"
        if entry and isinstance(entry, dict):
            message += f", not {', '.join(repr(key[:40]) for key in list(entry)[:5])}"
        graph.errors.append(error("bad_edge", at, message))
    elif fields := _parse(graph, format.EdgeFields, entry, at):
        for key, id in (("from", fields.source), ("to", fields.target)):
            if id not in graph.nodes:
                graph.errors.append(error("unknown_node", (*at, key), f"there is no node {id[:80]!r}"))
        source, target = graph.nodes.get(fields.source), graph.nodes.get(fields.target)
        if source and target:
            _connect(graph, Edge(index, source, target, fields.when))
        elif target:
            target.disconnected = True
        return
    # What a broken edge was meant to connect is not reported as unreachable on top of it.
    ids = {str(end).strip() for _, end in entries(entry) if isinstance(end, str | int)}
    for id in ids & graph.nodes.keys():
        graph.nodes[id].disconnected |= graph.nodes[id].type != "trigger"


def _connect(graph: Graph, edge: Edge) -> None:
    source, allowed = edge.source, format.BRANCHES.get(edge.source.type, ("",))
    if edge.when not in ("", *allowed) and source.type:
        advice = f"use {' or '.join(allowed)}" if allowed[0] else "only a condition or a loop has branches"
        message = f"cannot be {edge.when!r} after the {source.type} node {source.id!r}; {advice}"
        graph.errors.append(error("bad_edge", ("edges", edge.index, "when"), message))
        edge.target.disconnected = True
    edge.when = edge.when if edge.when in allowed else allowed[0]
    source.outgoing.append(edge)
    edge.target.incoming.append(edge)
