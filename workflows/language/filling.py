"""Fills in the references of a payload or a read. The channel's schema and each field's name say how."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from adapters.base import Adapter
from adapters.mail.addresses import mailbox, quoted_name
from adapters.mail.payload import Mail
from content import intake
from workflows.language import escaping, references
from workflows.language.escaping import Sample, Syntax
from workflows.language.references import Absent, BadValue, Reference, Resolver, Text

MAX_FILLED = intake.MAX_BYTES

_ADDRESS_FIELDS = ("to", "cc", "bcc", "reply_to")
_ONE_ADDRESS = re.compile(r'(?:"[^"]*"|[^,;])+')
_SAMPLES: dict[str, Any] = {"object": {}, "array": [], "boolean": True, "integer": 1, "number": 1}


def sample(reference: Reference) -> Sample:
    return Sample("1")


def text(template: str, syntax: Syntax, resolve: Resolver) -> str:
    """Raises `BadValue`."""
    return _written(references.parse(template), syntax, resolve)


def _written(parsed: Text, syntax: Syntax, resolve: Resolver) -> str:
    try:
        writers = syntax(parsed.skeleton) if parsed.references else []
    except BadValue as problem:
        raise BadValue(f"{parsed.references[0] if len(parsed.references) == 1 else 'a reference'} {problem}") from None
    values, size = [], 0
    for reference, write in zip(parsed.references, writers, strict=True):
        value = resolve(reference)
        try:
            values.append(write(value))
        except BadValue as problem:
            raise BadValue(f"{reference} {problem}") from None
        if (size := size + len(values[-1])) > MAX_FILLED:
            raise BadValue(f"{reference} makes it larger than {MAX_FILLED >> 20} MB")
    return parsed.filled(values)


def value(template: Any, resolve: Resolver) -> Any:
    """JSON with no schema. A string that is one reference becomes its value, whatever the type. Raises `BadValue`."""
    if isinstance(template, dict):
        return {key: _as_json(value(item, resolve)) for key, item in template.items()}
    if isinstance(template, list):
        return [_as_json(value(item, resolve)) for item in template]
    if not isinstance(template, str):
        return template
    parsed = references.parse(template)
    return resolve(parsed.whole) if parsed.whole else _written(parsed, escaping.prose, resolve)


def _as_json(found: Any) -> Any:
    return found.as_json() if isinstance(found, Absent) else found


def syntax_of(name: str, holder: dict[str, Any]) -> Syntax:
    """How the text in the field `name` of a payload or an attachment will be read."""
    if name == "content":
        declared, file = holder.get("content_type"), holder.get("filename") or holder.get("path")
        return escaping.of_media_type(str(declared)) if declared else escaping.of_file(str(file))
    if name == "body" and isinstance(holder.get("body"), str):
        headers = holder["headers"] if isinstance(holder.get("headers"), dict) else {}
        declared = next((str(given) for key, given in headers.items() if key.lower() == "content-type"), "")
        looks_like_json = re.match(r'\s*(\{\s*"|\[\s*["{])', holder["body"])
        return escaping.of_media_type(declared or ("json" if looks_like_json else ""))
    if name == "path":
        return escaping.file_name if holder.keys() & {"content", "content_base64"} else escaping.url
    named = {"html": escaping.markup, "subject": escaping.line, "filename": escaping.file_name, "text": escaping.prose}
    return named.get(name, escaping.field)


@lru_cache(maxsize=64)
def _schema(adapter: Adapter[Any, Any]) -> dict[str, Any]:
    return adapter.schema()


class Filling:
    """One payload or read being filled in. `faults` holds what could not be, and `places` where references stood."""

    def __init__(self, resolve: Resolver, adapter: Adapter[Any, Any]) -> None:
        self.resolve, self.schema, self.is_mail = resolve, _schema(adapter), adapter.payload_model is Mail
        self.faults: list[tuple[intake.Path, str]] = []
        self.places: list[intake.Path] = []

    def payload(self, template: dict[str, Any]) -> dict[str, Any]:
        # A read has a query even where the channel takes none in a send.
        return self._fill(template, {"properties": {"query": {"type": "object"}} | self.schema["properties"]}, ())

    def _fill(self, item: Any, schema: Any, at: intake.Path, holder: dict[str, Any] | None = None) -> Any:
        schema = schema if isinstance(schema, dict) else {}
        if isinstance(item, dict):
            item = {key: _decoded(each, schema.get("properties", {}).get(key)) for key, each in item.items()}
            self.faults += [((*at, key), "a reference cannot stand in a key") for key in item if "{{" in key]
            fields = schema.get("properties") or ({} if schema.get("type") != "array" else _items(schema))
            return {key: self._fill(each, fields.get(key), (*at, key), item) for key, each in item.items()}
        if isinstance(item, list):
            inner = schema.get("items")
            return [self._fill(_decoded(each, inner), inner, (*at, n)) for n, each in enumerate(item)]
        if not isinstance(item, str) or "{{" not in item:
            return item
        self.places.append(at)
        try:
            return self._string(item, schema.get("type"), at, holder or {})
        except BadValue as problem:
            self.faults.append((at, str(problem)))
            return "1"

    def _string(self, template: str, kind: Any, at: intake.Path, holder: dict[str, Any]) -> Any:
        parsed, name, nested = references.parse(template), str(at[-1]), len(at) > 1 and at[0] != "attachments"
        if self.is_mail and at[0] in _ADDRESS_FIELDS and (len(at) == 1 or isinstance(at[-1], int)):
            found = [address for part in _ONE_ADDRESS.findall(template) for address in self._addresses(part)]
            return found if len(at) == 1 else ", ".join(found)
        if parsed.whole and kind != "string" and at[0] not in ("query", "form", "headers") * nested:
            return self._whole(parsed.whole, kind, nested)
        if at in (("query",), ("form",)):
            return _written(parsed, escaping.form, self.resolve)
        if nested:
            syntax = escaping.field if at[0] in ("query", "headers") else escaping.prose
            return _written(parsed, escaping.markup if name == "html" else syntax, self.resolve)
        return _written(parsed, syntax_of(name, holder), self.resolve)

    def _whole(self, reference: Reference, kind: Any, nested: bool) -> Any:
        found = self.resolve(reference)
        if isinstance(found, Sample):
            return _SAMPLES.get(str(kind), "1")
        if isinstance(found, Absent) and not nested:
            raise BadValue(f"{reference} comes from a source that was unavailable")
        return _as_json(found)

    def _addresses(self, template: str) -> list[str]:
        """A value fills in one address, or its name. Only a list can add more."""
        if not (parsed := references.parse(template)).references:
            return [parsed.skeleton] if parsed.skeleton.strip() else []
        if parsed.whole:
            found = self.resolve(parsed.whole)
            written = found if isinstance(found, list) else [_written(parsed, escaping.field, self.resolve)]
        elif (bracket := template.rfind("<")) > 0:
            name = text(template[:bracket].strip().strip('"'), escaping.line, self.resolve)
            written = [f"{quoted_name(name)} {text(template[bracket:], escaping.field, self.resolve)}"]
        else:
            written = [_written(parsed, escaping.field, self.resolve)]
        if isinstance(self.resolve(parsed.references[0]), Sample):
            return ["sample@example.com"]
        try:
            return [str(mailbox(escaping.scalar(address))) for address in written]
        except ValueError as problem:
            raise BadValue(f"{template.strip()[:200]} {problem}") from None


def _items(schema: dict[str, Any]) -> dict[str, Any]:
    """Intake takes one object where a list of them is expected."""
    return schema["items"].get("properties", {}) if isinstance(schema.get("items"), dict) else {}


def _decoded(item: Any, schema: Any) -> Any:
    """An object spelled as a string is decoded first, or a value could break out of its quotes."""
    if not isinstance(item, str) or not isinstance(schema, dict) or schema.get("type") not in ("object", "array"):
        return item
    with suppress(ValueError):
        return intake.embedded(item)
    return item
