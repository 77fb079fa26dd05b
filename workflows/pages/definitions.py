"""A definition as an admin reviews it: the picture, and each node's config in full."""

import re
from html import escape
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from adapters import exact
from approvals.pages.templatetags.pages import marked
from content import diff, masking
from workflows.language import format
from workflows.language.graph import Error, Graph, Node
from workflows.language.references import object_in, spelled
from workflows.models import WorkflowVersion
from workflows.pages import picture


def kind_of(node: Node) -> str:
    """Its type, and the one fact that matters most."""
    config, facts = node.config, [node.type or "unknown type"]
    match config:
        case format.Trigger():
            facts.append(config.cron or "by hand or API")
        case format.Read(optional=True):
            facts += [config.channel, "optional"]
        case format.Read() | format.Send():
            facts.append(config.channel)
        case format.Ai():
            facts.append("JSON" if config.output_schema else "text")
        case format.Condition():
            facts.append(f"{config.operator} {'' if config.right is None else spelled(config.right)}".strip())
        case format.Loop():
            facts.append(f"first {config.first} items" if config.first else "each item")
    return masking.mask(" · ".join(facts)[:200])


def schedule_of(graph: Graph) -> str:
    trigger = graph.trigger.config
    return format.in_words(trigger.cron, trigger.timezone) if trigger.cron else "By hand or by API"


def show(graph: Graph, errors: list[Error]) -> dict[str, SafeString]:
    if not graph.order:
        return {}
    tones = {int(index): "error" for error in errors for index in re.findall(r"^nodes\[(\d+)\]", error.path)}
    captions = {n: picture.Caption([kind_of(n)], tones.get(n.index, ""), f"#node-{n.index}") for n in graph.order}
    # Not a template: at a thousand nodes that would take most of the page's time.
    return {"picture": picture.draw(graph, captions), "cards": mark_safe("".join(map(_card, graph.order)))}


def _card(node: Node) -> str:
    config = masking.mask_value(node.written)
    payload = object_in(config, "payload")
    fields = [(key, value) for key, value in config.items() if key != "payload" or not payload]
    if node.type == "trigger" and node.config and node.config.cron:
        fields.append(("runs", format.in_words(node.config.cron, node.config.timezone)))
    facts = "".join(f"<dt>{marked(key)}</dt><dd>{_value(value)}</dd>" for key, value in (*fields, *payload.items()))
    body = f'<dl class="facts">{facts}</dl>' if facts else '<p class="muted">No settings.</p>'
    return (
        f'<section class="card node-card" id="node-{node.index}"><header><h3>{marked(masking.mask(node.name))}</h3>'
        f'<span class="muted small">{node.type} <code>{escape(node.id)}</code></span></header>{body}</section>'
    )


def _value(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if isinstance(value, dict | list):
        return f"<pre>{marked(exact.pretty(value))}</pre>"
    return f'<span class="wrap">{marked(spelled(value))}</span>'


def masked_text(document: Any) -> str:
    return exact.pretty(masking.mask_value(document))


def changes(old: WorkflowVersion, new: WorkflowVersion) -> list[tuple[str, list[str]]]:
    """The lines that differ, part by part, which keeps the comparison of large workflows quick."""
    before, after = _parts(old.graph), _parts(new.graph)
    # Compared as text, since the order of a payload's keys counts.
    changed = [name for name in after | before if exact.dumps(before.get(name)) != exact.dumps(after.get(name))]
    return [(name, diff.unified(_text(before.get(name)), _text(after.get(name)), 1).splitlines()) for name in changed]


def _parts(graph: Graph) -> dict[str, Any]:
    about = {key: graph.document[key] for key in ("name", "description") if graph.document.get(key)}
    edges = sorted(f"{e.source.id} -> {e.target.id} {e.when}".strip() for n in graph.order for e in n.outgoing)
    nodes = {f"node {n.id}": {"type": n.type, "name": n.name, "config": n.written} for n in graph.order}
    return {"title": about, **nodes, "edges": edges}


def _text(part: Any) -> str:
    if part and isinstance(part, dict):
        part = [line.rstrip(",") for line in masked_text(part).splitlines()]
    return "".join(f"{line}\n" for line in part or ())
