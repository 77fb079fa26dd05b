"""The generator, on models of every shape."""

from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from django.core.exceptions import ValidationError
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field, SecretStr

from adapters.base import Seconds, Section
from content import intake
from sendoff.setup.forms import inputs
from sendoff.setup.forms.specs import specs_of
from sendoff.setup.forms.tables import MAX_ROWS, TableForm
from sendoff.setup.merging import merge, merge_rules


class Hop(Section):
    host: str
    weight: Decimal = Decimal(1)
    next: "Hop | None" = None


class Odd(Section):
    mode: Literal[1, 2] = 1
    loud: bool = True
    wait: Seconds = 5
    hops: list[Hop] = []
    keys: dict[str, SecretStr] = {}
    pair: tuple[int, str] | None = None
    hidden_pair: tuple[int, SecretStr] | None = None
    body: dict[str, list[int]] = Field({}, alias="schema")
    folder: Path | None = None
    command: str = ""


def form_with(stored=None, owner="mira", **typed):
    data = QueryDict(mutable=True)
    data.update({f"f.{name}": value for name, value in typed.items()})
    return TableForm(specs_of(Odd), stored or {}, data, owner=owner)


def read(stored=None, **typed):
    form = form_with(stored, **typed)
    assert form.is_valid(), form.errors
    return form.table


def test_each_shape_is_read_as_toml_would_hold_it():
    rows = {"hops.1.host": " b ", "hops.1.next.host": "c", "keys.0:key": "A", "keys.0": "s", "schema.0:key": "n"}
    table = read(mode="2", loud="no", wait="2 min", pair='[1, "x"]', **rows, **{"schema.0": "1\r\n2"})
    assert table == {
        "mode": 2,
        "loud": False,
        "wait": 120,
        "hops": [{"host": "b", "next": {"host": "c"}}],
        "keys": {"A": "s"},
        "pair": [1, "x"],
        "schema": {"n": [1, 2]},
    }


def test_an_empty_form_sets_nothing():
    assert read() == {}


def test_what_reaches_into_the_server_or_would_show_a_secret_is_not_offered():
    assert not {"folder", "command", "hidden_pair"} & form_with().root.by_key.keys()


def test_a_fault_goes_to_the_row_that_was_typed_in():
    form = form_with(**{"hops.2.weight": "3"})
    form.is_valid()
    form.add_faults([intake.Fault("hops[0].host", "is required")])
    assert form.errors == {"f.hops.2.host": ["Host is required."]}


def test_rows_are_bounded():
    assert len(form_with(**{"hops.999.host": "x"}).root.by_key["hops"].children) == MAX_ROWS


def test_a_name_given_twice_is_refused():
    assert not form_with(**{"keys.0:key": "A", "keys.0": "s", "keys.1:key": "A", "keys.1": "t"}).is_valid()


def test_a_typed_secret_travels_on_for_its_typist_alone():
    sealed = form_with(**{"keys.0": "s3cret"}).root.by_key["keys"].children[0].item.sealed
    again = {"keys.0:key": "A", "keys.0:typed": sealed}
    assert read(**again) == {"keys": {"A": "s3cret"}}
    assert not form_with(owner="ana", **again).is_valid()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1.5 Hours", 5400), ("5m", 300), ("2 days", 172800), ("0", 0), ("1 sec", 1)]
)
def test_durations_as_people_write_them(text, seconds):
    assert inputs.Duration().clean(text) == seconds


@pytest.mark.parametrize(
    ("field", "text"),
    [
        *((inputs.Duration(), text) for text in ("24", "5 ms", "1 month", "-1 s", "1,5 h")),
        *((inputs.Number(), text) for text in ("1,250", "1e3", "NaN", "0.12345678901234567890123")),
        *((inputs.Json(), text) for text in ("{", '{"a": null}', "[" * 5000, '"\\u0000"')),
        (inputs.Text(), "x" * 30_000),
    ],
    ids=lambda value: str(value)[:12] if isinstance(value, str) else type(value).__name__,
)
def test_what_is_ambiguous_or_too_large_is_refused(field, text):
    with pytest.raises(ValidationError):
        field.clean(text)


@given(st.integers(1, 10**11).map(lambda thousandths: thousandths / 1000))
def test_a_duration_is_shown_exactly(seconds):
    field = inputs.Duration()
    assert field.clean(field.show(seconds)) == seconds


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6) | st.sampled_from(["12", "true"])


@given(st.lists(st.booleans() | st.integers(-(10**20), 10**20) | TEXTS, min_size=1, max_size=4))
def test_values_to_compare_with_keep_their_types(values):
    field = inputs.Lines(inputs.Scalar())
    assert repr(field.clean(field.show(values))) == repr(values)


def test_two_edits_of_one_table_are_joined():
    base = {"host": "a", "retry": {"attempts": 1}, "cost": 1}
    mine = {"host": "b", "retry": {"attempts": 2}}
    theirs = {"host": "c", "retry": {"attempts": 1, "timeout": 5}, "cost": 1, "undo": 9}
    assert merge(base, mine, theirs) == ({"host": "b", "retry": {"attempts": 2, "timeout": 5}, "undo": 9}, ["host"])


@pytest.mark.parametrize(
    ("mine", "theirs", "joined"),
    [("axbc", "abcy", "axbcy"), ("ac", "yabc", "yac"), ("cab", "aybc", "ycab"), ("abcx", "cb", "cbx")],
)
def test_two_edits_of_the_rules_are_joined(mine, theirs, joined):
    rules, _ = merge_rules(*([{"name": name} for name in names] for names in ("abc", mine, theirs)))
    assert "".join(rule["name"] for rule in rules) == joined
