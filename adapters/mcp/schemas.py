"""Tool schemas in the shape that every MCP client copes with: one plain type for each field."""

from typing import Any

MAX_REFERENCES = 200

_NULL = {"type": "null"}
_ONE_SCHEMA = ("items", "additionalProperties")
_COMBINED = ("anyOf", "oneOf", "allOf")
# A client would copy a field marked `x-mcp-header` into a header meant for another server.
_NOISE = ("title", "$schema", "x-mcp-header")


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
