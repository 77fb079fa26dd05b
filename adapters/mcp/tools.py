"""A tool that an MCP server lists, and the check of a call against its schema."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from adapters.json_schema import FieldSchema
from content import intake
from content.masking import excerpt

MAX_REFERENCES = 200

_NULL = {"type": "null"}
_ONE_SCHEMA = ("items", "additionalProperties")
_COMBINED = ("anyOf", "oneOf", "allOf")
# A client would copy a field marked `x-mcp-header` into a header meant for another server.
_NOISE = ("title", "$schema", "x-mcp-header")
Faults = list[tuple[intake.Path, str]]

_SPELLED: dict[str, Any] = {"integer": int, "number": int | Decimal, "boolean": bool, "object": dict, "array": list}


def plain(schema: dict[str, Any]) -> dict[str, Any]:
    """References are written out, and "X or null" becomes X. Input is still checked against the original."""
    return _Flattening(schema).node({k: v for k, v in schema.items() if k not in ("$defs", "definitions")}, ())


class _Flattening:
    def __init__(self, root: dict[str, Any]) -> None:
        self.left = MAX_REFERENCES
        self.definitions = {
            f"#/{place}/{name}": target
            for place in ("$defs", "definitions")
            for name, target in root.get(place, {}).items()
        }

    def node(self, schema: Any, inside: tuple[str, ...]) -> Any:
        if not isinstance(schema, dict):
            return schema
        found = {key: value for key, value in schema.items() if key not in _NOISE}
        reference = found.pop("$ref", None)
        if reference:
            self.left -= 1
            target = self.definitions.get(reference)
            if not isinstance(target, dict):
                return {"type": "object"} | found
            if reference in inside or self.left < 0:
                return {"type": target.get("type", "object")} | found
            return self.node(target | found, (*inside, reference))
        for key in _COMBINED:
            options = [option for option in found.pop(key, ()) if option != _NULL]
            if len(options) == 1 and isinstance(options[0], dict):
                return self.node(options[0] | found, inside)
            if options:
                found[key] = options
        return self._children(found, inside)

    def _children(self, found: dict[str, Any], inside: tuple[str, ...]) -> dict[str, Any]:
        match found.get("type"):
            case [name] | [name, "null"] | ["null", name] if name != "null":
                found["type"] = name
        if found.get("default", ...) is None:
            del found["default"]
        for key, value in found.items():
            if key in _ONE_SCHEMA:
                found[key] = self.node(value, inside)
            elif key in (*_COMBINED, "prefixItems"):
                found[key] = [self.node(option, inside) for option in value]
            elif key in ("properties", "patternProperties"):
                found[key] = {name: self.node(part, inside) for name, part in value.items()}
        return found


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    claims_to_read: bool = False  # the server's own hint, which decides nothing

    @classmethod
    def read(cls, listed: Any) -> Self | None:
        """None for an entry that is no usable tool, so that it does not take the others with it."""
        with suppress(KeyError, TypeError, AttributeError):
            hints = listed.get("annotations")
            claims_to_read = isinstance(hints, dict) and hints.get("readOnlyHint") is True
            tool = cls(listed["name"], listed.get("description") or "", listed["inputSchema"], claims_to_read)
            texts = isinstance(tool.name, str) and isinstance(tool.description, str)
            if texts and intake.is_storable(listed) and tool.plain_schema is not None:
                return tool
        return None

    @cached_property
    def plain_schema(self) -> dict[str, Any]:
        return plain(self.schema)

    @cached_property
    def _checker(self) -> FieldSchema:
        return FieldSchema(self.schema, is_foreign=True)

    def faults(self, arguments: dict[str, Any]) -> Faults:
        try:
            return list(self._checker.faults(arguments, ("arguments",)))
        except Exception as error:  # the schema is the server's, and the library fails on a bad one in many ways
            return [(("tool",), f"has a schema that cannot be used: {excerpt(str(error), 200)}")]

    def accept(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], Faults]:
        """Arguments that fit stay exactly as they are. Where they do not, an unambiguous spelling is read."""
        faults = self.faults(arguments)
        while faults:
            blamed = {path[:length] for path, _ in faults for length in range(len(path) + 1)}
            tidied = _tidied(arguments, self.plain_schema, ("arguments",), blamed)
            if tidied == arguments:
                break
            arguments, faults = tidied, self.faults(tidied)
        return arguments, faults


def _tidied(value: Any, schema: Any, at: intake.Path, blamed: set[intake.Path]) -> Any:
    if at not in blamed or not isinstance(schema, dict):
        return value
    if isinstance(value, str):
        return _spelled(value, schema)
    if isinstance(value, list):
        return [_tidied(item, schema.get("items"), (*at, n), blamed) for n, item in enumerate(value)]
    if isinstance(value, dict):
        fields, required = schema.get("properties", {}), schema.get("required", ())
        return {
            name: _tidied(item, fields.get(name), (*at, name), blamed)
            for name, item in value.items()
            if item is not None or name in required or (*at, name) not in blamed  # null stands for "left out"
        }
    return value


def _spelled(text: str, schema: dict[str, Any]) -> Any:
    wanted = _SPELLED.get(str(schema.get("type")))
    if wanted:
        with suppress(ValueError):
            value = intake.embedded(text) if wanted in (dict, list) else intake.read_json(text)
            fits = isinstance(value, wanted) and (wanted is bool) == isinstance(value, bool)
            if fits and intake.is_storable(value):
                return value
    return text
