"""The modals that ask for a comment or an edit."""

from approvals import editing
from approvals.slack import blocks
from approvals.slack.blocks import VIEW, Block, Room
from approvals.slack.interactions import Input, Target, Verb
from approvals.slack.rendering import parts
from ledger.models import Operation

MAX_INPUT = 3000
FORM = Room(VIEW.blocks, VIEW.size - 50_000, in_bytes=True)  # the rest is for the comment and the list to empty
EMPTY = "empty"  # the block id of the list of fields to empty
EMPTY_LABEL = "Fields to empty"
_READ_BY = "The agent reads this."
_COMMENT_FORMS = {Verb.REJECT: ("Reject", "Reason"), Verb.REQUEST_CHANGES: ("Request changes", "What should change?")}


def comment_form(operation: Operation, verb: Verb, target: Target, draft: str) -> Block:
    title, label = _COMMENT_FORMS[verb]
    box = blocks.field(target.comment_id, label, blocks.text_box(draft), optional=verb == Verb.REJECT, hint=_READ_BY)
    drawn = [blocks.header(parts.name(operation)), *parts.outline(operation), box]
    return blocks.modal(title, drawn, submit=title, verb=verb, about=target)


def edit_form(operation: Operation, target: Target, draft: str) -> Block | None:
    """None if no field fits into Slack's inputs."""
    inputs: list[Block] = []
    left_out: list[str] = []
    can_be_emptied: dict[str, str] = {}
    for field in editing.fields_of(operation):
        if field.spare and field.kind != "list":
            continue
        needs_list = target.updated and bool(field.value) and not field.choices
        drawn = _input(field, needs_list)
        if len(field.value.encode("utf-16-le")) > 2 * MAX_INPUT or not FORM.holds([*inputs, drawn]):
            left_out.append(field.label)
            continue
        inputs.append(drawn)
        if needs_list:
            can_be_emptied[field.name] = blocks.one_line(field.label, 75)
    if not inputs:
        return None
    if can_be_emptied:
        inputs.append(blocks.field(EMPTY, EMPTY_LABEL, blocks.several_choices(can_be_emptied)))
    inputs.append(blocks.field(target.comment_id, "Comment", blocks.text_box(draft), hint=_READ_BY))
    notes = "Saving sends nothing. It makes a new version, and shows it to you for approval. A mask keeps its secret."
    if left_out:
        notes += f" Too long to edit here, and left as it is: {', '.join(left_out)}."
    top = [blocks.header(parts.name(operation)), blocks.note(blocks.clean(notes, 1000))]
    return blocks.modal("Edit", top + inputs, submit="Save", verb=Verb.EDIT, about=target)


def _input(field: editing.Field, needs_list: bool) -> Block:
    label = blocks.one_line(field.label, 150)
    if field.choices:
        return blocks.field(field.name, label, blocks.choice(field.choices, field.value))
    hints = []
    if field.kind == "list":
        hints.append("One on each line.")
    if needs_list:
        hints.append(f"An empty box changes nothing: use “{EMPTY_LABEL}” below.")
    box = blocks.text_box(field.value, multiline=field.kind in ("text", "list", "json"))
    return blocks.field(field.name, label, box, hint=" ".join(hints))


def changed(fields: list[editing.Field], inputs: dict[str, Input], target: Target) -> dict[str, str]:
    """The new text of each field that was edited."""
    to_empty = inputs[EMPTY].ticked if EMPTY in inputs else []
    edits = {}
    for field in fields:
        if field.name not in inputs:
            continue
        text = inputs[field.name].text
        # In an updated view Slack reports null for an untouched input too, so there only the list empties one.
        if field.name in to_empty or (text is None and not target.updated and not field.choices):
            text = ""
        # Slack may trim an input, which is no edit.
        if text is not None and text.strip().splitlines() != field.value.strip().splitlines():
            edits[field.name] = text
    return edits
