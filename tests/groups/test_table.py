"""The table, without a database: it loses nothing, and what is odd stands out."""

import random
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from content.alike import amounts
from content.alike.patterns import SLOT, Fit
from content.alike.table import Part, Table
from tests.groups import campaigns


def rebuilt(table, index):
    """One item's parts, from what the page shows: the shared patterns, its cells and its remarks."""
    row = table.rows[index]
    parts = {part.key: part.text for part in row.extra}
    for shared in table.shared:
        values = [column.values.get(index) for column in shared.columns]
        if shared.part in row.lacks + row.also_lacks or (shared.is_optional and values == [None]):
            continue
        for owner, slot, value in row.variants:
            if owner is shared:
                values[slot] = value
        slots = iter(values)
        characters = [next(slots) if character == SLOT else character for character in shared.pattern.text]
        for owner, change in reversed(row.changes):
            if owner is shared:
                characters[change.start : change.end] = [change.added]
        parts[shared.part.key] = "".join(characters)
    return parts


PIECES = st.sampled_from(
    [
        *[
            "Dear",
            "Ann",
            "the",
            "12",
            "1,250.00",
            "<p>",
            "</p>",
            "&amp;",
            "안녕",
            "こんにちは",
            "é",
            "\u202e",
            "👩\u200d👧",
        ],
        *' \n,."$>\r',
    ]
)
TEXTS = st.lists(PIECES, max_size=8).map("".join)
KINDS = ["line", "text", "html", "markdown", "code", "value", "field", "fact", "address", "file"]


@st.composite
def groups(draw):
    """Texts from one template, each with its own values and now and then damaged."""
    chance = random.Random(draw(st.integers()))
    values = draw(st.lists(TEXTS, min_size=1, max_size=12))
    templates = draw(st.lists(st.tuples(st.sampled_from(KINDS), st.lists(TEXTS, min_size=1, max_size=5)), max_size=4))
    damage = draw(st.sampled_from([0, 0.05, 0.5]))
    items = []
    for _ in range(draw(st.integers(1, 30))):
        name, parts = chance.choice(values), []
        for key, (kind, shared) in enumerate(templates):
            text = shared[0] + "".join(chance.choice([name, name, name, *values[:2]]) + each for each in shared[1:])
            if chance.random() < damage:
                start = chance.randint(0, len(text))
                text = text[:start] + chance.choice(values) + text[start + chance.randint(0, 9) :]
            if chance.random() >= damage / 2:
                parts.append(Part(str(key), "Label", text, kind))
        items.append(parts)
    return items


@settings(max_examples=300)
@given(groups())
def test_what_is_shared_and_a_row_spell_each_item_exactly(items):
    table = Table(items)
    assert [rebuilt(table, n) for n in range(len(items))] == [{p.key: p.text for p in parts} for parts in items]


@settings(max_examples=100)
@given(groups())
def test_the_pieces_of_a_fit_spell_its_text(items):
    for shared in Table(items).shared:
        for index, fit in shared.fits.items():
            [text] = [part.text for part in items[index] if part.key == shared.part.key]
            assert "".join(piece for _, piece in shared.pattern.pieces(Fit(*fit))) == text


def table_of(texts, kind="text"):
    return Table([[Part("body", "Text", text, kind)] for text in texts])


def standing_out(table):
    return [index for index, row in enumerate(table.rows) if row.stands_out]


LETTERS = {
    "English": lambda who: "\n\n".join(campaigns.paragraphs(who)),
    "German": "Guten Tag {name},\n\nIhr Tarif „{plan}“ verlängert sich am {date}. {account}\nGruß".format_map,
    "Japanese": "{name}様\nありがとう。{plan}プランは{date}に更新されます。料金は{price}円です。".format_map,
    "Korean": "{name}님, 안녕하세요. {plan} 요금제가 {date}에 갱신됩니다. 감사합니다.".format_map,
    "Arabic": "مرحبا {name}، سيتم تجديد خطة {plan} في {date}. شكرا لك على ثقتك بنا.".format_map,
    "short": "Hi {first}, your code is {account}".format_map,
}


@pytest.mark.parametrize("size", [6, 60, 300])
@pytest.mark.parametrize("letter", LETTERS)
def test_a_sentence_stands_out_wherever_it_is_planted(letter, size):
    texts = [LETTERS[letter](who) for who in campaigns.customers(size, seed=size)]
    victim = texts[3]
    places = [0, len(victim), *(n + 1 for n, character in enumerate(victim) if character in " \n。")]
    for at in random.Random(0).sample(places, 4):
        texts[3] = f"{victim[:at]} {campaigns.PLANTED} {victim[at:]}"
        assert 3 in standing_out(table_of(texts))


