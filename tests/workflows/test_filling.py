"""Substituted values stay data."""

import csv
import io
import json
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from content.numbers import Number
from sendoff.config import config
from tests.helpers import mail
from workflows.language import conditions, escaping, filling
from workflows.language.references import Absent, BadValue

PIECES = [*"\"'<>&/\\?#=,;%\n {}", "{{v.output}}", "</p>", "..", "한", "a"]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def fill(template, syntax, value):
    return filling.text(template, syntax, lambda _: value)


@pytest.fixture
def filled(desk):
    def payload(channel, template, value):
        adapter = config().routes[channel].adapter
        attempt = filling.Filling(lambda _: value, adapter)
        result = attempt.payload(template)
        if attempt.faults:
            raise BadValue(attempt.faults[0][1])
        return adapter.accept(result)

    return payload


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.text += "\n" * (tag == "br")
        self.tags += [(tag, dict(attrs))] * (tag != "br")

    def handle_data(self, data):
        self.text += data


@settings(max_examples=150)
@given(HOSTILE)
def test_a_value_comes_out_of_any_syntax_as_it_went_in(value):
    path, _, query = fill("/a/x{{v}}/b?q={{v}}&n=1", escaping.url, f"a{value}").partition("?")
    assert [unquote(step) for step in path.split("/")] == ["", "a", f"xa{value}", "b"]
    assert parse_qs(query) == {"q": [f"a{value}"], "n": ["1"]}

    assert json.loads(fill('{"a": "<{{v}}>", "b": {{v}}}', escaping.json, value)) == {"a": f"<{value}>", "b": value}

    page = Page(fill("<p title='{{v}}'>{{v}}</p>", escaping.markup, value))
    assert (page.tags, page.text) == ([("p", {"title": value})], value)

    rows = csv.reader(io.StringIO(fill('{{v}},"is {{v}}",end\n', escaping.csv, f"a{value}")))
    assert list(rows) == [[f"a{value}", f"is a{value}", "end"]]

    assert fill("[{{v}}]", escaping.prose, value) == f"[{value}]"


def test_links_stay_links():
    template = '<a href="{{v}}">x</a>'
    assert fill(template, escaping.markup, "https://a.test/?b=1&c") == '<a href="https://a.test/?b=1&amp;c">x</a>'
    with pytest.raises(BadValue, match="must be a link"):
        fill(template, escaping.markup, "javascript:alert(1)")
    assert fill("See https://a.test/?q={{v}} for {{v}}", escaping.prose, "a&b") == "See https://a.test/?q=a%26b for a&b"


def test_a_cell_is_never_a_formula_and_a_backslash_keeps_braces():
    assert [fill("{{v}},", escaping.csv, value) for value in ("=1+1", "-5", -5)] == ["'=1+1,", "-5,", "-5,"]
    assert fill(r"\{{1}} and {{v}}", escaping.prose, "x") == "{{1}} and x"


def test_a_whole_reference_keeps_its_type_and_its_digits(filled):
    value = {"id": 2**63 + 1, "price": Number("10.50")}
    request = filled("crm", {"json": {"order": "{{v}}", "note": "{{v}}!"}}, value)
    assert request.json_body["order"] == value and b'"price":10.50' in request.content()[1]
    assert filled("mail", mail(text="{{v}}"), Number("10.50")).text == "10.50"


def test_an_object_spelled_as_a_string_cannot_be_broken_out_of(filled):
    attack = 'x", "admin": "yes'
    assert filled("crm", {"json": '{"name": "{{v}}"}'}, attack).json_body == {"name": attack}
    assert json.loads(filled("crm", {"body": '{"name": "{{v}}"}'}, attack).body) == {"name": attack}
    assert filled("crm", {"form": "name={{v}}"}, "x&admin=yes").form == {"name": "x&admin=yes"}


def test_a_value_in_markdown_stays_text_unless_it_is_the_whole_body(filled):
    name = "*Hana* [here](https://evil.example.test) <https://evil.example.test> \\&amp;"
    letter = filled("mail", mail(text="", markdown="Dear **{{v}}**"), name)
    assert letter.text == f"Dear {name}\n"
    assert "<a" not in letter.html and "<em" not in letter.html
    assert filled("mail", mail(text="", markdown="{{v}}"), "**Hi**").html == "<p><strong>Hi</strong></p>\n"


def test_a_files_kind_decides_how_its_content_is_escaped(filled):
    assert filled("reports", {"path": "a.html", "content": "<p>{{v}}"}, "<b>").content == "<p>&lt;b&gt;"
    attached = mail(attachments=[{"filename": "a.json", "content": "{{v}}"}])
    assert json.loads(filled("mail", attached, 'a"b').attachments[0].content) == 'a"b'


def test_a_value_fills_one_address_and_only_a_list_adds_more(filled):
    assert filled("mail", mail(to="{{v}} <a@x.test>"), "b@x.test, Seo").to == ['"b@x.test, Seo" <a@x.test>']
    assert filled("mail", mail(to="{{v}}, c@x.test"), ["a@x.test", "b@x.test"]).to == [f"{n}@x.test" for n in "abc"]
    assert filled("mail", mail("Re: {{v}}"), "two\r\nBcc: lines").subject == "Re: two Bcc: lines"


@pytest.mark.parametrize(
    ("channel", "template", "value"),
    [
        ("mail", mail(to="{{v}}"), "a@x.test, b@x.test"),
        ("mail", mail(to=["{{v}}@x.test"]), "b@evil.test, a"),
        ("mail", mail(to="{{v}}"), Absent("It was unavailable.")),
        ("mail", mail(text="Dear {{v}}"), None),
        ("crm", {"path": "/customers/{{v}}"}, ""),
        ("crm", {"path": "/customers/{{v}}/notes"}, ".."),
        ("crm", {"query": {"id": "{{v}}"}}, {"$ne": 1}),
        ("reports", {"path": "memos/{{v}}.md", "content": "x"}, "other/memo"),
    ],
)
def test_a_value_that_would_change_the_structure_is_refused(filled, channel, template, value):
    with pytest.raises(BadValue, match=r"\{\{v\}\}"):
        filled(channel, template, value)


@pytest.mark.parametrize(
    ("left", "operator", "right", "holds"),
    [
        ("10", ">", 9, True),
        (Number("10.50"), "equals", "10.5", True),
        ("007", "equals", "7", False),
        (2**63 + 1, "!=", 2**63, True),
        (True, "equals", 1, False),
        ("2027-01-31", "at least", "2027-02-01", False),
        ("Net LOSS", "contains", "loss", True),
        (0, "isEmpty", None, False),
        (Absent(""), "available", None, False),
    ],
)
def test_conditions_compare_exactly(left, operator, right, holds):
    assert conditions.holds(conditions.operator_named(operator), left, right) is holds


@pytest.mark.parametrize(("left", "operator"), [(Absent(""), "is_empty"), ("1,200", "greater_than"), (None, "at_most")])
def test_a_condition_fails_rather_than_guess(left, operator):
    with pytest.raises(BadValue):
        conditions.holds(operator, left, 5)
