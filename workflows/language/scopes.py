"""Which references a node may use: those to values that will be there whenever it runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_

from workflows.language.graph import Edge, Error, Graph, Node, error, reachable
from workflows.language.references import LOOP_KEYS, Reference, parse, strings_in

Problem = tuple[str, str] | None  # a code and a message

ON_A_SCHEDULE = "a schedule, which has only {{trigger.date}} and {{trigger.time}}"
_EXAMPLE = r"write {{node.output}} or {{node.output.field}}, with no expression; \{{ is a literal {{"
GIVEN_BY_SENDOFF = ("date", "time")


class Scopes:
    """Sets are integers with a bit for each node, so that a long chain costs no more than a short one."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.width = graph, len(graph.order)
        self.upstream: dict[Node, int] = {}
        self.needs: dict[Node, int] = {}  # the answers of conditions without which it cannot run: true, then false
        self.exclusive: dict[Node, bool] = {}
        for node in graph.order:
            self.upstream[node] = reduce(or_, (self.upstream[p] | 1 << p.rank for p in node.parents), 0)
            self.needs[node] = reduce(and_, list(map(self._needs, node.incoming)) or [0])

    def _needs(self, edge: Edge) -> int:
        if edge.when not in ("true", "false"):
            return self.needs[edge.source]
        return self.needs[edge.source] | 1 << (edge.source.rank + self.width * (edge.when == "false"))

    def errors(self, node: Node) -> Iterator[Error]:
        for at, text in strings_in(node.templates, (*node.at, "config")):
            parsed = parse(text)
            yield from (error("bad_reference", at, f"{odd} is not a reference; {_EXAMPLE}") for odd in parsed.malformed)
            for reference in dict.fromkeys(parsed.references):
                if problem := self._problem(node, reference):
                    yield error(problem[0], at, f"{reference} {problem[1]}")

    def _problem(self, node: Node, reference: Reference) -> Problem:
        placed = node in self.upstream and not node.disconnected
        if self.graph.is_about_the_item(reference):
            if reference.head == "loop" and (reference.steps or ("",))[0] not in LOOP_KEYS:
                return "unknown_key", f"names no key of the loop; they are: {', '.join(LOOP_KEYS)}"
            if placed and not node.loop:
                return "loop", f"is only known inside a loop, and {node.id!r} is in none"
        elif reference.head == "trigger":
            return self._trigger_problem(reference)
        elif reference.head == "prev":
            return self._previous_problem(node, reference) if placed else None
        elif target := self.graph.nodes.get(reference.head):
            return _key_problem(target, reference) or (self._reach_problem(node, target) if placed else None)
        else:
            owners = (n for n in self.graph.order if n.output_key == reference.head != "output")
            hint = next((f"; did you mean {{{{{owner.id}.{owner.output_key}}}}}?" for owner in owners), "")
            return "unknown_reference", f"names no node: there is no id {reference.head[:80]!r}{hint}"
        return None

    def _trigger_problem(self, reference: Reference) -> Problem:
        trigger = next(self.graph.of_type("trigger"), None)
        if trigger is None or not trigger.written.get("cron") or not reference.steps:
            return None
        if reference.steps[0] in ("date", "time", "output", trigger.output_key):
            return None
        return "unknown_key", f"is not known on {ON_A_SCHEDULE}"

    def _previous_problem(self, node: Node, reference: Reference) -> Problem:
        if node.loop in node.parents:
            return "loop", "would be the loop, which has not finished; use {{item}}"
        if len(node.parents) > 1 and not self._on_exclusive_branches(node):
            return "bad_reference", f"is ambiguous, because several nodes lead to {node.id!r}; name the one you mean"
        return next(filter(None, (_key_problem(parent, reference) for parent in node.parents if reference.steps)), None)

    def _on_exclusive_branches(self, node: Node) -> bool:
        if node not in self.exclusive:
            needs = [self.needs[parent] for parent in node.parents]
            self.exclusive[node] = all(
                (a >> self.width & b) or (b >> self.width & a) for n, a in enumerate(needs) for b in needs[:n]
            )
        return self.exclusive[node]

    def _reach_problem(self, node: Node, target: Node) -> Problem:
        if target.loop and target.loop is not node.loop:
            return "loop", f"is only known inside the loop; afterwards use {{{{{target.loop.id}.output}}}}"
        if not self.upstream[node] >> target.rank & 1:
            return "not_upstream", f"is not upstream: no chain of edges leads from {target.id!r} to {node.id!r}"
        if target is node.loop:
            return "loop", "is the result of the loop, which has not finished; use {{item}}, or an edge with when: done"
        if self.needs[target] & ~self.needs[node]:
            return "not_upstream", "may have been skipped by a condition; where branches meet, use {{prev.output}}"
        return None


def _key_problem(target: Node, reference: Reference) -> Problem:
    keys = dict.fromkeys(["output", target.output_key])
    if not reference.steps or reference.steps[0] not in keys:
        choices = " or ".join(f"{{{{{target.id}.{key}}}}}" for key in keys)
        return "unknown_key", f"names no output key of {target.id!r}; use {choices}, perhaps followed by .field"
    schema = getattr(target.config, "output_schema", None)
    for step in reference.steps[1:]:
        if not isinstance(schema, dict) or schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}:
            break
        fields = schema.get("properties")
        if fields and step not in fields and not schema.get("additionalProperties"):
            known = ", ".join(fields)[:500]
            return "unknown_key", f"names no field of the output schema of {target.id!r}; it has: {known}"
        schema = fields.get(step) if fields else schema.get("items")
    if target.type == "ai" and target.config and not target.config.output_schema and reference.steps[1:]:
        return "unknown_key", f"names a field, but {target.id!r} has no outputSchema, so its output is plain text"
    return None


@dataclass
class Input:
    name: str
    required: bool = False  # false if only nodes after a condition use it
    structured: bool = False  # a list or an object
    keeps_its_type: bool = False  # it stands alone in JSON or a condition, where 5 and "5" differ


def inputs_of(graph: Graph) -> list[Input]:
    found: dict[str, Input] = {}
    after_a_condition = (child for node in graph.of_type("condition") for child in node.children)
    conditional = set(reachable(after_a_condition, lambda node: node.children))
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
