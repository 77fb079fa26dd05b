"""Reads a flat JSON Schema as a form. A keyword that could not be drawn or checked is refused, never passed over."""

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from adapters import exact
from adapters.fields import as_text
from adapters.question import formats
from adapters.question.form import MAX_DIGITS, MAX_TEXT, Form, Input, Kind, Limits, Option
from content import intake

MAX_FIELDS = 20
MAX_OPTIONS = 100
MAX_LABEL = 500
MAX_BYTES = 50_000
MAX_PATTERNS = 10_000  # the `size_of` all of them together
MAX_DEFAULT = 1000

NOT_FLAT = "must be a string, a number, a boolean, an enum, or an array of an enum: a question's schema is flat"
_REMARKS = ("$schema", "$id", "$comment", "$defs", "definitions", "examples")
_YES_OR_NO = (Option("Yes", True), Option("No", False))
_ON_NUMBERS = ("minimum", "maximum", "exclusive_minimum", "exclusive_maximum", "multiple_of")
_LIMITS_OF: dict[Kind, tuple[str, ...]] = {
    "text": ("min_length", "max_length", "format", "pattern"),
    "integer": _ON_NUMBERS,
    "number": _ON_NUMBERS,
    "choices": ("min_items", "max_items"),
    "choice": (),
}

Bound = Annotated[Decimal, Field(max_digits=MAX_DIGITS)]
Size = Annotated[intake.Whole, Field(ge=0)]


class _Titled(intake.Loose):
    model_config = ConfigDict(alias_generator=to_camel)

    title: str = Field("", max_length=MAX_LABEL)
    description: str = Field("", max_length=2000)


class _Constant(_Titled):
    const: Any
    type: Any = None


class _Value(_Titled):
    type: Literal["string", "integer", "number", "boolean", "array"] | None = None
    default: Any = None
    enum: list[Any] = Field([], min_length=1, max_length=MAX_OPTIONS)
    enum_names: list[str] = []
    one_of: list[_Constant] = Field([], min_length=1, max_length=MAX_OPTIONS)
    items: dict[str, Any] = {}
    unique_items: bool = True
    minimum: Bound | None = None
    maximum: Bound | None = None
    exclusive_minimum: Bound | None = None
    exclusive_maximum: Bound | None = None
    multiple_of: Bound | None = Field(None, gt=0)
    min_length: Size | None = Field(None, le=MAX_TEXT)
    max_length: Size | None = Field(None, ge=1)
    min_items: Size | None = None
    max_items: Size | None = None
    format: str | None = None
    pattern: Annotated[str, Field(max_length=MAX_LABEL), AfterValidator(formats.usable_pattern)] | None = None


class _Object(_Titled):
    type: Literal["object"] = "object"
    properties: dict[str, Any] = Field(min_length=1, max_length=MAX_FIELDS)
    required: list[str] = []
    additional_properties: Any = None  # a person is offered none, whatever this says


def read(schema: dict[str, Any], at: intake.Path) -> Form:
    """Raises `intake.Invalid` with every fault."""
    if len(exact.dumps(schema)) > MAX_BYTES:
        raise _fault(at, f"is longer than {MAX_BYTES:,} bytes")
    patterns = (node.get("pattern") for node in intake.walk(schema) if isinstance(node, dict))
    if sum(formats.size_of(pattern[:MAX_LABEL]) for pattern in patterns if isinstance(pattern, str)) > MAX_PATTERNS:
        raise _fault(at, "has patterns that repeat too much; use maxLength for a length")
    if schema.get("type") != "object" and "properties" not in schema:
        return Form([replace(_input(schema, schema, at), nullable=False)])  # null means "not answered"
    whole = intake.parse(_Object, _without(schema, *_REMARKS), at)
    unknown = [name for name in whole.required if name not in whole.properties]
    faults = [intake.fault((*at, "required"), f"names {name[:100]!r}, which is no property") for name in unknown]
    inputs = []
    for name, value in whole.properties.items():
        try:
            inputs.append(_property(name, value, schema, whole, (*at, "properties", name)))
        except intake.Invalid as error:
            faults += error.faults
    if faults:
        raise intake.Invalid(faults)
    return Form(inputs, whole.description)


def _fault(at: intake.Path, message: str) -> intake.Invalid:
    return intake.Invalid([intake.fault(at, message)])


def _without(schema: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key not in keys}


def _property(name: str, schema: Any, root: dict[str, Any], whole: _Object, at: intake.Path) -> Input:
    if not name.strip() or len(name) > MAX_LABEL:
        raise _fault(at, f"needs a name of 1 to {MAX_LABEL} characters")
    words = name.replace("_", " ")
    input = _input(schema, root, at, words[0].upper() + words[1:])
    is_listed = name in whole.required
    return replace(input, name=name, required=is_listed and not input.nullable, nullable=is_listed and input.nullable)


