"""Checks values against a JSON Schema, with exact numbers, and without fetching anything.

jsonschema is imported on first use: it is slow to load, and most channels have no schema.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice, product
from typing import Any

from adapters import exact
from content import intake
from content.masking import excerpt

_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?")


def usable_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        Draft202012Validator.check_schema(schema)
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for node, key in product(intake.walk(schema), ("$ref", "$dynamicRef")):
            if isinstance(node, dict) and isinstance(node.get(key), str):
                resolver.lookup(node[key])
    except SchemaError as error:
        raise ValueError(f"is not a valid JSON Schema (2020-12): {error.message}") from None
    except Unresolvable as error:
        raise ValueError(f"refers to {error.ref!r}, which is not inside it; nothing is ever fetched") from None
    return schema


@dataclass
class FieldSchema:
    schema: dict[str, Any]
    # A remote's schema is read in the draft that it names, without formats and patterns that Python cannot read.
    is_foreign: bool = False

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        # Decimals on both sides, so that 19.99 is a multiple of 0.01. An empty registry fetches nothing.
        schema = {key: value for key, value in self.schema.items() if key != "$schema"}
        if not self.is_foreign:
            schema = exact.loads(exact.canonical(schema))
            return Draft202012Validator(schema, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER)
        draft: Any = validators.validator_for(self.schema, default=Draft202012Validator)

        def pattern(*arguments: Any) -> Iterator[Any]:
            with suppress(re.error):
                yield from draft.VALIDATORS["pattern"](*arguments)

        return validators.extend(draft, {"pattern": pattern})(schema, registry=Registry())

    def faults(self, value: Any, at: intake.Path) -> Iterator[tuple[intake.Path, str]]:
        try:
            for error in islice(self._validator.iter_errors(exact.loads(exact.canonical(value))), intake.MAX_FAULTS):
                yield (*at, *error.absolute_path), _wording(error)
        except ArithmeticError:
            yield at, "holds a number that is too large to check"

    def text_faults(self, fields: dict[str, Any], at: intake.Path) -> Iterator[tuple[intake.Path, str]]:
        """Forms and queries carry only text: read it as a number or a truth value where the schema asks for one."""
        properties = self.schema.get("properties", {})
        return self.faults({name: _typed(text, properties.get(name)) for name, text in fields.items()}, at)


def _typed(text: Any, schema: Any) -> Any:
    match schema, text:
        case {"type": "array"}, list():
            return [_typed(item, schema.get("items")) for item in text]
        case {"type": "array"}, _:
            return _typed([text], schema)
        case {"type": "integer" | "number"}, str() if _NUMERAL.fullmatch(text):
            return exact.loads(text)
        case {"type": "boolean"}, "true" | "false":
            return text == "true"
    return text


def _wording(error: Any) -> str:
    """The library's message opens with the whole value, which may be huge or a secret."""
    message = error.message.removeprefix(repr(error.instance))
    limit = error.validator_value
    if isinstance(limit, Decimal):
        message = message.replace(repr(limit), str(limit))
    return excerpt(message, 300)
