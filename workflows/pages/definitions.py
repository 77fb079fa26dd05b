"""A definition as an admin reviews it: the picture, and each node's config in full."""

import re
from dataclasses import dataclass
from html import escape
from typing import Any

from django.utils.safestring import SafeString, mark_safe

from adapters import exact
from approvals.pages.templatetags.pages import marked
from content import masking
from workflows.language import cron
from workflows.language.graph import Error, Graph, Node
from workflows.language.references import spelled
from workflows.pages import picture


def kind_of(node: Node) -> str:
    """Its type, and the one fact that matters most."""
    config, facts = node.config, [node.type or "unknown type"]
    if config and node.type == "trigger":
        facts.append(config.cron or "by hand or API")
    elif config and node.type in ("read", "send"):
        facts += [config.channel] + ["optional"] * getattr(config, "optional", False)
    elif config and node.type == "ai":
        facts.append("JSON" if config.output_schema else "text")
    elif config and node.type == "condition":
        facts.append(f"{config.operator} {'' if config.right is None else spelled(config.right)}".strip())
    elif config and node.type == "loop":
        facts.append(f"first {config.first} items" if config.first else "each item")
    return masking.mask(" · ".join(facts)[:200])


def schedule_of(graph: Graph) -> str:
    trigger = graph.trigger.config
    return cron.in_words(trigger.cron, trigger.timezone) if trigger.cron else "By hand or by API"


@dataclass(frozen=True)
class Shown:
    picture: SafeString
    cards: SafeString


def show(graph: Graph, errors: list[Error] | None = None) -> Shown | None:
    if not graph.order:
        return None
    faulty = {int(found[1]) for error in errors or () if (found := re.match(r"nodes\[(\d+)\]", error.path))}
    captions = {
        node: picture.Caption([kind_of(node)], "error" * (node.index in faulty), f"#node-{node.index}")
        for node in graph.order
    }
    # Not a template: at a thousand nodes that would take most of the page's time.
    return Shown(picture.draw(graph, captions), mark_safe("".join(map(_card, graph.order))))


def _card(node: Node) -> str:
    config = masking.mask_value(node.written)
    payload = config["payload"] if isinstance(config.get("payload"), dict) else None
    fields = [(key, value) for key, value in config.items() if key != "payload" or not payload]
    if node.type == "trigger" and node.config and node.config.cron:
        fields.append(("runs", cron.in_words(node.config.cron, node.config.timezone)))
    facts = "".join(
        f"<dt>{marked(key)}</dt><dd>{_value(value)}</dd>" for key, value in (*fields, *(payload or {}).items())
    )
    return (
        f'<section class="card node-card" id="node-{node.index}"><header><h3>{marked(masking.mask(node.name))}</h3>'
        f'<span class="muted small">{node.type} <code>{escape(node.id)}</code></span></header>'
        + (f'<dl class="facts">{facts}</dl>' if facts else '<p class="muted">No settings.</p>')
        + "</section>"
    )


def _value(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(value)
    if isinstance(value, dict | list):
        return f"<pre>{marked(exact.pretty(value))}</pre>"
    return f'<span class="wrap">{marked(spelled(value))}</span>'
