from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from content import money


@pytest.mark.parametrize(
    ("value", "currency", "unit", "written"),
    [
        (5800, "usd", "stripe", "$58.00"),
        ("5800", "jpy", "stripe", "¥5,800"),
        (5800, "KRW", "minor", "₩5,800"),
        (5800, "kwd", "stripe", "KWD 5.800"),
        (5800, "cad", "stripe", "CAD 58.00"),
        (5800, "huf", "stripe", "HUF 58.00"),
        (5800, "isk", "stripe", "ISK 58"),
        (5800, "isk", "minor", "ISK 5,800"),
        (5800, "ugx", "stripe", "UGX 58"),
        (5800, "mga", "stripe", "MGA 5,800.00"),
        (5800, "mga", "minor", "MGA 58.00"),
        (-125000, "eur", "minor", "-€1,250.00"),
        (Decimal("19.995"), "USD", "major", "$19.995"),
        (5800, "dollars", "minor", "5,800 minor units (currency unknown)"),
        ("58.50", None, "major", "58.50 (currency unknown)"),
    ],
)
def test_money_is_written_in_its_own_currency(value, currency, unit, written):
    assert str(money.read(value, currency, unit)) == written


@pytest.mark.parametrize("value", [True, None, "", "1e5", "1,250", "５８", [1], "NaN", "9" * 31])
def test_anything_but_a_plain_number_is_no_amount(value):
    assert money.read(value, "USD", "minor") is None


@given(st.integers(0, 10**30 - 1), st.sampled_from(sorted(money.DECIMALS)))
def test_no_digit_is_lost(minor, currency):
    assert int("".join(filter(str.isdigit, str(money.read(minor, currency, "minor"))))) == minor


def test_currencies_are_summed_apart():
    amounts = [money.read(n, code, "minor") for n, code in [(150, "USD"), (7, "JPY"), (50, "USD"), (3, "")]]
    assert list(map(str, money.totals(amounts))) == ["3 minor units (currency unknown)", "¥7", "$2.00"]
