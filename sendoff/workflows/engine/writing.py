"""The `ai` node."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from adapters import exact, masking
from approvals.judge.asking import Answer, ask
from approvals.judge.prompts import Prompt, render
from sendoff.config import config
from sendoff.workflows.engine.turns import Call, Ending, Turn
from sendoff.workflows.language import filling
from sendoff.workflows.language.references import HOLE, Absent, Resolver, Unfit
from sendoff.workflows.language.validation import model_for
from sendoff.workflows.models import Result

State = Result.State


def as_data(value: Any) -> str:
    """Fenced, unless it is a single word, so that the model can tell fetched text from its instructions."""
    value = masking.mask_value(value.as_json() if isinstance(value, Absent) else value)
    text = value if isinstance(value, str) else exact.dumps(value).decode()
    if re.fullmatch(r"[0-9A-Za-z:.+-]{1,25}", text):
        return text
    return "<data>" + re.sub(r"<(?=\s*+/?\s*+data)", "&lt;", text, flags=re.IGNORECASE) + "</data>"


def prompt_for(
    template: str, resolve: Resolver, missing: Sequence[str] = (), previous: Any = None, comments: Sequence[str] = ()
) -> Prompt:
    task = filling.text(template, lambda skeleton: [as_data] * skeleton.count(HOLE), resolve)
    values = {"task": task, "missing": missing, "previous": as_data(previous), "comments": comments}
    return Prompt(render("workflows/write.txt", **values), render("workflows/write_system.txt"))


def with_faults(prompt: Prompt, faults: Sequence[object]) -> Prompt:
    return Prompt(render("workflows/write_again.txt", task=prompt.text, faults=faults[:20]), prompt.system)


def write(turn: Turn) -> Call:
    node, comments, gaps = turn.node, turn.result.comments, turn.gaps()
    if (model := model_for(node.config.model)) not in config().models:
        raise Unfit(f"sendoff.toml has no table [models.{model or 'NAME'}]")
    assert model
    previous = turn.progress.value(turn.result) if comments else None
    prompt = prompt_for(node.config.prompt, turn.resolve, [line for line, _ in gaps if line], previous, comments)
    options = {"purpose": "workflow", "schema": node.config.output_schema, "run": turn.progress.key}

    def call() -> Ending:
        answers = [ask(model, prompt, **options)]
        if faults := getattr(answers[0], "faults", None):
            answers.append(ask(model, with_faults(prompt, faults), **options))
        last, cost = answers[-1], sum((answer.usage.cost for answer in answers), Decimal(0))
        if isinstance(last, Answer):
            return Ending(State.DONE, "", last.value, gaps, cost)
        detail, requests = f"There is no text, because {last.reason}.", last.usage.requests
        if last.retry_after is not None and turn.may_wait(config().models[model].retry, requests, last.retry_after):
            return Ending(State.WAITING, detail, cost=cost, attempts=requests, wait=last.retry_after)
        return Ending(State.FAILED, detail, cost=cost, attempts=requests)

    return call
