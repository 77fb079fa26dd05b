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
from content.placeholders import each_text
from content.secrets.secret_shapes import MASK, names_secret
from workflows.engine.edits import Edit
from workflows.engine.node_tasks import Call, NodeTask, NodeUpdate
from workflows.language import escaping, filling
from workflows.language.references import Absent, BadValue, Resolver, as_json, strings_in
from workflows.models import NodeState

# Models escape or drop the brackets.
_AS_REPEATED = re.compile(r"\\?\[(masked-[0-9a-f]{12})\\?\]|(masked-[0-9a-f]{12})")
_LINK = re.compile(r"""https?://[^\s<>"'\\]+""", re.IGNORECASE)


def as_data(value: Any) -> str:
    """Fenced, unless it is a single word, so that the model can tell fetched text from its instructions."""
    text = masking.mask_value(as_json(value))
    if not isinstance(text, str):
        text = exact.dumps(text).decode()
    if re.fullmatch(r"[0-9A-Za-z:.+-]{1,25}", text):
        return text
    return _fenced(text)


def _fenced(text: str) -> str:
    return "<data>" + re.sub(r"<(?=\s*+/?\s*+data)", "&lt;", text, flags=re.IGNORECASE) + "</data>"


def prompt_for(
    template: str, resolve: Resolver, missing: Sequence[str] = (), previous: Any = None, comments: Sequence[str] = ()
) -> Prompt:
    task = filling.text(template, escaping.everywhere(as_data), resolve)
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
    model = node.config.model or config().first_model
    if model not in config().models:
        raise BadValue(f"sendoff.toml has no table [models.{model or 'NAME'}]")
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
        if isinstance(answers[0], NoAnswer) and answers[0].faults:
            answers.append(put(with_faults(prompt, answers[0].faults)))
        last, cost = answers[-1], sum((answer.usage.cost for answer in answers), Decimal(0))
        if isinstance(last, Answer):
            return NodeUpdate(NodeState.DONE, "", last.value, gaps, cost)
        detail, requests = f"There is no text, because {last.reason}.", last.usage.requests
        if last.retry_after is not None and task.may_wait(config().models[model].retry, requests, last.retry_after):
            return NodeUpdate(NodeState.WAITING, detail, cost=cost, attempts=requests, wait=last.retry_after)
        return NodeUpdate(NodeState.FAILED, detail, cost=cost, attempts=requests)

    return call


def unmasked(reply: Any, template: str, prompt: str, values: list[Any]) -> Any:
    """A model sees secrets as masks. Where it copies one, as in a link with a token, the real value is put back.

    `values` are those that filled the template in, before they were masked. Raises `intake.Invalid`.
    """
    reply = each_text(reply, lambda text: _AS_REPEATED.sub(lambda found: f"[{found[1] or found[2]}]", text))
    named_by_the_author = {_site(link) for link in _LINK.findall(template)}
    moved = _masks_in_links(reply) - _masks_in_links(masking.mask(prompt))
    if any(site not in named_by_the_author for site, _ in moved):
        raise _fault("it puts a masked value into a link to another site; copy each link exactly")
    material = [*values, prompt]
    restored = masking.unmask(reply, material, ())
    copied = set(MASK.findall(_all_text(reply)))
    secrets = [secret for mask, secret in masking.secrets_in(material).items() if mask in copied]
    # Otherwise the next prompt, the judge's too, would show it.
    as_shown = _all_text(masking.mask_value(restored))
    if any(secret in as_shown for secret in secrets):
        raise _fault("it holds a masked value away from its link or label; copy them together, or leave it out")
    return restored


def _fault(message: str) -> intake.Invalid:
    return intake.Invalid([intake.fault((), message)])


def _all_text(value: Any) -> str:
    return "\n".join([exact.dumps(value).decode(), *(text for _, text in strings_in(value))])


def _masks_in_links(value: Any) -> set[tuple[str, str]]:
    """Each with the site that it would be sent to."""
    links = (link for _, text in strings_in(value) for link in _LINK.findall(text))
    return {(_site(link), mask) for link in links for mask in MASK.findall(link)}


def _site(link: str) -> str:
    return "/".join(re.split("[/?#]", link, maxsplit=3)[:3]).lower()
