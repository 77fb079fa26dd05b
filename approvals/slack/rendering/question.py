"""A question's controls: a button on its card for each of a few choices, and inputs in its modal."""

from typing import Any

import msgspec

from adapters.question.form import Form, Input
from approvals import questions
from approvals.slack import blocks
from approvals.slack.blocks import Block, Room
from approvals.slack.interactions import Interaction, Target, Verb
from ledger.models import Operation

MAX_IN_VIEW = 10  # radio buttons or checkboxes, and so buttons too
MAX_LABEL = 75
MAX_BUTTON = 30  # Slack may cut off a longer label
WHOLE_VIEW = Room(100, 245_000, in_bytes=True)
_ELEMENTS = {"email": "email_text_input", "uri": "url_text_input", "date": "datepicker"}


def _labels(input: Input, limit: int) -> list[str]:
    """If any is cut, all get the number under which they are listed in full."""
    labels = [blocks.one_line(option.label, 1000) for option in input.options]
    if all(blocks.shorten(label, limit) == label for label in labels):
        return labels
    return [blocks.shorten(f"{n}. {label}", limit) for n, label in enumerate(labels, 1)]


def choice_buttons(operation: Operation, target: Target) -> list[Block]:
    """Empty unless one click can answer it."""
    form = questions.form_of(operation.current)
    if form is None or len(form.inputs) > 1:
        return []
    [input] = form.inputs
    if input.kind != "choice" or len(input.options) > MAX_IN_VIEW:
        return []
    labels = enumerate(_labels(input, MAX_BUTTON))
    return [
        blocks.actions(
            blocks.button(label, f"{Verb.ANSWER} {n}", msgspec.structs.replace(target, choice=n)) for n, label in labels
        )
    ]


def block_id(target: Target, position: int) -> str:
    """When a view is updated, Slack keeps what was typed under the same block id."""
    return f"answer {target.id} {target.version} {position}"


def modal(operation: Operation, target: Target, above: list[Block]) -> Block:
    form = questions.form_of(operation.current)
    drawn = [*above]
    if form:
        drawn += [_field(input, block_id(target, n)) for n, input in enumerate(form.inputs)]
        drawn.append(blocks.field(target.comment_id, "Comment", blocks.text_box()))
    if form is None or not WHOLE_VIEW.holds(drawn):
        return blocks.modal("Question", [*above, blocks.note("Slack cannot show this form, so answer in the browser.")])
    return blocks.modal("Question", drawn, submit="Answer", verb=Verb.ANSWER, about=target)


def _field(input: Input, id: str) -> Block:
    """A default is only named: in an updated view, Slack reports an input that is filled in but untouched as empty."""
    hints = [input.rules, input.description]
    if input.default is not None:
        hints.insert(0, f"Suggested: {input.spelled(input.default)}.")
    optional = not input.required or (input.kind == "choices" and not input.limits.min_items)
    hint = blocks.one_line(" ".join(hints), 150)
    return blocks.field(id, blocks.one_line(input.label, 150), _element(input), optional=optional, hint=hint)


def _element(input: Input) -> Block:
    if input.options:
        few, many = (
            ("radio_buttons", "static_select") if input.kind == "choice" else ("checkboxes", "multi_static_select")
        )
        options = [{"text": blocks.plain(text), "value": str(n)} for n, text in enumerate(_labels(input, MAX_LABEL))]
        return {"type": few if len(options) <= MAX_IN_VIEW else many, "options": options}
    if input.kind != "text":
        return {"type": "number_input", "is_decimal_allowed": input.kind == "number"}
    if input.limits.format in _ELEMENTS:
        return {"type": _ELEMENTS[input.limits.format]}
    return blocks.text_box(multiline=input.is_multiline)


def answer_in(form: Form, interaction: Interaction, target: Target) -> Any:
    if target.choice is not None:
        return form.from_controls([[str(target.choice)]] * len(form.inputs))
    reported = [interaction.inputs.get(block_id(target, n)) for n in range(len(form.inputs))]
    return form.from_controls([(each.ticked or [each.text or ""]) if each else [] for each in reported])
