import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters import exact
from adapters.labels import MAX_FIELDS, Layout, labels_of
from tests.web.conftest import TOKEN

LINE = {"type": "object", "title": "Line", "properties": {"sku": {"title": "Article", "description": "Ours."}}}
SCHEMA = {"$defs": {"line": LINE}, "properties": {"lines": {"title": "Order", "items": {"$ref": "#/$defs/line"}}}}
MONEY = {"amounts": ["lines.*.price"], "amount_unit": "minor", "currency": "{currency}"}


@pytest.fixture
def shown(build):
    def shown(payload, **keys):
        adapter = build("http", base_url="https://api.example.test", **keys)
        return adapter.preview(adapter.accept(payload), {}).masked()

    return shown


def pairs(fields):
    return [(field.label, field.text) for field in fields]


def test_labels_come_from_the_schema_or_else_from_the_name(shown):
    preview = shown({"json": {"lines": [{"sku": "A"}], "dueDate": "today", "po_number": 7}}, schema=SCHEMA)
    assert pairs(preview.fields) == [("Order › #1 › Article", "A"), ("Due date", "today"), ("Po number", "7")]
    assert preview.fields[0].hint == "Ours."


def test_the_stored_labels_of_a_tool_read_like_its_schema():
    data = {"lines": [{"sku": "A", "other": 1}]}
    assert Layout("arguments", labels_of(SCHEMA, data)).fields(data) == Layout("arguments", SCHEMA).fields(data)


@pytest.mark.parametrize("schema", [{"$ref": "#/x", "x": {"$ref": "#/x"}}, {"properties": 3}, {"anyOf": [None, 1]}])
def test_an_odd_schema_only_loses_its_labels(schema):
    assert pairs(Layout("arguments", schema).fields({"a": 1})) == [("A", "1")]


@pytest.mark.parametrize("body", ["json", "form"])
def test_amounts_take_the_currency_beside_them(shown, body):
    preview = shown({body: {"lines": [{"price": 5800}], "currency": "jpy"}}, **MONEY)
    assert preview.fields[0].text == "¥5,800"


def test_a_tools_amounts_are_money_too(build):
    adapter = build("agent", amounts=["amount"], amount_unit="major", currency="eur")
    call = adapter.accept({"tool": "refund", "arguments": {"amount": 58}})
    assert pairs(adapter.preview(call, {}).fields) == [("Amount", "€58.00")]


def test_one_field_cannot_pass_for_another(shown):
    preview = shown({"json": {"amount": 9000, "Amount": 1, "Note: none": 2}})
    assert [field.label for field in preview.fields] == ['"amount"', '"Amount"', '"Note: none"']


def test_what_is_empty_is_shown_as_such(shown):
    preview = shown({"json": {"a": "", "b": None, "c": [], "d": {}, "e": " "}})
    assert [field.text for field in preview.fields] == ['""', "null", "[]", "{}", '" "']


def test_too_many_fields_are_left_as_json(shown):
    assert shown({"json": list(range(MAX_FIELDS + 1))}).fields == []


@pytest.mark.parametrize("part", ["json", "form", "query", "headers"])
def test_a_secret_is_masked_in_the_fields_and_in_the_bytes(shown, part):
    [body] = shown({part: {"note": TOKEN, "password": "correct horse 41"}}).bodies
    assert [field.text in body.as_sent for field in body.fields] == [True, True]
    assert TOKEN not in body.as_sent
    assert "horse" not in body.as_sent


@pytest.mark.parametrize("body", ["json", "form"])
def test_the_exact_bytes_are_those_that_leave(build, body):
    adapter = build("http", base_url="https://api.example.test")
    payload = adapter.accept({body: {"b": exact.loads("1.50"), "a": ["박 &+/", "x"]}})
    assert adapter.preview(payload, {}).masked().bodies[0].as_sent.encode() == payload.content()[1]


TREES = st.recursive(st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner))


@given(st.dictionaries(st.text(max_size=4), TREES, min_size=1, max_size=4))
def test_no_two_fields_share_a_label(data):
    labels = [field.label for field in Layout("json").fields(data)]
    assert len(set(labels)) == len(labels)
