"""One request to a model, through its provider's SDK. Import this only to make one: the SDKs are optional and slow."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import httpx2
from pydantic import AliasChoices, BaseModel, Field

from adapters import exact
from adapters.http_client import MAX_READ, NoReply, Reply, fetch, read_verdict
from adapters.outcome import Outcome, Verdict
from approvals.llm.config import ModelConfig
from approvals.llm.prompts import Scrubbed
from approvals.llm.strict import strict_schema
from content import intake

NO_KEY = "none"  # without one, the SDKs would send whatever key the environment holds

Ending = Literal["complete", "cut off", "refused"]


@dataclass(frozen=True)
class Completion:
    text: str
    ending: Ending
    tokens: tuple[int, int] | None  # in and out


class _Wire(httpx2.BaseTransport):
    """Puts the SDKs, which use httpx's fork, on Sendoff's transport: its proxy, total deadline and size cap."""

    reply: Reply | None = None

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        self.reply = fetch(request.method, str(request.url), request.headers, request.read(), self.deadline)
        return httpx2.Response(self.reply.status, content=self.reply.body)


def caller(model: ModelConfig, prompt: Scrubbed) -> Callable[[float], Outcome]:
    """Makes one attempt by a deadline. The `value` of a success is a `Completion`. Raises `ImportError`."""
    return partial(_attempt, import_module(model.provider), model, prompt)


def _attempt(sdk: ModuleType, model: ModelConfig, prompt: Scrubbed, deadline: float) -> Outcome:
    send, form = _PROVIDERS[model.provider]
    wire = _Wire(deadline)
    key = model.api_key.get_secret_value() if model.api_key else NO_KEY
    connection = {"api_key": key, "base_url": model.url, "max_retries": 0, "timeout": model.retry.timeout}
    try:
        with httpx2.Client(transport=wire, trust_env=False) as http:
            send(sdk, model, prompt, connection | {"http_client": http})
    except (sdk.APIError, NoReply) as error:
        cause = error.__cause__ or error
        if isinstance(cause, NoReply):
            return cause.for_a_read
        if wire.reply is None:
            raise
    assert wire.reply
    return _outcome(wire.reply, form, model.provider)


def _outcome(reply: Reply, form: "type[_Reply]", provider: str) -> Outcome:
    verdict = read_verdict(reply.status)
    if reply.status in (402, 404) or 300 <= reply.status < 400:
        verdict = Verdict.DENIED
    if verdict is not Verdict.DONE:
        return Outcome(verdict, f"It answered {reply.status_and_complaint}.", retry_after=reply.retry_after)
    try:
        return Outcome(verdict, value=intake.parse(form, intake.read_json(reply.body)).completion())
    except intake.Invalid as error:
        why = f"it is larger than {MAX_READ >> 20} MB" if reply.cut else error.faults[0]
        return Outcome(Verdict.DENIED, f"Its answer is not in {provider}'s format: {why}.", "reply received")


def _is_closed(schema: dict[str, Any]) -> bool:
    """Whether no object in it allows other keys than those it names."""
    nodes = (node for node in intake.walk(schema) if isinstance(node, dict))
    objects = (node for node in nodes if node.get("type") == "object" or isinstance(node.get("properties"), dict))
    return all(node.get("additionalProperties") is False for node in objects)


def _enforceable(model: ModelConfig, prompt: Scrubbed) -> Any:
    """Servers close every object of a schema, so one that allows any keys would come back empty."""
    if model.enforce_schema and prompt.schema and prompt.schema.get("type") == "object" and _is_closed(prompt.schema):
        return json.loads(exact.dumps(prompt.schema))
    return None


def _ask_openai(openai: ModuleType, model: ModelConfig, prompt: Scrubbed, connection: dict[str, Any]) -> None:
    # OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
    hosted = (urlsplit(model.url).hostname or "").endswith((".openai.com", ".azure.com"))
    options: dict[str, Any] = {"max_completion_tokens" if hosted else "max_tokens": model.max_tokens}
    if model.temperature is not None:
        options["temperature"] = model.temperature
    if schema := _enforceable(model, prompt):
        form = {"name": "reply", "schema": schema}
        if strict := strict_schema(schema):
            form |= {"schema": strict, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": form}
    messages = [{"role": "user", "content": prompt.text}]
    if prompt.system:
        messages.insert(0, {"role": "system", "content": prompt.system})
    completions = openai.OpenAI(**connection).chat.completions
    completions.with_raw_response.create(model=model.model, messages=messages, **options)


def _ask_anthropic(anthropic: ModuleType, model: ModelConfig, prompt: Scrubbed, connection: dict[str, Any]) -> None:
    options: dict[str, Any] = {"system": prompt.system} if prompt.system else {}
    if model.temperature is not None:
        options["extra_body"] = {"temperature": model.temperature}
    if schema := _enforceable(model, prompt):
        with suppress(ValueError, TypeError):  # one that it cannot enforce is still stated, and checked here
            options["output_config"] = {"format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}}
    # People copy the address with its version, which the SDK adds itself.
    connection["base_url"] = model.url.rstrip("/").removesuffix("/v1")
    anthropic.Anthropic(**connection).messages.with_raw_response.create(
        model=model.model, max_tokens=model.max_tokens, messages=[{"role": "user", "content": prompt.text}], **options
    )


_Count = Annotated[int, Field(ge=0, lt=10**9)] | None


class _Block(BaseModel):
    type: str
    text: str = ""


class _Usage(BaseModel):
    read: _Count = Field(None, validation_alias=AliasChoices("input_tokens", "prompt_tokens"))
    written: _Count = Field(None, validation_alias=AliasChoices("output_tokens", "completion_tokens"))


class _Reply(BaseModel):
    usage: _Usage | None = None

    def completion(self) -> Completion:
        raise NotImplementedError

    def _completed(self, content: str | list[_Block] | None, ending: Ending) -> Completion:
        if isinstance(content, list):
            content = "".join(block.text for block in content if block.type == "text")
        if self.usage and self.usage.read:
            return Completion(content or "", ending, (self.usage.read, self.usage.written or 0))
        return Completion(content or "", ending, None)


class _OpenAiReply(_Reply):
    class Message(BaseModel):
        content: str | list[_Block] | None = None
        refusal: str | None = None

    class Choice(BaseModel):
        message: "_OpenAiReply.Message"
        finish_reason: str | None = None

    choices: list[Choice] = Field(min_length=1)

    def completion(self) -> Completion:
        choice = self.choices[0]
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return self._completed("", "refused")
        cut = choice.finish_reason in ("length", "model_length", "error")
        return self._completed(choice.message.content, "cut off" if cut else "complete")


class _AnthropicReply(_Reply):
    content: list[_Block]
    stop_reason: str | None = None

    def completion(self) -> Completion:
        if self.stop_reason == "refusal":
            return self._completed("", "refused")
        whole = self.stop_reason in (None, "end_turn", "stop_sequence")
        return self._completed(self.content, "complete" if whole else "cut off")


_PROVIDERS: dict[str, Any] = {"openai": (_ask_openai, _OpenAiReply), "anthropic": (_ask_anthropic, _AnthropicReply)}
