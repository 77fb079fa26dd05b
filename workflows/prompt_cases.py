"""For `sendoff prompts check`: the prompts that Sendoff writes, and those of each workflow's `ai` nodes."""

from collections.abc import Iterator

from adapters import exact
from approvals.llm import regression
from approvals.llm.regression import Case
from workflows import drafting
from workflows.engine.edits import Edit
from workflows.engine.writing import prompt_for, with_faults, with_hand_edits
from workflows.language.graph import Error
from workflows.language.references import Absent
from workflows.models import Workflow

_CHANNELS = [
    {"name": "shop", "adapter": "http", "destination": '{"base_url":"https://shop.example/v1"}', "schema": "{}"},
    {"name": "mail", "adapter": "smtp", "destination": '{"host":"mail.example"}', "schema": '{"required":["to"]}'},
]
_WISH = "Every Monday at 9 in Seoul, fetch /figures from the shop, write a memo, and mail it to team@example.com."
_DRAFT = exact.canonical({"nodes": [{"id": "start", "type": "trigger", "name": "Start", "config": {}}], "edges": []})
_VALUES = {
    "sales": {"week": 2, "orders": 41, "note": "Closed on Friday"},
    "returns": Absent("Returns was unavailable."),
}


@regression.cases
def own_prompts() -> Iterator[Case]:
    system = drafting.system_prompt(_CHANNELS, ["local"])
    errors = [Error("edges[0].to", "there is no node 'memo'", "unknown_node")]
    task = "Write a memo on {{sales.output}} and {{returns.output}}."
    first = prompt_for(task, lambda reference: _VALUES[reference.head], ["Returns was unavailable."])
    edited = with_hand_edits("Mention Friday.", [Edit(2, ("text",), "We had 41 orders.", "We had 42 orders.")])
    prompts = {
        "draft": drafting.draft_prompt(system, _WISH, ""),
        "change": drafting.draft_prompt(system, "Run it daily at noon, UTC.", _DRAFT),
        "repair": drafting.repair_prompt(system, _WISH, _DRAFT, errors),
        "write": first,
        "write again": with_faults(first, ["title: is required"]),
        "rewrite": prompt_for(task, lambda _: _VALUES["sales"], (), "We had 41 orders.", ["Mention Friday."]),
        "rewrite edited": prompt_for(task, lambda _: _VALUES["sales"], (), "We had 41 orders.", [edited]),
    }
    return (Case(f"workflows/{name.replace(' ', '-')}", prompt, built_in=True) for name, prompt in prompts.items())


@regression.cases
def users_prompts() -> Iterator[Case]:
    """Of the newest version, so that a change shows before it is activated. No run's data goes into a golden file."""
    for workflow in Workflow.undeleted.all():
        for node in workflow.newest.graph.of_type("ai"):
            prompt = prompt_for(node.config.prompt, lambda reference: f"(the value of {reference.text})")
            yield Case(f"workflow/{workflow}/{node.id}", prompt, node.config.output_schema, node.config.model or None)
