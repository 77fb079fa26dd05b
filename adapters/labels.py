"""Structured data as labelled fields. Every value in it gets one, so that nothing leaves unseen."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal
from urllib.parse import quote, quote_plus, urlencode

from adapters import exact
from content.masking import MASK, MASK_START
from content.money import Money

MAX_FIELDS = 200  # more are easier to read as JSON
MAX_LABEL = 80
MAX_HINT = 200
_ORDINARY_NAME = re.compile(r"[A-Za-z0-9]+([_ -][A-Za-z0-9]+)*")
_FORM_NAME = re.compile(r"[^\[\]]+(\[[^\[\]]+\])+")
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")

Steps = tuple[str | int, ...]


@dataclass(frozen=True)
class Field:
    path: str  # as a policy names it: "form.amount", "json.lines.0.price"
    label: str
    text: str
    hint: str = ""
    money: Money | None = None
    is_literal: bool = False  # `text` is JSON, such as true or "", and not the agent's words


@dataclass(frozen=True)
class Layout:
    """How one JSON part of a payload is labelled, and how it is spelled when it leaves."""

    name: str  # the payload's key: "form", "arguments"
    schema: Mapping[str, Any] = field(default_factory=dict)
    money: Callable[[str, Any], Money | None] = lambda name, value: None  # takes a dotted name and its value
    encoding: Literal["json", "form", "query", "headers"] = "json"

    def fields(self, data: Any) -> list[Field]:
        """Empty if there are none, or too many."""
        values = list(islice(_values(data, ()), MAX_FIELDS + 1))
        if not data or len(values) > MAX_FIELDS:
            return []
        found = [self._field(steps, value) for steps, value in values]
        # An added "Amount" must not pass for the schema's "amount".
        uses = Counter(each.label.casefold() for each in found)
        for n, (steps, _) in enumerate(values):
            if uses[found[n].label.casefold()] > 1:
                found[n] = replace(found[n], label=" › ".join(map(_quoted, steps)))
        return found

    def as_sent(self, data: Any) -> str:
        if self.encoding == "json":
            return exact.dumps(data).decode()
        if self.encoding == "headers":
            return "\n".join(f"{name}: {value}" for name, value in data.items())
        escape = quote if self.encoding == "query" else quote_plus
        text = urlencode(data, doseq=True, quote_via=escape)
        for mask in MASK.findall(exact.dumps(data).decode()):  # a mask stays readable
            text = text.replace(escape(mask), mask)
        return text

    def _field(self, steps: Steps, value: Any) -> Field:
        name = ".".join(map(str, steps))
        schema: Any = self.schema
        labels = []
        for step in steps:
            schema = _schema_at(schema, step, self.schema)
            labels.append(_words(schema.get("title"), MAX_LABEL) or self._label(step))
        is_text = isinstance(value, str) and value.strip() != ""
        text = value if is_text else exact.dumps(value).decode()
        found = Field(f"{self.name}.{name}", " › ".join(labels), text, is_literal=not is_text)
        money = self.money(name, value)
        if money:
            return replace(found, text=str(money), hint=f"sent as {text}", money=money, is_literal=False)
        return replace(found, hint=_words(schema.get("description"), MAX_HINT))

    def _label(self, step: str | int) -> str:
        if isinstance(step, int):
            return f"#{step + 1}"
        if self.encoding != "json" and _FORM_NAME.fullmatch(step) and MASK_START not in step:
            return " › ".join(map(_humanised, re.findall(r"[^\[\]]+", step)))
        return _humanised(step)


def labels_of(schema: Any, data: Any) -> dict[str, Any]:
    """Just the titles and descriptions that this data needs of a schema, few enough to store with it."""
    kept: dict[str, Any] = {}
    for steps, _ in islice(_values(data, ()), MAX_FIELDS):
        source, target = schema, kept
        for step in steps:
            source = _schema_at(source, step, schema)
            if not source:
                break
            if isinstance(step, int):
                target = target.setdefault("items", {})
            else:
                target = target.setdefault("properties", {}).setdefault(step, {})
            words = {"title": _words(source.get("title"), MAX_LABEL)}
            words["description"] = _words(source.get("description"), MAX_HINT)
            target.update({key: text for key, text in words.items() if text})
    return kept


def _values(data: Any, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    if isinstance(data, dict) and data:
        for key, value in data.items():
            yield from _values(value, (*steps, key))
    elif isinstance(data, list) and data:
        for n, value in enumerate(data):
            yield from _values(value, (*steps, n))
    else:
        yield steps, data


def _schema_at(schema: Any, step: str | int, root: Any) -> dict[str, Any]:
    """What a schema says of one key or item, without the title of a shared definition. Empty if it says nothing."""
    for each in _alternatives(schema, root):
        properties = each.get("properties")
        if isinstance(step, int):
            found = each.get("items")
        else:
            found = properties.get(step) if isinstance(properties, dict) else None
        if isinstance(found, dict):
            return found
    return {}


def _alternatives(schema: Any, root: Any) -> Iterator[dict[str, Any]]:
    """The schema, and a bounded number of those that it refers to or combines. A server's may be of any shape."""
    waiting = [schema]
    for each in islice(waiting, 20):
        if not isinstance(each, dict):
            continue
        yield each
        if str(each.get("$ref")).startswith("#/"):
            target = root
            for key in each["$ref"][2:].split("/"):
                target = target.get(key) if isinstance(target, dict) else None
            waiting.append(target)
        for key in ("allOf", "anyOf", "oneOf"):
            if isinstance(each.get(key), list):
                waiting.extend(each[key])


def _words(text: Any, limit: int) -> str:
    line = " ".join(text.split()) if isinstance(text, str) else ""
    return line if len(line) <= limit else line[:limit] + "…"


def _humanised(name: str) -> str:
    """An odd name is quoted, so that it cannot pass for an ordinary one, or for a label with its value."""
    if not _ORDINARY_NAME.fullmatch(name):
        return _quoted(name)
    words = re.sub(r" [A-Z](?=[a-z])", lambda start: start[0].lower(), _NEW_WORD.sub(" ", name)).replace("_", " ")
    return words[0].upper() + words[1:]


def _quoted(step: str | int) -> str:
    return f"#{step + 1}" if isinstance(step, int) else exact.dumps(step).decode()
