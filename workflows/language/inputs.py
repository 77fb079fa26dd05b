"""The fields of a run's input that a workflow refers to."""

from dataclasses import dataclass

from workflows.language.graph import Graph, reachable
from workflows.language.references import parse, strings_in

GIVEN_BY_SENDOFF = ("date", "time")


@dataclass
class Input:
    name: str
    required: bool = False  # false if only nodes after a condition use it
    structured: bool = False  # a list or an object
    keeps_its_type: bool = False  # it stands alone in JSON or a condition, where 5 and "5" differ


def inputs_of(graph: Graph) -> list[Input]:
    found: dict[str, Input] = {}
    conditional = {
        *reachable((child for n in graph.of_type("condition") for child in n.children), lambda n: n.children)
    }
    for node in graph.order:
        for path, template in strings_in(node.templates):
            text = parse(template)
            is_typed = node.type == "condition" or path[:2] in (("payload", "json"), ("payload", "arguments"))
            for reference in text.references:
                steps = graph.steps_into_output(reference)
                if graph.targets(node, reference) == [graph.trigger] and steps and steps[0] not in GIVEN_BY_SENDOFF:
                    field = found.setdefault(steps[0], Input(steps[0]))
                    field.required |= node not in conditional
                    field.structured |= len(steps) > 1 or path == ("items",)
                    field.keeps_its_type |= bool(text.whole) and is_typed
    return list(found.values())
