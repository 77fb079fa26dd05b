"""The modals that ask for a comment or an edit."""

from collections.abc import Iterator

from approvals import editing
from approvals.slack import blocks
from approvals.slack.blocks import VIEW, Block
from approvals.slack.interactions import Target, Verb
from approvals.slack.surfaces import parts
from approvals.slack.surfaces.review import COMMENT
from ledger.models import Operation

MAX_INPUT = 3000


def comment_form(operation: Operation, verb: Verb, target: Target, draft: str) -> Block:
    rejects = verb == Verb.REJECT
    title, label = ("Reject", "Reason") if rejects else ("Request changes", "What should change?")
    box = blocks.field(COMMENT, label, blocks.text_box(draft), optional=rejects, hint="The agent reads this.")
    drawn = [blocks.header(parts.name(operation)), *parts.outline(operation), box]
    return blocks.modal(title, drawn, submit=title, verb=verb, about=target)


def edit_form(operation: Operation, target: Target) -> Block | None:
    """None if no field fits into Slack's inputs."""
    inputs, left_out = list[Block](), list[str]()
    for field in _offered(operation):
        if len(field.value.encode("utf-16-le")) <= 2 * MAX_INPUT and VIEW.holds([*inputs, drawn := _input(field)]):
            inputs.append(drawn)
        else:
            left_out.append(field.label)
    if not inputs:
        return None
    notes = ["Saving makes a new version, and shows it to you for approval. A mask keeps its secret."]
    notes += [f"Too long to edit here, and left as it is: {', '.join(left_out)}."] * bool(left_out)
    about = blocks.context(blocks.plain(blocks.clean(" ".join(notes), 1000)))
    return blocks.modal(
        "Edit", [blocks.header(parts.name(operation)), about, *inputs], submit="Save", verb=Verb.EDIT, about=target
    )


def _offered(operation: Operation) -> Iterator[editing.Field]:
    return (field for field in editing.fields_of(operation) if not field.spare or field.kind == "list")


def _input(field: editing.Field) -> Block:
    label = blocks.one_line(field.label, 150)
    if field.choices:
        return blocks.field(field.name, label, blocks.choice(field.choices, field.value))
    box = blocks.text_box(field.value, multiline=field.kind in ("text", "list", "json"))
    return blocks.field(field.name, label, box, hint="One on each line." if field.kind == "list" else "")


def changed(fields: list[editing.Field], typed: dict[str, str]) -> dict[str, str]:
    """Slack may trim an input, which is no edit."""
    shown = {field.name: field.value.strip().splitlines() for field in fields}
    return {name: text for name, text in typed.items() if name in shown and text.strip().splitlines() != shown[name]}
