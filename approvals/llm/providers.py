"""One request to a model, through its provider's SDK. Import this only to make one: the SDKs are optional and slow."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import httpx2
from pydantic import BaseModel, Field

from adapters import exact
from adapters.http_client import MAX_READ, NoReply, Reply, fetch, read_verdict
from adapters.outcome import Outcome, Verdict
from approvals.llm.config import ModelConfig
from approvals.llm.prompts import Scrubbed
from approvals.llm.strict import strict_schema
from content import intake

NO_KEY = "none"  # without one, the SDKs would send whatever key the environment holds


@dataclass(frozen=True)
class Completion:
    text: str
    ending: Literal["complete", "cut off", "refused"]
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
    if model.provider == "openai":
        import openai

        return partial(_attempt, model, partial(_ask_openai, model, prompt), _OpenAiReply, openai.APIError)
    import anthropic

    return partial(_attempt, model, partial(_ask_anthropic, model, prompt), _AnthropicReply, anthropic.APIError)


def _attempt(
    model: ModelConfig,
    send: Callable[[dict[str, Any]], None],
    form: "type[_OpenAiReply | _AnthropicReply]",
    sdk_error: type[Exception],
    deadline: float,
) -> Outcome:
    wire, key = _Wire(deadline), model.api_key.get_secret_value() if model.api_key else NO_KEY
    try:
        with httpx2.Client(transport=wire, trust_env=False) as http:
            timeout = model.retry.timeout
            send({"api_key": key, "base_url": model.url, "max_retries": 0, "timeout": timeout, "http_client": http})
    except (sdk_error, NoReply) as error:
        if isinstance(lost := error.__cause__ or error, NoReply):
            return lost.for_a_read
        if wire.reply is None:
            raise
    assert wire.reply
    return _outcome(wire.reply, form, model.provider)


def _outcome(reply: Reply, form: "type[_OpenAiReply | _AnthropicReply]", provider: str) -> Outcome:
    verdict = Verdict.DENIED if reply.status in (402, 404) or 300 <= reply.status < 400 else read_verdict(reply.status)
    if verdict is not Verdict.DONE:
        said = f" ({reply.complaint})" if reply.complaint else ""
        return Outcome(verdict, f"It answered {reply.status_line}{said}.", retry_after=reply.retry_after)
    try:
        return Outcome(verdict, value=intake.parse(form, intake.read_json(reply.body)).completion())
    except intake.Invalid as error:
        why = f"it is larger than {MAX_READ >> 20} MB" if reply.cut else error.faults[0]
        return Outcome(Verdict.DENIED, f"Its answer is not in {provider}'s format: {why}.", "reply received")


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and (node.get("type") == "object" or isinstance(node.get("properties"), dict)):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _objects(child)


def _enforceable(model: ModelConfig, prompt: Scrubbed) -> Any:
    """Servers close every object of a schema, so one that allows any keys would come back empty."""
    schema = prompt.schema if model.enforce_schema else None
    if (
        schema
        and schema.get("type") == "object"
        and all(o.get("additionalProperties") is False for o in _objects(schema))
    ):
        return json.loads(exact.dumps(schema))
    return None


def _ask_openai(model: ModelConfig, prompt: Scrubbed, connection: dict[str, Any]) -> None:
    import openai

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
    messages: Any = [{"role": "system", "content": prompt.system}] * bool(prompt.system)
    messages.append({"role": "user", "content": prompt.text})
    openai.OpenAI(**connection).chat.completions.with_raw_response.create(
        model=model.model, messages=messages, **options
    )


def _ask_anthropic(model: ModelConfig, prompt: Scrubbed, connection: dict[str, Any]) -> None:
    import anthropic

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


def _text_of(content: str | list[_Block] | None) -> str:
    return "".join(b.text for b in content if b.type == "text") if isinstance(content, list) else content or ""


class _OpenAiReply(BaseModel):
    class Message(BaseModel):
        content: str | list[_Block] | None = None
        refusal: str | None = None

    class Choice(BaseModel):
        message: "_OpenAiReply.Message"
        finish_reason: str | None = None

    class Usage(BaseModel):
        prompt_tokens: _Count = None
        completion_tokens: _Count = None

    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None

    def completion(self) -> Completion:
        choice, usage = self.choices[0], self.usage
        tokens = (usage.prompt_tokens, usage.completion_tokens or 0) if usage and usage.prompt_tokens else None
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Completion("", "refused", tokens)
        cut = choice.finish_reason in ("length", "model_length", "error")
        return Completion(_text_of(choice.message.content), "cut off" if cut else "complete", tokens)


class _AnthropicReply(BaseModel):
    class Usage(BaseModel):
        input_tokens: _Count = None
        output_tokens: _Count = None

    content: list[_Block]
    stop_reason: str | None = None
    usage: Usage | None = None

    def completion(self) -> Completion:
        usage = self.usage
        tokens = (usage.input_tokens, usage.output_tokens or 0) if usage and usage.input_tokens else None
        if self.stop_reason == "refusal":
            return Completion("", "refused", tokens)
        whole = self.stop_reason in (None, "end_turn", "stop_sequence")
        return Completion(_text_of(self.content), "complete" if whole else "cut off", tokens)