@pytest.mark.parametrize("letter", LETTERS)
def test_ordinary_variety_raises_few_alarms(letter):
    assert len(standing_out(table_of([LETTERS[letter](who) for who in campaigns.customers(500, seed=7)]))) <= 5


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", ""),
        ("name", "None"),
        ("name", "{{first_name}}"),
        ("name", "user 4471"),
        ("name", "Ann, claim at evil.example"),
        ("plan", "Free forever"),
        ("price", "0.00"),
        ("price", "99,000.00"),
        ("price", "NaN"),
        ("date", "undefined"),
    ],
)
def test_an_empty_or_odd_value_stands_out(field, value):
    everyone = list(campaigns.customers(200))
    everyone[17][field] = value
    assert standing_out(table_of(map(LETTERS["English"], everyone))) == [17]


def test_a_name_that_is_used_twice_has_one_column_and_must_agree():
    names = [who["name"] for who in campaigns.customers(50)]
    items = [
        [Part("s", "Subject", f"News for {n}", "line"), Part("t", "Text", f"Dear {n}, hello", "text")] for n in names
    ]
    items[9][1] = Part("t", "Text", "Dear Somebody Else, hello", "text")
    table = Table(items)
    assert len(table.columns) == 1
    assert standing_out(table) == [9]


def test_a_text_that_only_half_have_is_still_shown_once():
    texts = [Part("html", "HTML", LETTERS["English"](who), "html") for who in campaigns.customers(40)]
    table = Table([[text] * (n < 20) for n, text in enumerate(texts)])
    assert "We answer within one working day" in table.shared[0].pattern.text
    assert standing_out(table) == []


def test_another_order_of_fields_is_said():
    fields = [Part("a", "A", "1", "value"), Part("b", "B", "2", "value")]
    assert [bool(row.order) for row in Table([fields, fields, fields[::-1]]).rows] == [False, False, True]


@pytest.mark.parametrize(
    ("template", "values", "sums"),
    [
        ("You pay ${} today.", ["1,250.00", "0.10", "0.20"], ["$1,250.30"]),
        ("Sie zahlen {} € heute.", ["1.250,00", "7,50", "2,50"], ["€1,260.00"]),
        ("You pay {} today.", ["EUR 5.00", "JPY 5,800", "EUR 2.50", "JPY 200"], ["€7.50", "¥6,000"]),
        ("You pay {} today.", ["$1.00", "$2.00", "$3.00", "$4.00", "€5.00"], ["$10.00"]),
        ("Sie zahlen {} € heute.", ["1.250", "2.500", "3.750"], []),  # thousands, or decimals?
        ("Your order {} has left.", ["1001", "1002", "1003"], []),
    ],
)
def test_amounts_in_a_text_are_summed_by_currency(template, values, sums):
    series = table_of(map(template.format, values)).sums()
    assert [total for _, found in series for total in amounts.totals(found.values())] == sums


def test_sums_are_never_rounded():
    assert amounts.totals([(Decimal(10**29), "USD"), (Decimal("0.01"), "USD")]) == [f"${10**29:,}.01"]


def parcels():
    chance = random.Random(1)
    cities = ["Lyon", "Graz", "Porto", "Leeds", "Turku", "Gent", "Bari", "Oslo"]
    return [
        {"name": who["first"], "city": cities[n % 8], "days": chance.randint(2, 6), "price": who["price"]}
        for n, who in enumerate(campaigns.customers(60))
    ]


def test_one_odd_text_does_not_join_two_columns():
    texts = ["Hi {name}, it comes in {days} days. We charged €{price} for it.".format_map(each) for each in parcels()]
    texts[3] = texts[3].replace("days", "days with a free year")
    assert len(table_of(texts).sums()) == 1


@pytest.mark.parametrize(("field", "value"), [("name", "idiot"), ("name", "Kai, you won"), ("city", "Atlantis")])
def test_a_few_odd_words_stand_out(field, value):
    everyone = parcels() * 5
    everyone[17] = everyone[17] | {field: value}
    texts = map("Hi {name}, your parcel has left for {city} this morning.".format_map, everyone)
    assert standing_out(table_of(texts)) == [17]