def _input(schema: Any, root: dict[str, Any], at: intake.Path, label: str = Input.label) -> Input:
    value, nullable = _value(schema, root, at)
    kind, options = _kind(value, root, at)
    limits = {name: getattr(value, name) for name in Limits.__annotations__ if getattr(value, name) is not None}
    if kind != "text":
        limits.pop("format", None)  # such as "int32"
    for name in limits.keys() - _LIMITS_OF[kind]:
        raise _fault((*at, to_camel(name)), "does not apply to this kind of value")
    input = Input(kind, "", value.title or label, value.description, options, Limits(**limits), nullable=nullable)
    if _leaves_no_answer(input):
        raise _fault(at, "has limits that no answer can meet")
    if len(str(value.default)) <= MAX_DEFAULT:
        with suppress(ValueError):  # a default that does not fit is not offered
            input = replace(input, default=input.checked(value.default))
    return input


def _value(schema: Any, root: dict[str, Any], at: intake.Path) -> tuple[_Value, bool]:
    """With whether it may be null. Pydantic and Zod spell that with `anyOf` or a list of types."""
    if not isinstance(schema, dict):
        raise _fault(at, NOT_FLAT)
    nullable = False
    members = schema.get("anyOf")
    if isinstance(members, list):
        others = [member for member in members if member != {"type": "null"}]
        nullable, schema = len(others) < len(members), _without(schema, "anyOf")
        if len(others) == 1 and isinstance(others[0], dict) and "const" not in others[0]:
            schema = others[0] | schema
        else:
            schema["oneOf"] = others
    if "$ref" in schema:
        schema = _without(_defined(schema["$ref"], root, at), "title") | _without(schema, "$ref")
    types = schema.get("type")
    if isinstance(types, list) and len(types) == 2 and "null" in types:
        nullable, schema = True, schema | {"type": types[1 - types.index("null")]}
    if schema.get("type") == "object" or "properties" in schema:
        raise _fault(at, NOT_FLAT)
    return intake.parse(_Value, _without(schema, *_REMARKS), at), nullable


def _defined(reference: Any, root: dict[str, Any], at: intake.Path) -> dict[str, Any]:
    match str(reference).split("/"):
        case ["#", "$defs" | "definitions" as place, name] if isinstance(root.get(place), dict):
            if isinstance(root[place].get(name), dict):
                return root[place][name]
    raise _fault((*at, "$ref"), "must name an entry of this schema's $defs; nothing is ever fetched")


def _kind(value: _Value, root: dict[str, Any], at: intake.Path) -> tuple[Kind, tuple[Option, ...]]:
    if value.type == "array":
        item, _ = _value(value.items, root, (*at, "items"))
        if item.enum or item.one_of:
            return "choices", _options(item, (*at, "items"))
    elif value.enum or value.one_of:
        return "choice", _options(value, at)
    elif value.type == "boolean":
        return "choice", _YES_OR_NO
    elif value.type == "string":
        return "text", ()
    elif value.type:
        return value.type, ()
    raise _fault(at, NOT_FLAT)


def _options(value: _Value, at: intake.Path) -> tuple[Option, ...]:
    if value.enum and value.one_of:
        raise _fault((*at, "oneOf"), "cannot be given together with enum")
    if value.enum_names and len(value.enum_names) != len(value.enum):
        raise _fault((*at, "enumNames"), "must have one name for each value of enum")
    titled = [(member.title, member.const) for member in value.one_of]
    titled += zip(value.enum_names or [""] * len(value.enum), value.enum, strict=True)
    options: list[Option] = []
    for title, constant in titled:
        text = as_text(constant)
        if constant is None:  # that is leaving it empty
            continue
        if text is None or not text.strip() or max(len(title), len(text)) > MAX_LABEL:
            raise _fault(at, f"must offer only numbers, booleans, or strings of 1 to {MAX_LABEL} characters")
        label = " ".join((title or text).split())
        if any(option.label == label or option.matches(constant) for option in options):
            raise _fault(at, f"offers {label[:100]!r} twice")
        options.append(Option(label, constant))
    if not options:
        raise _fault(at, "offers nothing to choose")
    return tuple(options)


def _leaves_no_answer(input: Input) -> bool:
    limits = input.limits
    ranges: list[tuple[Any, Any]] = [
        (limits.minimum, limits.maximum),
        (limits.exclusive_minimum, limits.exclusive_maximum),
        (limits.min_length, limits.max_length),
        (limits.min_items, limits.max_items),
        (limits.min_items, len(input.options)),
    ]
    return any(least > most for least, most in ranges if least is not None and most is not None)
