"""Amounts and their sums. In a text, one may be "12.50" after a "$" that all rows share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal, localcontext

from content import money

Amount = tuple[Decimal, str]  # with a currency's code, its sign as it was written, or what `as_sent` makes
_AS_SENT = "as sent"

_SIGN = r"[A-Z]{0,2}[$£¥￥\u20a0-\u20bf]|[A-Z]{3}|[円원元]|kr|zł|Kč"
_SPACE = r"(?:[ \xa0\u202f]|&nbsp;)?"
_SIGN_AT_END = re.compile(rf"(?<![A-Za-z])({_SIGN}){_SPACE}$")
_SIGN_AT_START = re.compile(rf"{_SPACE}({_SIGN})(?![A-Za-z])")
_AMOUNT = re.compile(
    rf"([-−]?)(?:({_SIGN}){_SPACE})?([-−]?)([0-9](?:[0-9.,' \xa0\u202f]{{0,25}}[0-9])?)(?:{_SPACE}({_SIGN}))?"
)
_DECIMALS = re.compile(r"([.,])[0-9]{1,2}$")
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")


def of_money(amount: money.Money) -> Amount:
    if amount.currency:
        return amount.amount, amount.currency
    return as_sent(amount.amount, "")


def as_sent(number: Decimal, currency: str) -> Amount:
    """Nobody has said whether it counts whole units or cents."""
    return number, f"{currency} {_AS_SENT}".strip()


def totals(amounts: Iterable[Amount]) -> list[str]:
    """One sum for each currency, written out."""
    sums: dict[str, Decimal] = defaultdict(Decimal)
    with localcontext(prec=100):
        for number, unit in amounts:
            sums[unit] += number
    return [_written(sums[unit], unit) for unit in sorted(sums)]


def _written(number: Decimal, unit: str) -> str:
    if unit in money.DECIMALS:
        return str(money.Money(number, unit))
    if unit.endswith(_AS_SENT):
        return f"{number:,f} ({unit})"
    if unit.isalpha():
        return f"{number:,f} {unit}"
    return f"{'-' * (number < 0)}{unit}{number.copy_abs():,f}"


def read(values: Mapping[int, str], before: str, after: str) -> dict[int, Amount]:
    """Empty unless most are amounts, and it is clear which of "." and "," starts their decimals."""
    beside = _SIGN_AT_END.search(before[-12:]) or _SIGN_AT_START.match(after)
    found = {}
    for key, value in values.items():
        match = _AMOUNT.fullmatch(value)
        sign = match and (match[2] or match[5] or (beside and beside[1]))
        if match and sign and _is_currency(sign):
            found[key] = (match[4], bool(match[1] or match[3]), sign)
    marks = {mark for digits, _, _ in found.values() for mark in _DECIMALS.findall(digits)}
    if 2 * len(found) <= len(values) or len(marks) > 1:
        return {}
    if not marks and any("." in digits for digits, _, _ in found.values()):
        return {}  # 1.250 may be a thousand times 1.250
    amounts = {}
    for key, (digits, is_negative, sign) in found.items():
        whole, _, decimals = digits.partition(max(marks, default="."))
        if decimals.isdigit() or not decimals:
            amounts[key] = (Decimal(f"{'-' * is_negative}{re.sub('[^0-9]', '', whole)}.{decimals}"), sign)
    return amounts


def _is_currency(sign: str) -> bool:
    return not re.fullmatch("[A-Z]{3}", sign) or sign in money.DECIMALS


def plain_numbers(values: Mapping[int, str]) -> dict[int, Amount]:
    """Empty unless most are numbers."""
    found = {key: (Decimal(value), "") for key, value in values.items() if _PLAIN.fullmatch(value)}
    return found if 2 * len(found) > len(values) else {}
