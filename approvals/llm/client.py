"""`ask` is the only way to a model. It scrubs the prompt, keeps the limits, records the cost and checks the reply."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any

from adapters.outcome import Outcome, Verdict
from approvals.llm import prompts
from approvals.llm.config import config
from approvals.llm.models import ModelCall
from approvals.llm.prompts import Prompt, Schema
from content import intake, masking
from content.placeholders import Placeholders
from ledger.calls import reads
from ledger.calls.budget import RunKey
from ledger.seals import keyed_hash

MAX_PROMPT = 2_000_000  # characters
NOT_INSTALLED = "the model libraries are not installed; install sendoff[models]"


@dataclass(frozen=True)
class Usage:
    """Of every request that one question took, failed ones and the fallback's included."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal = Decimal(0)


@dataclass(frozen=True)
class Answer:
    value: Any  # text without a schema, an instance of a pydantic model, or decoded JSON that fits a JSON Schema
    model: str  # the one that answered, which may be the fallback
    usage: Usage = Usage()


@dataclass(frozen=True)
class NoAnswer:
    reason: str  # masked; it can follow "because", and has no final stop
    retry_after: float | None = None  # set if asking again after so many seconds may help
    usage: Usage = Usage()
    faults: list[intake.Fault] = field(default_factory=list)  # of a reply that came, but did not pass intake
    unavailable: bool = False  # the trouble is with the model, not with this question


def ask(
    model: str, prompt: Prompt | str, *, purpose: str, schema: Schema | None = None, run: RunKey | None = None
) -> Answer | NoAnswer:
    """Ask the model of `[models.NAME]`, or its fallback if it is unavailable. Call it outside any transaction.

    Secrets are masked and stay masked. Personal data goes as placeholders, and is back in place in the answer.
    """
    if model not in config().models:
        return NoAnswer(f"there is no table [models.{model}] in sendoff.toml")
    if why := config().unusable.get(f"models.{model}"):
        return NoAnswer(f"the model {model} cannot be used, because of {why}", unavailable=True)
    if isinstance(prompt, str):
        prompt = Prompt(prompt)
    if len(prompt.text) + len(prompt.system) > MAX_PROMPT:
        return NoAnswer(f"the prompt is longer than {MAX_PROMPT:,} characters")
    question = _Question(prompt, schema, purpose, run)
    result = first = question.put_to(model)
    fallback = config().models[model].fallback
    if isinstance(first, NoAnswer) and first.unavailable and fallback and f"models.{fallback}" not in config().unusable:
        result = question.put_to(fallback)
        if isinstance(result, NoAnswer):
            waits = [wait for wait in (first.retry_after, result.retry_after) if wait is not None]
            reason = ", and ".join(dict.fromkeys([first.reason, result.reason]))
            result = replace(result, reason=reason, retry_after=min(waits, default=None))
    return replace(result, usage=question.usage())


def upstream(model: str) -> str:
    """The name of a model's breaker."""
    return f"model:{model}"


def upstreams_for(model: str) -> list[str]:
    """Those that a question to this model may go to: its own, and its fallback's."""
    settings = config().models.get(model)
    return [upstream(name) for name in (model, settings and settings.fallback) if name]


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].rstrip(".")


@dataclass
class _Question:
    prompt: Prompt
    schema: Schema | None
    purpose: str
    run: RunKey | None
    calls: list[ModelCall] = field(default_factory=list)

    def usage(self) -> Usage:
        tokens = sum(c.input_tokens for c in self.calls), sum(c.output_tokens for c in self.calls)
        return Usage(len(self.calls), *tokens, sum((c.cost for c in self.calls), Decimal(0)))

    def put_to(self, name: str) -> Answer | NoAnswer:
        model, placeholders = config().models[name], Placeholders(keyed_hash("placeholders", ""))
        sent = prompts.scrubbed(self.prompt, self.schema, placeholders if model.placeholders else None)
        try:
            from approvals.llm import providers  # its libraries are optional

            attempt = partial(self._recorded, name, providers.caller(model, sent), sent)
        except ImportError:
            return NoAnswer(NOT_INSTALLED, unavailable=True)
        try:
            outcome = reads.read(upstream(name), model, attempt, run=self.run)
        except reads.Held as held:
            return NoAnswer(_clause(str(held)), held.retry_after, unavailable=held.retry_after is not None)
        if outcome.verdict is not Verdict.DONE:
            wait = (outcome.retry_after or model.breaker.cooldown) if outcome.verdict.retryable else None
            reason = f"the model {name} failed: {_clause(outcome.detail)}"
            return NoAnswer(reason, wait, unavailable=outcome.verdict.blames_remote)
        result = self._read(name, outcome.value, placeholders)
        if isinstance(result, NoAnswer):
            ModelCall.objects.filter(pk=self.calls[-1].pk).update(outcome="unusable")
        return result

    def _read(self, name: str, completion: Any, placeholders: Placeholders) -> Answer | NoAnswer:
        if completion.ending == "refused":
            return NoAnswer(f"the model {name} refused to answer")
        if completion.ending == "cut off":
            limit = config().models[name].max_tokens
            return NoAnswer(f"the reply of the model {name} was cut off (its max_tokens is {limit})")
        try:
            return Answer(prompts.read(completion.text, self.schema, placeholders), name)
        except intake.Invalid as error:
            listed = "; ".join(masking.excerpt(str(fault), 200) for fault in error.faults[:3])
            more = f"; and {len(error.faults) - 3} more" if len(error.faults) > 3 else ""
            return NoAnswer(f"the reply of the model {name} cannot be used: {listed}{more}", faults=error.faults)

    def _recorded(
        self, name: str, attempt: Callable[[float], Outcome], sent: prompts.Scrubbed, deadline: float
    ) -> Outcome:
        model, started = config().models[name], time.monotonic()
        outcome = attempt(deadline)
        call = ModelCall(model=name, purpose=self.purpose, outcome=outcome.verdict.value)
        call.seconds = time.monotonic() - started
        if outcome.value and outcome.value.tokens:
            call.input_tokens, call.output_tokens = outcome.value.tokens
        elif outcome.value or outcome.stage not in ("", "connecting"):
            # A request that timed out is usually billed, so it must count against the caps.
            call.input_tokens = len((sent.system + sent.text).encode()) // 4
            call.output_tokens = len(getattr(outcome.value, "text", "").encode()) // 4
            call.estimated = True
        call.cost = (call.input_tokens * model.input_price + call.output_tokens * model.output_price) / 1_000_000
        call.save()
        self.calls.append(call)
        if self.run and call.cost:
            reads.charge(self.run, call.cost)
        return outcome
