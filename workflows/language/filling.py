"""Fills in the references of a payload or a read. The channel's schema and each field's name say how."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from adapters.base import Adapter
from adapters.mail.payload import Mail, mailbox, quoted_name
from content import intake
from workflows.language import escaping, references
from workflows.language.escaping import Sample, Syntax
from workflows.language.references import Absent, BadValue, Reference, Resolver, as_json, decoded, object_in

MAX_FILLED = intake.MAX_BYTES

_ADDRESS_FIELDS = ("to", "cc", "bcc", "reply_to")
_ONE_ADDRESS = re.compile(r'(?:"[^"]*"|[^,;])+')
_SYNTAXES = {
    "html": escaping.markup,
    "subject": escaping.line,
    "text": escaping.prose,
    "markdown": escaping.markdown,
    "filename": escaping.file_name,
    "path": escaping.url,
}
_SAMPLES: dict[str, Any] = {"object": {}, "array": [], "boolean": True, "integer": 1, "number": 1}


def text(template: str, syntax: Syntax, resolve: Resolver) -> str:
    """Raises `BadValue`."""
    parsed = references.parse(template)
    if not parsed.references:
        return parsed.skeleton
    with _blaming(parsed.references[0] if len(parsed.references) == 1 else "a reference"):
        writers = syntax(parsed.skeleton)
    values, size = [], 0
    for reference, write in zip(parsed.references, writers, strict=True):
        value = resolve(reference)
        with _blaming(reference):
            values.append(write(value))
            size += len(values[-1])
            if size > MAX_FILLED:
                raise BadValue(f"makes it larger than {MAX_FILLED >> 20} MB")
    return parsed.filled(values)


@contextmanager
def _blaming(subject: object) -> Iterator[None]:
    try:
        yield
    except ValueError as problem:
        raise BadValue(f"{subject} {problem}") from None


def value(template: Any, resolve: Resolver) -> Any:
    """JSON with no schema. A string that is one reference becomes its value, whatever the type. Raises `BadValue`."""
    if isinstance(template, dict):
        return {key: as_json(value(item, resolve)) for key, item in template.items()}
    if isinstance(template, list):
        return [as_json(value(item, resolve)) for item in template]
    if not isinstance(template, str):
        return template
    whole = references.parse(template).whole
    return resolve(whole) if whole else text(template, escaping.prose, resolve)


def syntax_of(name: str, holder: dict[str, Any]) -> Syntax:
    """How the text in the field `name` of a payload or an attachment will be read."""
    if name == "content" and holder.get("content_type"):
        return escaping.of_media_type(str(holder["content_type"]))
    if name == "content":
        return escaping.of_file(str(holder.get("filename") or holder.get("path")))
    if name == "body" and isinstance(holder.get("body"), str):
        headers = object_in(holder, "headers")
        declared = next((str(given) for key, given in headers.items() if key.lower() == "content-type"), "")
        if not declared and re.match(r'\s*(\{\s*"|\[\s*["{])', holder["body"]):
            return escaping.json
        return escaping.of_media_type(declared)
    if name == "path" and holder.keys() & {"content", "content_base64"}:
        return escaping.file_name
    return _SYNTAXES.get(name, escaping.field)


@lru_cache(maxsize=64)
def _schema(adapter: Adapter[Any, Any]) -> dict[str, Any]:
    return adapter.schema()


class Filling:
    """One payload or read being filled in. `faults` holds what could not be, and `places` where references stood."""

    def __init__(self, resolve: Resolver, adapter: Adapter[Any, Any]) -> None:
        self.resolve = resolve
        self.schema = _schema(adapter)
        self.is_mail = adapter.payload_model is Mail
        self.faults: list[tuple[intake.Path, str]] = []
        self.places: list[intake.Path] = []

    def payload(self, template: dict[str, Any]) -> dict[str, Any]:
        # A read has a query even where the channel takes none in a send.
        return self._fill(template, {"properties": {"query": {"type": "object"}} | self.schema["properties"]}, ())

    def _fill(self, item: Any, schema: dict[str, Any], at: intake.Path, holder: dict[str, Any] | None = None) -> Any:
        if schema.get("type") in ("object", "array"):
            item = decoded(item)  # an object spelled as a string, or a value could break out of its quotes
        if isinstance(item, dict):
            self.faults += [((*at, key), "a reference cannot stand in a key") for key in item if "{{" in key]
            # Intake takes one object where a list of them is expected.
            fields = schema.get("properties") or object_in(schema, "items").get("properties", {})
            holder = item | {"headers": decoded(item.get("headers"))}
            return {key: self._fill(each, object_in(fields, key), (*at, key), holder) for key, each in item.items()}
        if isinstance(item, list):
            return [self._fill(each, object_in(schema, "items"), (*at, n)) for n, each in enumerate(item)]
        if not isinstance(item, str) or "{{" not in item:
            return item
        self.places.append(at)
        try:
            return self._string(item, schema.get("type"), at, holder or {})
        except BadValue as problem:
            self.faults.append((at, str(problem)))
            return "1"

    def _string(self, template: str, kind: Any, at: intake.Path, holder: dict[str, Any]) -> Any:
        if self.is_mail and at[0] in _ADDRESS_FIELDS and (len(at) == 1 or isinstance(at[-1], int)):
            found = [address for part in _ONE_ADDRESS.findall(template) for address in self._addresses(part)]
            return found if len(at) == 1 else ", ".join(found)
        whole = references.parse(template).whole
        nested = len(at) > 1 and at[0] != "attachments"
        if whole and kind != "string" and not (nested and at[0] in ("query", "form", "headers")):
            return self._whole(whole, kind, nested)
        if at in (("query",), ("form",)):
            syntax = escaping.form
        elif not nested or at[-1] == "html":
            syntax = syntax_of(str(at[-1]), holder)
        else:
            syntax = escaping.field if at[0] in ("query", "headers") else escaping.prose
        return text(template, syntax, self.resolve)

    def _whole(self, reference: Reference, kind: Any, nested: bool) -> Any:
        found = self.resolve(reference)
        if isinstance(found, Sample):
            return _SAMPLES.get(str(kind), "1")
        if isinstance(found, Absent) and not nested:
            raise BadValue(f"{reference} comes from a source that was unavailable")
        return as_json(found)

    def _addresses(self, template: str) -> list[str]:
        """A value fills in one address, or its name. Only a list can add more."""
        parsed = references.parse(template)
        if not parsed.references:
            return [parsed.skeleton] if parsed.skeleton.strip() else []
        first = self.resolve(parsed.references[0])
        bracket = template.rfind("<")
        if parsed.whole and isinstance(first, list):
            written = first
        elif bracket > 0:
            name = text(template[:bracket].strip().strip('"'), escaping.line, self.resolve)
            written = [f"{quoted_name(name)} {text(template[bracket:], escaping.field, self.resolve)}"]
        else:
            written = [text(template, escaping.field, self.resolve)]
        if isinstance(first, Sample):
            return ["sample@example.com"]
        with _blaming(template.strip()[:200]):
            return [str(mailbox(escaping.scalar(address))) for address in written]
