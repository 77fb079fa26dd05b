"""The `ai` node."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from adapters import exact
from approvals.config import config
from approvals.llm.client import Answer, NoAnswer, ask
from approvals.llm.prompts import Prompt, render
from content import intake, masking
from content.secrets.secret_shapes import names_secret
from workflows.engine.edits import Edit
from workflows.engine.node_tasks import Call, NodeTask, NodeUpdate
from workflows.engine.unmasking import unmasked
from workflows.language import filling
from workflows.language.references import HOLE, Absent, BadValue, Resolver
from workflows.language.validation import model_for
from workflows.models import NodeState


def as_data(value: Any) -> str:
    """Fenced, unless it is a single word, so that the model can tell fetched text from its instructions."""
    value = masking.mask_value(value.as_json() if isinstance(value, Absent) else value)
    text = value if isinstance(value, str) else exact.dumps(value).decode()
    if re.fullmatch(r"[0-9A-Za-z:.+-]{1,25}", text):
        return text
    return _fenced(text)


def _fenced(text: str) -> str:
    return "<data>" + re.sub(r"<(?=\s*+/?\s*+data)", "&lt;", text, flags=re.IGNORECASE) + "</data>"


def prompt_for(
    template: str, resolve: Resolver, missing: Sequence[str] = (), previous: Any = None, comments: Sequence[str] = ()
) -> Prompt:
    task = filling.text(template, lambda skeleton: [as_data] * skeleton.count(HOLE), resolve)
    values = {"task": task, "missing": missing, "previous": as_data(previous), "comments": comments}
    return Prompt(render("workflows/write.txt", **values), render("workflows/write_system.txt"))


def with_faults(prompt: Prompt, faults: Sequence[object]) -> Prompt:
    return Prompt(render("workflows/write_again.txt", task=prompt.text, faults=faults[:20]), prompt.system)


def with_hand_edits(comment: str, edits: Sequence[Edit]) -> str:
    """The model is shown the lines that were edited, so that its next answer can keep them."""
    passages = []
    for edit in edits:
        before, after = (text.splitlines() for text in edit.texts)
        same = set(before) & set(after)
        if not names_secret(str(edit.path[-1])):
            passages.append([_fenced("\n".join(x for x in lines if x not in same)) for lines in (before, after)])
    return render("workflows/hand_edits.txt", comment=comment, passages=passages)


def write(task: NodeTask) -> Call:
    node, comments, gaps = task.node, task.result.comments, task.gaps()
    if (model := model_for(node.config.model)) not in config().models:
        raise BadValue(f"sendoff.toml has no table [models.{model or 'NAME'}]")
    assert model
    task.require_a_source()
    previous = task.progress.value(task.result) if comments else None
    prompt = prompt_for(node.config.prompt, task.resolve, [line for line, _ in gaps if line], previous, comments)
    options = {"purpose": "workflow", "schema": node.config.output_schema, "run": task.progress.key}
    values = [previous, *(value for value in map(task.resolve, node.references) if not isinstance(value, Absent))]

    def put(question: Prompt) -> Answer | NoAnswer:
        answer = ask(model, question, **options)
        if not isinstance(answer, Answer):
            return answer
        try:
            return replace(answer, value=unmasked(answer.value, node.config.prompt, prompt.text, values))
        except intake.Invalid as invalid:
            reason = f"the reply of the model {answer.model} cannot be used: {invalid.faults[0]}"
            return NoAnswer(reason, usage=answer.usage, faults=invalid.faults)

    def call() -> NodeUpdate:
        answers = [put(prompt)]
        if faults := getattr(answers[0], "faults", None):
            answers.append(put(with_faults(prompt, faults)))
        last, cost = answers[-1], sum((answer.usage.cost for answer in answers), Decimal(0))
        if isinstance(last, Answer):
            return NodeUpdate(NodeState.DONE, "", last.value, gaps, cost)
        detail, requests = f"There is no text, because {last.reason}.", last.usage.requests
        if last.retry_after is not None and task.may_wait(config().models[model].retry, requests, last.retry_after):
            return NodeUpdate(NodeState.WAITING, detail, cost=cost, attempts=requests, wait=last.retry_after)
        return NodeUpdate(NodeState.FAILED, detail, cost=cost, attempts=requests)

    return call
