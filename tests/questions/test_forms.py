"""Schemas as models and libraries write them, and answers as people type them."""

import json
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from adapters import exact
from adapters.question.adapter import Question
from content import intake
from tests.questions.samples import CARRIER, RETURN

FULL = {"order": "A-1042", "amount": Decimal("19.90"), "opened": False}


def form(payload):
    return intake.parse(Question, intake.read_json(json.dumps(payload))).form()


def asking(**schema):
    return {"text": "?", "schema": schema}


def faults(action, *arguments):
    with pytest.raises(intake.Invalid) as caught:
        action(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("payload", "fault"),
    [
        ({"text": "?"}, "choices: is required, unless schema"),
        ({"text": " ", "choices": ["a", "b"]}, "text: must not be empty"),
        (CARRIER | {"schema": {"type": "string"}}, "schema: cannot be given together"),
        ({"text": "?", "choices": "post, courier"}, "at least two"),
        ({"text": "?", "choices": ["a", "a "]}, "choices[1]: is there twice"),
        ({"text": "?", "choices": ["a", ""]}, "choices[1]: must not be empty"),
        ({"text": "?", "choices": [str(n) for n in range(101)]}, "at most 100"),
        (asking(type="object"), "schema.properties: is required"),
        (asking(properties={"a": {"type": "object", "properties": {}}}), "schema.properties.a: must be a string"),
        (asking(properties={"a": {"type": "array", "items": {"type": "string"}}}), "is flat"),
        (asking(properties={"a": True}), "is flat"),
        (asking(properties={"a": {"$ref": "https://example.test/a"}}), "nothing is ever fetched"),
        (asking(properties={"a": {"type": "string"}}, required=["b"]), "names 'b'"),
        (
            asking(properties={"a": {"type": "string"}}, dependentRequired={"a": []}),
            "dependentRequired: is not a known",
        ),
        (asking(properties={str(n): {"type": "string"} for n in range(21)}), "at most 20"),
        (asking(type="string", minimum=1), "schema.minimum: does not apply"),
        (asking(type="integer", minimum=2, maximum=1), "no answer can meet"),
        (asking(type="number", multipleOf="1e-999999999"), "schema.multipleOf"),
        (asking(type="string", pattern="(?!a)"), "without look-around"),
        (asking(type="string", pattern="((.{99}){99}){99}"), "repeat too much"),
        (asking(type="string", pattern=".{40}{40}{40}"), "repeat too much"),
        (asking(type="string", pattern="(?i)a"), "flags"),
        (asking(enum=["1", 1]), "twice"),
        (asking(enum=["a"], description="x" * 60_000), "longer than 50,000"),
    ],
)
def test_a_question_that_cannot_be_drawn_is_refused(payload, fault):
    assert fault in faults(form, payload)


@pytest.mark.parametrize(
    "loose",
    [
        {"choices": '["1", "2"]'},
        {"choices": [1, 2], "schema": None},
        {"choices": [" 1", "2"], "schema": {}},
        {"choices": ["1", "2"], "schema": ""},
    ],
)
def test_loose_spellings_are_the_same_question(loose):
    assert intake.parse(Question, {"text": "?"} | loose).freeze() == '{"choices":["1","2"],"text":"?"}'


def test_a_schema_made_by_pydantic_is_read():
    class Size(Enum):
        SMALL = "s"
        LARGE = "l"

    class Parcel(BaseModel):
        size: Size
        speed: Literal["slow", "fast"] = "slow"
        spare: Size | None = None
        kilos: float | None = Field(gt=0)
        day: date

    answer = form(asking(**Parcel.model_json_schema())).checked({"size": "l", "day": "2031-05-17"})
    assert answer == {"size": "l", "kilos": None, "day": "2031-05-17"}


@pytest.mark.parametrize(
    ("payload", "answer", "fault"),
    [
        (CARRIER, "banana", 'answer: must be one of "post", "courier", "freight"'),
        (CARRIER, ["post"], "must be one of"),
        (CARRIER, None, "answer: is required"),
        (asking(type="boolean"), 1, "must be one of true, false"),
        (asking(type="integer"), True, "must be a number"),
        (asking(type="string"), "x" * 10_001, "at most 10,000"),
        (asking(type="string", pattern="^(a+)+$"), "a" * 5000 + "!", "must match"),
        (RETURN, "A-1042", "answer: must be an object"),
        (RETURN, {}, "answer.order: is required; answer.amount: is required; answer.opened: is required"),
        (RETURN, FULL | {"order": "A-١٠٤٢"}, "answer.order: must match"),
        (RETURN, FULL | {"amount": Decimal("0.001")}, "must be a multiple of 0.01"),
        (RETURN, FULL | {"parcels": Decimal("1.5")}, "must be a whole number"),
        (RETURN, FULL | {"day": "2031-02-30"}, "must be a date"),
        (RETURN, FULL | {"faults": ["lost"]}, "must be one of"),
        (RETURN, FULL | {"notes": "x"}, "answer.notes: was not asked for; did you mean 'note'?"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_that_does_not_fit_is_refused(payload, answer, fault):
    assert fault in faults(form(payload).checked, answer)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [(" 19.90 ", "19.90"), ("+007", "7"), ("-.5", "-0.5"), ("3.", "3"), ("9007199254740993", "9007199254740993")],
)
def test_a_typed_number_keeps_its_value(typed, stored):
    number = form(asking(type="number"))
    assert exact.dumps(number.checked(number.from_controls([[typed]]))).decode() == stored


@pytest.mark.parametrize("typed", ["1,250", "1e3", "NaN", "12 500", ".", "9" * 5000], ids=lambda typed: typed[:9])
def test_a_typed_number_that_is_unclear_is_refused(typed):
    number = form(asking(type="number"))
    assert "must be a number" in faults(number.checked, number.from_controls([[typed]]))


SCALARS = st.none() | st.booleans() | st.integers(-2, 4) | st.sampled_from(["", "a", "ab", "abcd", "null", "#/$defs/a"])
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
BOUNDS = ["minimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"]
PLAIN = st.builds(
    lambda kind, bounds: kind | bounds,
    st.fixed_dictionaries({"type": TYPES}) | st.fixed_dictionaries({"enum": st.lists(SCALARS, min_size=1, max_size=3)}),
    st.dictionaries(st.sampled_from(BOUNDS), st.integers(1, 3), max_size=1),
)
KEYWORDS = st.sampled_from(["type", "enum", "items", "anyOf", "oneOf", "const", "$ref", "$defs", "properties", "a"])
ANYTHING = st.recursive(SCALARS | TYPES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner))


@given(PLAIN | st.fixed_dictionaries({"type": st.just("array"), "items": PLAIN}), st.lists(SCALARS, max_size=3))
def test_whatever_is_taken_fits_the_schema(schema, values):
    for value in (*values, values):
        try:
            answer = form(asking(**schema)).checked(value)
        except intake.Invalid:
            continue
        assert jsonschema.Draft202012Validator(schema).is_valid(answer)


@given(st.dictionaries(KEYWORDS, ANYTHING, min_size=1))
def test_any_schema_is_drawn_or_refused_with_a_path(schema):
    try:
        assert form(asking(**schema)).described()
    except intake.Invalid as error:
        assert all(fault.path.startswith("schema") for fault in error.faults)
