import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from content.placeholders import PLACEHOLDER, Placeholders

PERSONAL = {
    "email": [
        "hana@example.test",
        "o'brien+x@mail.example.co.uk",
        "jörg@straße.example",
        "hana%40example.test",
        "도윤@예시.한국",
    ],
    "phone": [
        *("+14155550132", "+1 (415) 555-0132", "(415) 555-0132", "415-555-0132", "415.555.0132", "1-800-555-0132"),
        *("+44 (0)20 7946 0958", "020 7946 0958", "010-1234-5678", "01012345678", "06 12 34 56 78", "06.12.34.56.78"),
        *(
            "030/12345678",
            "+82-10-1234-5678",
            "０９０－１２３４－５６７８",
            "+٩٧١٥٠١٢٣٤٥٦٧",
            "%2B14155550132",
            "02-123-4567",
        ),
    ],
    "card": ["4242424242424242", "4242 4242 4242 4242", "5555-5555-5555-4444", "3782 822463 10005", "４２４２" * 4],
    "iban": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "BE68 5390 0754 7034"],
    "street": ["221B Baker Street", "350 5th Avenue", "Hauptstraße 12"],
}
EACH = [(kind, value) for kind, values in PERSONAL.items() for value in values]


@pytest.mark.parametrize(("kind", "value"), EACH)
def test_personal_data_is_replaced_whole_wherever_it_stands(kind, value):
    for frame in ("{}", "Use {}, please.", "<{}>", "Use {}.", '{{"a": "x\\n{}"}}', "a,{},EUR", "'{}'", "{} EUR"):
        placeholders = Placeholders("key")
        hidden = placeholders.hide(frame.format(value))
        assert PLACEHOLDER.sub("{}", hidden.replace("{", "{{").replace("}", "}}")) == frame
        assert f"[{kind}-" in hidden and placeholders.restore(hidden) == frame.format(value)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('{"phone_number": 4155550132}', '{"phone_number": _}'),
        ('"j\\u00f6rg@example.test", +1-415-555-0132x12, 4242 - 4242 - 4242 - 4242', '"_", _x12, _'),
        ("Call me at 555 0132 today", "Call me at _ today"),
        ("메일은hana@example.test로, 전화는010-1234-5678입니다", "메일은_로, 전화는_입니다"),
        ("서울 강남구 테헤란로 152, 3층", "서울 강남구 _, 3층"),
        ("Order 1001 4242 4242 4242 4242 12/29", "Order 1001 _ 12/29"),
        ("a@example.test,b@example.test;c@example.test", "_,_;_"),
        ("https://example.test/?to=hana@example.test&x=1", "https://example.test/?to=_&x=1"),
    ],
)
def test_only_the_personal_part_goes(text, left):
    assert PLACEHOLDER.sub("_", Placeholders("key").hide(text)) == left


@pytest.mark.parametrize(
    "text",
    [
        "Revenue was $1,250,000.00, up +12.5% or +1250000.00, and +12 500 000 more",
        "On 2027-03-04 10:30, 01-02-2027 10:30, 01/02/2027 and 04.03.2027 12.30",
        "Ratio 0.123456789, id 1234567890123456789, time 1798880263000, order 4242424242424241",
        "Server 192.168.100.200, version 10.15.7, react@18.2.0, @hana, 3 @ 4.50",
        "3fa85f64-0717-4562-b3fc-012345678901 and [masked-012345678901]",
        "Counts: 120 450 300, years 2025 2026 2027 2028",
    ],
)
def test_figures_dates_and_ids_stay_readable(text):
    assert Placeholders("key").hide(text) == text


def test_a_value_keeps_its_placeholder_within_one_installation_only():
    def hide(key, text):
        return Placeholders(key).hide(text).split()

    first, other, again = hide("key", "a@example.test b@example.test a@example.test")
    assert first == again != other and hide("key", "b@example.test") == [other] != hide("other", "b@example.test")


def test_a_placeholder_is_restored_however_a_model_repeats_it_and_a_made_up_one_is_refused():
    placeholders = Placeholders("key")
    name = placeholders.hide("hana@example.test")[1:-1]
    assert placeholders.restore(f"{name} \\[{name}\\] [{name.upper()}]").split() == ["hana@example.test"] * 3
    with pytest.raises(LookupError):
        placeholders.restore("[email-bcdfghjk]")


PIECES = [*(value for _, value in EACH), *' \n,.@+-()[]\\"n0', "[email-bcdfghjk]", "card-bcdfghjk", "phone: ", "Street"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.booleans())
def test_restoring_gives_back_exactly_what_was_hidden(text, as_json):
    text, placeholders = json.dumps(text, ensure_ascii=False) if as_json else text, Placeholders("key")
    assert placeholders.restore(placeholders.hide(text)) == text
