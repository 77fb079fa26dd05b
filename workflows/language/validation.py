"""Everything that can be known to be wrong with a workflow before it runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from adapters.base import Unavailable
from adapters.http.adapter import HttpAdapter
from approvals.config import config
from content import intake
from workflows.language import filling, format, references
from workflows.language.format import MAX_ERRORS
from workflows.language.graph import Error, Graph, Node, error
from workflows.language.scopes import Scopes

MayUse = Callable[[str], bool]


def errors_in(graph: Graph, may_use: MayUse = lambda channel: True) -> list[Error]:
    found, scopes = list(graph.errors), Scopes(graph)
    for node in (*graph.nodes.values(), *graph.nodes_without_id):
        if len(found) <= MAX_ERRORS:
            whose = f" (node {node.id[:64]!r})" if node.id else ""
            own = (*scopes.errors(node), *_against_config(node, may_use))
            found += [replace(each, message=each.message + whose) for each in own]
    if len(found := list(dict.fromkeys(found))) > MAX_ERRORS:
        found[MAX_ERRORS:] = [error("size", (), f"There are more errors than these {MAX_ERRORS}")]
    return found


def warnings_in(graph: Graph) -> list[Error]:
    """Of a graph with no errors: what is allowed, but unlikely to be meant."""
    used = {target for node in graph.order for target in graph.inputs(node)}
    unused = [n for n in graph.order if n.type in ("read", "ai") and n not in used and (n.outgoing or not n.loop)]
    message = "nothing refers to the output of {!r}; an edge sets the order, and only a reference passes data"
    return [
        *missing_model(graph),
        *emptiness(graph),
        *(error("unused", node.at, message.format(node.id)) for node in unused),
    ]


def emptiness(graph: Graph) -> Iterator[Error]:
    if len(graph.nodes) == 1:
        yield error("empty", ("nodes",), "has only a trigger, so a run would do nothing; add what it reads and sends")


def missing_model(graph: Graph) -> Iterator[Error]:
    if not config().models and (node := next(graph.of_type("ai"), None)):
        yield error("unknown_model", node.at, f"{node.id!r} needs a model, and sendoff.toml has no [models.NAME] yet")


def model_for(named: str) -> str | None:
    """Unless one is named, the first in sendoff.toml."""
    return named or next(iter(config().models), None)


def _against_config(node: Node, may_use: MayUse) -> Iterator[Error]:
    at, written = (*node.at, "config"), node.written
    if node.type == "read":
        yield from _read_errors(written, at, may_use)
        if isinstance(written.get("fallback"), dict):
            yield from _read_errors(written["fallback"], (*at, "fallback"), may_use)
    elif node.type == "send":
        yield from _send_errors(written, at, may_use)
    elif (
        node.type == "ai"
        and isinstance(name := written.get("model"), str)
        and name.strip() not in ("", *config().models)
    ):
        known = ", ".join(config().models) or "none is configured"
        yield error("unknown_model", (*at, "model"), f"there is no model {name[:80]!r}; the models are: {known}")
    elif node.type == "loop" and "items" in written:
        yield from _items_errors(written["items"], (*at, "items"))


def _items_errors(items: Any, at: intake.Path) -> Iterator[Error]:
    if not isinstance(items, list) and not (isinstance(items, str) and references.parse(items).whole):
        yield error("bad_value", at, "must be a list, or one reference to a list, such as {{fetch.output.items}}")
    elif isinstance(items, list) and len(items) > format.MAX_ITEMS:
        yield error("size", at, f"has {len(items):,} items; the limit is {format.MAX_ITEMS}")


def _channel_errors(name: Any, at: intake.Path, usable: list[str], purpose: str) -> Iterator[Error]:
    if isinstance(name, str):  # anything else has been reported as malformed
        message = f"there is no channel {name[:80]!r} {purpose}; those are: {', '.join(usable) or 'none yet'}"
        yield error("unknown_channel", (*at, "channel"), message)


def _read_errors(source: dict[str, Any], at: intake.Path, may_use: MayUse) -> Iterator[Error]:
    routes, name = config().routes, source.get("channel")
    usable = {key: c.adapter for key, c in routes.items() if may_use(key) and isinstance(c.adapter, HttpAdapter)}
    if (adapter := usable.get(str(name).strip())) is None:
        yield from _channel_errors(name, at, list(usable), "with the http adapter, which a read needs")
    elif isinstance(source.get("path"), str):
        query = source["query"] if isinstance(source.get("query"), dict) else {}
        attempt = filling.Filling(filling.sample, adapter)
        request = attempt.payload({"path": source["path"], "query": query})
        yield from _refusals(attempt, partial(adapter.accept_read, request["path"], request["query"]), at)


def _send_errors(send: dict[str, Any], at: intake.Path, may_use: MayUse) -> Iterator[Error]:
    routes, name = config().routes, send.get("channel")
    usable = {key: c.adapter for key, c in routes.items() if may_use(key) and not c.adapter.performed_by_agent}
    if (adapter := usable.get(str(name).strip())) is None:
        yield from _channel_errors(name, at, list(usable), "on which Sendoff delivers")
    elif isinstance(send.get("payload"), dict):
        attempt = filling.Filling(filling.sample, adapter)
        yield from _refusals(attempt, partial(adapter.accept, attempt.payload(send["payload"]), ()), (*at, "payload"))


def _refusals(attempt: filling.Filling, accept: Callable[[], object], at: intake.Path) -> Iterator[Error]:
    """What the channel says of a payload filled with samples, less what the real values might put right."""
    yield from (error("unsafe_reference", (*at, *place), message) for place, message in attempt.faults)
    try:
        accept()
    except Unavailable:
        return  # the channel checks payloads by asking its remote, as it will again when the node runs
    except intake.Invalid as invalid:
        places, prefix = {intake.fault(place, "").path for place in attempt.places}, intake.fault(at, "").path
        for fault in invalid.faults:
            if not _may_pass_later(fault, places):
                yield Error("payload", f"{prefix}.{fault.path}".rstrip("."), fault.message)


def _may_pass_later(fault: intake.Fault, places: set[str]) -> bool:
    if fault.path == "path" or fault.message.startswith(("is not a known field", "is not accepted", "is set by")):
        return False
    if "given schemas" in fault.message:  # anyOf and oneOf blame the object, not its field
        return any(place.startswith(fault.path) for place in places)
    ends = [n for n, sign in enumerate(fault.path) if sign in ".["]
    return any(fault.path[:end] in places for end in (*ends, len(fault.path)))
