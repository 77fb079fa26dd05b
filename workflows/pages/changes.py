"""How two versions of a workflow differ."""

from difflib import unified_diff
from typing import Any

from adapters import exact
from content import masking
from workflows.language.graph import Graph
from workflows.models import WorkflowVersion


def masked_text(document: Any) -> str:
    return exact.pretty(masking.mask_value(document))


def between(old: WorkflowVersion, new: WorkflowVersion) -> list[tuple[str, list[str]]]:
    """The lines that differ, part by part, which keeps the comparison of large workflows quick."""
    before, after = _parts(old.graph), _parts(new.graph)
    # Compared as text, since the order of a payload's keys counts.
    changed = [name for name in after | before if exact.dumps(before.get(name)) != exact.dumps(after.get(name))]
    return [
        (name, list(unified_diff(_lines(before.get(name)), _lines(after.get(name)), n=1, lineterm=""))[2:])
        for name in changed
    ]


def _parts(graph: Graph) -> dict[str, Any]:
    about = {key: graph.document[key] for key in ("name", "description") if graph.document.get(key)}
    edges = sorted(f"{e.source.id} -> {e.target.id} {e.when}".strip() for n in graph.order for e in n.outgoing)
    nodes = {f"node {n.id}": {"type": n.type, "name": n.name, "config": n.written} for n in graph.order}
    return {"title": about, **nodes, "edges": edges}


def _lines(part: Any) -> list[str]:
    if not part:
        return []
    if isinstance(part, dict):
        return [line.rstrip(",") for line in masked_text(part).splitlines()]
    return part
