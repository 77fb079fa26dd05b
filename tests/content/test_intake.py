import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters import exact
from content import intake

seeded = settings(derandomize=True, max_examples=150, deadline=None)
numerals = st.builds(
    "{}{}{}".format,
    st.integers(-(10**30), 10**30),
    st.sampled_from(["", ".0", ".50", ".5", ".000000000000000000000000000001"]),
    st.sampled_from(["", "e0", "E+1", "e-07", "e99"]),
)
texts = st.text(st.characters(exclude_categories=["Cs"], min_codepoint=1), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(texts, values, max_size=3)


class Note(intake.Loose):
    text: str = ""
    tags: list[str] = []
    data: dict[str, Any] = {}


@seeded
@given(numerals)
def test_a_number_keeps_its_spelling(numeral):
    text = f'{{"data":{{"n":{numeral}}}}}'
    assert exact.canonical({"data": intake.parse(Note, text).data}) == exact.canonical(exact.loads(text)) == text


@seeded
@given(numerals, numerals)
def test_sameness_is_equality_of_value(one, other):
    assert (exact.content_hash(f"[{one}]") == exact.content_hash(f"[{other}]")) == (Decimal(one) == Decimal(other))
    assert exact.content_hash(f"[{one}]") == exact.content_hash(f"[{Decimal(one):.140f}]")


@seeded
@given(objects, st.sampled_from(["{}", " {}\n", "```json\n{}\n```", "```\n{}```"]), st.booleans())
def test_an_object_in_a_string_is_that_object(data, wrapping, ascii_only):
    assert intake.parse(Note, {"data": wrapping.format(json.dumps(data, ensure_ascii=ascii_only))}).data == data


@seeded
@given(values)
def test_a_text_field_is_never_reinterpreted(value):
    assert intake.parse(Note, {"text": (text := json.dumps(value))}).text == text


@seeded
@given(objects, st.data())
def test_cut_off_input_is_never_completed(data, draw):
    text = json.dumps({"data": data})
    with pytest.raises(intake.Invalid):
        intake.parse(Note, text[: draw.draw(st.integers(0, len(text) - 1))])


@seeded
@given(values | st.fixed_dictionaries({}, optional=dict.fromkeys(["text", "tags", "data"], values | st.text())))
def test_anything_is_either_storable_or_invalid(value):
    with suppress(intake.Invalid):
        frozen = exact.canonical(intake.parse(Note, value).model_dump())
        assert "\\u0000" not in frozen.replace("\\\\", "")
        assert exact.canonical(intake.parse(Note, frozen).model_dump()) == frozen


@pytest.mark.parametrize(
    "data", ['{"a": 1, "a": 2}', '{"a": NaN}', '{"a": 1e9999}', '{"a": "\\ud800"}', '{"a":' * 70 + "1" + "}" * 70]
)
def test_what_cannot_be_stored_exactly_is_refused(data):
    with pytest.raises(intake.Invalid, match="data"):
        intake.parse(Note, intake.read_json(f'{{"data": {data}}}'))


@pytest.mark.parametrize("item", ["0.1", "[]", "{}", '"a"', '"\\""', "[[[[0]]]]"])
def test_a_request_with_too_many_values_is_refused_before_any_is_built(item):
    never_closed = "[" + f"{item}," * (intake.MAX_VALUES + 1)
    with pytest.raises(intake.Invalid, match="more than 500,000 values"):
        intake.read_request(never_closed.encode())


def test_commas_and_brackets_inside_text_are_no_values():
    text = '\\",[{' * intake.MAX_VALUES
    assert intake.read_request(json.dumps({"text": text})) == {"text": text}
