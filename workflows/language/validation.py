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
from workflows.language.escaping import Sample
from workflows.language.format import MAX_ERRORS
from workflows.language.graph import Error, Graph, Node, error
from workflows.language.references import object_in
from workflows.language.scopes import ON_A_SCHEDULE, Scopes, inputs_of

MayUse = Callable[[str], bool]

_CHANNELS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "read": ("with the http adapter, which a read needs", lambda adapter: isinstance(adapter, HttpAdapter)),
    "send": ("on which Sendoff delivers", lambda adapter: adapter.is_delivered_by_sendoff),
}


def errors_in(graph: Graph, may_use: MayUse = lambda channel: True) -> list[Error]:
    found, scopes = list(graph.errors), Scopes(graph)
    for node in (*graph.nodes.values(), *graph.nodes_without_id):
        if len(found) <= MAX_ERRORS:
            own = (*scopes.errors(node), *_against_config(node, may_use))
            found += [replace(each, message=each.message + node.in_errors) for each in own]
    found = list(dict.fromkeys(found))
    if len(found) > MAX_ERRORS:
        found[MAX_ERRORS:] = [error("size", (), f"There are more errors than these {MAX_ERRORS}")]
    return found or list(_inputs_that_no_tick_gives(graph))


def _inputs_that_no_tick_gives(graph: Graph) -> Iterator[Error]:
    """However they are referred to. A run without them is refused, so every tick would be missed."""
    if graph.trigger.config.cron:
        for name in (field.name for field in inputs_of(graph) if field.required):
            message = f"the workflow needs the input {name[:80]!r}, which is not known on {ON_A_SCHEDULE}"
            yield error("unknown_key", (*graph.trigger.at, "config", "cron"), message)


def warnings_in(graph: Graph) -> list[Error]:
    """Of a graph with no errors: what is allowed, but unlikely to be meant."""
    used = {target for node in graph.order for target in graph.inputs(node)}
    unused = [n for n in graph.order if n.type in ("read", "ai") and n not in used and (n.outgoing or not n.loop)]
    message = "nothing refers to the output of {!r}; an edge sets the order, and only a reference passes data"
    warnings = [error("unused", node.at, message.format(node.id)) for node in unused]
    return [*missing_model(graph), *emptiness(graph), *warnings]


def emptiness(graph: Graph) -> Iterator[Error]:
    if len(graph.nodes) == 1:
        yield error("empty", ("nodes",), "has only a trigger, so a run would do nothing; add what it reads and sends")


def missing_model(graph: Graph) -> Iterator[Error]:
    node = next(graph.of_type("ai"), None)
    if node and not config().models:
        yield error("unknown_model", node.at, f"{node.id!r} needs a model, and sendoff.toml has no [models.NAME] yet")


def _against_config(node: Node, may_use: MayUse) -> Iterator[Error]:
    at, written = (*node.at, "config"), node.written
    model, items = written.get("model"), written.get("items", [])
    if node.type in ("read", "send"):
        yield from _channel_errors(node.type, written, at, may_use)
    if node.type == "read":
        yield from _channel_errors(node.type, object_in(written, "fallback"), (*at, "fallback"), may_use)
    elif node.type == "ai" and isinstance(model, str) and model.strip() not in ("", *config().models):
        known = ", ".join(config().models) or "none is configured"
        yield error("unknown_model", (*at, "model"), f"there is no model {model[:80]!r}; the models are: {known}")
    elif node.type == "loop" and isinstance(items, list):
        if len(items) > format.MAX_ITEMS:
            yield error("size", (*at, "items"), f"has {len(items):,} items; the limit is {format.MAX_ITEMS}")
    elif node.type == "loop" and not (isinstance(items, str) and references.parse(items).whole):
        message = "must be a list, or one reference to a list, such as {{fetch.output.items}}"
        yield error("bad_value", (*at, "items"), message)


def _channel_errors(kind: str, written: dict[str, Any], at: intake.Path, may_use: MayUse) -> Iterator[Error]:
    """Of a read, its fallback or a send. A malformed field has been reported already."""
    purpose, suits = _CHANNELS[kind]
    usable = {key: route.adapter for key, route in config().routes.items() if may_use(key) and suits(route.adapter)}
    name = written.get("channel")
    if str(name).strip() in config().unusable_channels and may_use(str(name).strip()):
        return  # this process lacks its secret; a run checks what it sends in any case
    adapter = usable.get(str(name).strip())
    if adapter is None:
        if isinstance(name, str):
            message = f"there is no channel {name[:80]!r} {purpose}; those are: {', '.join(usable) or 'none yet'}"
            yield error("unknown_channel", (*at, "channel"), message)
        return
    attempt = filling.Filling(lambda reference: Sample("1"), adapter)
    if kind == "send" and isinstance(written.get("payload"), dict):
        payload = attempt.payload(written["payload"])
        yield from _refusals(attempt, partial(adapter.accept, payload, ()), (*at, "payload"))
    elif kind == "read" and isinstance(adapter, HttpAdapter) and isinstance(written.get("path"), str):
        request = attempt.payload({"path": written["path"], "query": object_in(written, "query")})
        yield from _refusals(attempt, partial(adapter.accept_read, request["path"], request["query"]), at)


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
                yield Error(f"{prefix}.{fault.path}".rstrip("."), fault.message, "payload")


def _may_pass_later(fault: intake.Fault, places: set[str]) -> bool:
    if fault.path == "path" or fault.message.startswith(("is not a known field", "is not accepted", "is set by")):
        return False
    if "given schemas" in fault.message:  # anyOf and oneOf blame the object, not its field
        return any(place.startswith(fault.path) for place in places)
    ends = [n for n, sign in enumerate(fault.path) if sign in ".["]
    return any(fault.path[:end] in places for end in (*ends, len(fault.path)))
