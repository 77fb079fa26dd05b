"""JSON Schemas in the subset that OpenAI's strict mode takes. Only in that mode does it keep to a schema.

The subset has no optional fields, so those become fields that may be null. Limits such as `maxLength` are left out,
since some models refuse them: the prompt states the whole schema, and the reply is checked against it.
"""

import re
from typing import Any

MAX_DEPTH = 10
MAX_CHOICES = 1000  # in all enums together
LONG_ENUM, MAX_LONG_ENUM_TEXT = 250, 15_000

_DEFINITIONS = ("$defs", "definitions")
_REFERENCE = re.compile(r"#(?:/(\$defs|definitions)/([^/~%]+))?")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class _Inexpressible(Exception):
    pass


def strict_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """None if the subset would rule out replies that `schema` allows."""
    converter = _Converter()
    try:
        strict = converter.convert(schema, depth=0)
        for key in _DEFINITIONS:
            if key in schema:
                strict[key] = {name: converter.convert(part, depth=1) for name, part in schema[key].items()}
    except _Inexpressible:
        return None
    if strict.get("type") != "object" or converter.choices > MAX_CHOICES:
        return None
    return strict


class _Converter:
    choices = 0

    def convert(self, node: Any, depth: int) -> dict[str, Any]:
        if not isinstance(node, dict) or depth > MAX_DEPTH or node.keys() & {"patternProperties", "prefixItems"}:
            raise _Inexpressible
        if "$ref" in node:
            if not _REFERENCE.fullmatch(node["$ref"]):
                raise _Inexpressible
            return {"$ref": node["$ref"]}  # it may have no neighbours
        strict = {key: node[key] for key in ("description",) if key in node}
        branches = _branches(node)
        if branches and "properties" not in node:
            return strict | {"anyOf": [self.convert(branch, depth) for branch in branches]}
        if "enum" in node or "const" in node:
            return strict | self._enum(node)
        if "type" not in node:
            raise _Inexpressible
        strict["type"] = node["type"]
        if "object" in _types(node):
            strict |= self._fields(node, depth + 1)
        if "array" in _types(node):
            strict["items"] = self.convert(node.get("items"), depth + 1)
        return strict

    def _enum(self, node: dict[str, Any]) -> dict[str, Any]:
        values = _choices(node)
        self.choices += len(values)
        is_too_long = len(values) > LONG_ENUM and sum(len(str(value)) for value in values) > MAX_LONG_ENUM_TEXT
        if not values or is_too_long or any(type(value) not in _TYPES for value in values):
            raise _Inexpressible
        types = sorted({_TYPES[type(value)] for value in values})
        if len(types) == 1:
            return {"type": types[0], "enum": values}
        return {"type": types, "enum": values}

    def _fields(self, node: dict[str, Any], depth: int) -> dict[str, Any]:
        if node.get("additionalProperties") is not False:
            raise _Inexpressible
        fields, required = {}, set(node.get("required", ()))
        for name, field in node.get("properties", {}).items():
            fields[name] = self.convert(field, depth)
            if name not in required and not _allows_null(field):
                fields[name] = {"anyOf": [fields[name], {"type": "null"}]}
        return {"properties": fields, "required": list(fields), "additionalProperties": False}


def without_fillers(value: Any, schema: dict[str, Any]) -> Any:
    """Leave out each null that only stands for an optional field with nothing in it."""
    return _without_fillers(value, [schema], schema)


def _without_fillers(value: Any, nodes: list[Any], root: dict[str, Any]) -> Any:
    if not nodes or not isinstance(value, list | dict):
        return value
    forms = _forms(nodes, root)
    if isinstance(value, list):
        items = [form["items"] for form in forms if "items" in form]
        return [_without_fillers(item, items, root) for item in value]
    forms = [form for form in forms if value.keys() <= form.get("properties", {}).keys()]
    kept = {}
    for name, item in value.items():
        fields = [form["properties"][name] for form in forms]
        is_optional = any(name not in form.get("required", ()) for form in forms)
        may_be_null = True in fields or any(_allows_null(field) for field in _forms(fields, root))
        if item is None and is_optional and not may_be_null:
            continue
        kept[name] = _without_fillers(item, fields, root)
    return kept


def _forms(nodes: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """These schemas, and all that they refer to or offer as alternatives."""
    found: dict[int, dict[str, Any]] = {}
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict) or id(node) in found:
            continue
        found[id(node)] = node
        waiting += _branches(node)
        reference = _REFERENCE.fullmatch(node.get("$ref", ""))
        if reference and reference[1]:
            waiting.append(root.get(reference[1], {}).get(reference[2]))
        elif reference:
            waiting.append(root)
    return list(found.values())


def _branches(node: dict[str, Any]) -> list[Any]:
    if len(node.get("allOf", ())) == 1:
        return node["allOf"]
    return node.get("anyOf") or node.get("oneOf") or []


def _types(node: dict[str, Any]) -> list[str]:
    types = node.get("type", [])
    if isinstance(types, str):
        return [types]
    return types


def _choices(node: dict[str, Any]) -> list[Any]:
    if "const" in node:
        return [node["const"]]
    return node["enum"]


def _allows_null(node: dict[str, Any]) -> bool:
    """Going by this level of the schema alone."""
    if "enum" in node or "const" in node:
        return None in _choices(node)
    if "type" in node:
        return "null" in _types(node)
    return "$ref" not in node and not _branches(node)
