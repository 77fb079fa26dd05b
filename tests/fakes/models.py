"""A model server that speaks both providers' formats and answers from a script.

with FakeModel() as model:
    world.configure(model.table())  # [models.local]; table("other", provider="anthropic") for the second format
    model.say("Hello", {"a": 1}, 503, Said("Half a sent", "cut off"))  # one for each request; the last repeats
    ...
    assert "Hello" not in model.prompts[0]

A step is text, a dict or list (said as JSON), a `Said`, any step of tests.fakes.http, or a function from the prompt's
text to one of those. Unscripted, it gives every criterion of a judge's schema a 4, and otherwise says "OK".
"""

import json
from dataclasses import dataclass

from tests.fakes.http import DROP, HANG, Answer, Raw, Receiver

KEY = "model-key-5be07d1c"
_ENDINGS = {
    "complete": ("stop", "end_turn"),
    "cut off": ("length", "max_tokens"),
    "refused": ("content_filter", "refusal"),
}


@dataclass
class Said:
    text: str
    ending: str = "complete"
    tokens: tuple | None = (100, 20)


def scores(*values, reason="Plain enough."):
    """A judge's reply on the standard rubric."""
    criteria = ("specificity", "grounding", "actionability", "numeric_honesty")
    return {name: {"reason": reason, "score": value} for name, value in zip(criteria, values, strict=False)}


def prompt_of(request):
    """The system text and the user's, as one."""
    return "\n".join([request.json.get("system", ""), *(message["content"] for message in request.json["messages"])])


def strict_faults(schema, is_root=False):
    """What OpenAI's strict mode refuses, with the narrower rules of its fine-tuned models."""
    known = {"type", "description", "title", "enum", "anyOf", "$ref", "$defs", "definitions", "items"}
    for keyword in schema.keys() - known - {"properties", "required", "additionalProperties"}:
        yield f"{keyword} is not permitted"
    if is_root and (schema.get("type") != "object" or "anyOf" in schema):
        yield "the root must be an object"
    if "$ref" in schema and len(schema) > 1:
        yield "$ref cannot have other keywords"
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        yield "a schema must have a type"
    if "object" in schema.get("type", ""):
        if schema.get("additionalProperties") is not False:
            yield "additionalProperties must be false"
        if set(schema.get("required", ())) != set(schema["properties"]):
            yield "every property must be required"
    parts = [part for key in ("properties", "$defs", "definitions") for part in schema.get(key, {}).values()]
    parts += schema.get("anyOf", [])
    if "array" in schema.get("type", ""):
        parts.append(schema.get("items", {}))
    for part in parts:
        yield from strict_faults(part)


class FakeModel(Receiver):
    def __init__(self):
        super().__init__()
        self.steps = []

    def table(self, name="local", *lines, provider="openai", retry="{ attempts = 2, backoff = 0 }"):
        url = f"{self.url}/v1" if provider == "openai" else self.url
        head = f'[models.{name}]\nprovider = "{provider}"\nbase_url = "{url}"\nmodel = "{name}-1"\napi_key = "{KEY}"'
        return "\n".join([head, f"retry = {retry}", *lines, ""])

    def say(self, *steps):
        self.steps = list(steps)

    @property
    def prompts(self):
        return [prompt_of(request) for request in list(self.requests)]

    def answer(self, request):
        anthropic = request.path == "/v1/messages"
        if not anthropic and request.path != "/v1/chat/completions":
            return Answer(404, {"error": {"message": "no such path"}})
        form = request.json.get("response_format", {}).get("json_schema", {})
        if form.get("strict") and (faults := list(strict_faults(form["schema"], is_root=True))):
            return Answer(400, {"error": {"message": f"Invalid schema for response_format: {faults[0]}"}})
        with self.lock:
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0] if self.steps else _unscripted
        step = step(prompt_of(request)) if callable(step) else step
        if isinstance(step, int):
            return Answer(step, {"error": {"type": "error", "message": "scripted trouble"}})
        if step in (DROP, HANG) or isinstance(step, Answer | Raw):
            return step
        said = step if isinstance(step, Said) else Said(step if isinstance(step, str) else json.dumps(step))
        return Answer(200, _anthropic(said) if anthropic else _openai(said))


def _unscripted(prompt):
    stated = prompt.partition("It must fit this JSON Schema:\n")[2].partition("\n")[0]
    if '"score"' not in stated:
        return "OK"
    return {name: {"reason": "Plain enough.", "score": 4} for name in json.loads(stated)["properties"]}


def _openai(said):
    choice = {"index": 0, "message": {"role": "assistant", "content": said.text}}
    usage = said.tokens and {"prompt_tokens": said.tokens[0], "completion_tokens": said.tokens[1]}
    return {
        "object": "chat.completion",
        "choices": [choice | {"finish_reason": _ENDINGS[said.ending][0]}],
        "usage": usage,
    }


def _anthropic(said):
    usage = said.tokens and {"input_tokens": said.tokens[0], "output_tokens": said.tokens[1]}
    content = [{"type": "text", "text": said.text}]
    return {"type": "message", "content": content, "stop_reason": _ENDINGS[said.ending][1], "usage": usage}
