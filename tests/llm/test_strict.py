import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import Field

from approvals.llm.client import NoAnswer, ask
from approvals.llm.strict import strict_schema, without_fillers
from content import intake
from tests.fakes.models import strict_faults

TEXT = {"type": "string"}


def closed(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


class Line(intake.Loose):
    text: str = Field(min_length=1)
    units: int = Field(1, ge=1)


class Order(intake.Loose):
    first: Line = Field(description="The first line.")
    more: list[Line] = []


def asked(world, model, schema, said):
    world.configure(model.table())
    model.say(said)
    return ask("local", "Hello", purpose="test", schema=schema)


def sent_form(model):
    return model.requests[0].json["response_format"]["json_schema"]


def test_a_models_schema_goes_in_strict_mode_and_null_gives_the_default(world, model):
    answer = asked(world, model, Order, {"first": {"text": "Tea", "units": None}, "more": None})
    assert sent_form(model)["strict"] is True
    assert answer.value == Order(first=Line(text="Tea"))


def test_an_optional_field_comes_back_absent_unless_it_may_be_null(world, model):
    line = closed(["text"], text=TEXT, note=TEXT, memo={"type": ["string", "null"]})
    schema = closed(["lines"], lines={"type": "array", "items": {"$ref": "#/$defs/line"}}) | {"$defs": {"line": line}}
    answer = asked(world, model, schema, {"lines": [{"text": "Tea", "note": None, "memo": None}]})
    assert sent_form(model)["strict"] is True
    assert answer.value == {"lines": [{"text": "Tea", "memo": None}]}


@pytest.mark.parametrize("said", [{"code": "too long"}, {"code": None}])
def test_what_strict_mode_leaves_out_is_still_stated_and_checked(world, model, said):
    answer = asked(world, model, closed(["code"], code=TEXT | {"maxLength": 3}), said)
    assert isinstance(answer, NoAnswer)
    assert answer.faults[0].path == "code"
    assert "maxLength" in model.prompts[0]


@pytest.mark.parametrize("field", [{}, {"type": "array"}, {"enum": [[1]]}, {"enum": list(range(1001))}])
def test_a_schema_beyond_strict_mode_goes_as_it_is(world, model, field):
    asked(world, model, closed(["a"], a=field), {"a": [1]})
    assert sent_form(model) == {"name": "reply", "schema": closed(["a"], a=field)}


# Each example is a schema, a value that fits it, and that value as strict mode would spell it.
LEAVES = st.sampled_from(
    [
        (TEXT | {"pattern": "^a", "default": "a"}, "a", "a"),
        ({"const": 3}, 3, 3),
        ({"enum": ["a", None]}, None, None),
        ({"oneOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, None, None),
        ({"allOf": [{"type": "boolean"}]}, False, False),
    ]
)


def an_object(fields):
    required = [name for name, (_, use) in fields.items() if use == "required"]
    schema = closed(required, **{name: example[0] for name, (example, _) in fields.items()})
    value, spelled = {}, {}
    for name, ((field, plain, strict), use) in fields.items():
        if use == "absent" and not Draft202012Validator(field).is_valid(None):
            spelled[name] = None
        else:
            value[name], spelled[name] = plain, strict
    return schema, value, spelled


def objects(examples):
    uses = st.sampled_from(["required", "optional", "absent"])
    return st.dictionaries(st.sampled_from(["a", "type", "items"]), st.tuples(examples, uses)).map(an_object)


def a_list(example):
    return {"type": "array", "items": example[0], "uniqueItems": True}, [example[1]], [example[2]]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(objects(st.recursive(LEAVES, lambda inner: objects(inner) | inner.map(a_list), max_leaves=5)))
def test_strict_mode_takes_any_converted_schema_and_loses_no_reply(example):
    schema, value, spelled = example
    strict = strict_schema(schema)
    assert list(strict_faults(strict, is_root=True)) == []
    assert Draft202012Validator(strict).is_valid(spelled)
    assert without_fillers(spelled, schema) == value
