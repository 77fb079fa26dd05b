"""The fields of a run's input that a workflow refers to."""

from dataclasses import dataclass

from workflows.language.graph import Graph, Node
from workflows.language.references import Reference, parse, strings_in

GIVEN_BY_SENDOFF = ("date", "time")


@dataclass
class Input:
    name: str
    required: bool = False  # false if only nodes after a condition use it
    structured: bool = False  # a list or an object
    keeps_its_type: bool = False  # it stands alone in JSON or a condition, where 5 and "5" differ


def _steps_into_input(graph: Graph, node: Node, reference: Reference) -> tuple[str, ...] | None:
    """None if the reference is not to the trigger."""
    if graph.targets(node, reference) != [graph.trigger]:
        return None
    if reference.head != "trigger" or reference.steps[:1] in (("output",), (graph.trigger.output_key,)):
        return reference.steps[1:]
    return reference.steps


def inputs_of(graph: Graph) -> list[Input]:
    found: dict[str, Input] = {}
    conditional: set[Node] = set()
    for node in graph.order:
        if any(parent.type == "condition" or parent in conditional for parent in node.parents):
            conditional.add(node)
        for path, template in strings_in(node.templates):
            text = parse(template)
            for reference in text.references:
                steps = _steps_into_input(graph, node, reference)
                if not steps or steps[0] in GIVEN_BY_SENDOFF:
                    continue
                field = found.setdefault(steps[0], Input(steps[0]))
                field.required |= node not in conditional
                field.structured |= len(steps) > 1 or path == ("items",)
                field.keeps_its_type |= bool(text.whole) and (node.type == "condition" or _is_in_json(path))
    return list(found.values())


def _is_in_json(path: tuple[str | int, ...]) -> bool:
    return path[:2] in (("payload", "json"), ("payload", "arguments"))
