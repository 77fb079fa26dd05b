"""Amounts of money, each written in its own currency: $58.00, ¥5,800, KWD 5.800. Nothing is ever rounded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import reduce
from typing import Any, Literal

# What a number counts: whole units (58.00), ISO 4217's minor units (5800), or Stripe's.
Unit = Literal["major", "minor", "stripe"]

NUMERAL = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_EXACT = Context(prec=100)

_CODES_BY_DECIMALS = {  # ISO 4217
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF",
    2: """AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF
        CNY COP CRC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL HTG HUF
        IDR ILS INR IRR JMD KES KGS KHR KPW KYD KZT LAK LBP LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR
        MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK SGD
        SHP SLE SOS SRD SSP STD STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD UYU UZS VED VES WST XCD
        XCG YER ZAR ZMW ZWG""",
    3: "BHD IQD JOD KWD LYD OMR TND",
}
DECIMALS = {code: decimals for decimals, codes in _CODES_BY_DECIMALS.items() for code in codes.split()}
# Stripe counts krónur and Ugandan shillings in hundredths, which they no longer have, and ariary whole.
_STRIPE_DECIMALS = DECIMALS | {"ISK": 2, "UGX": 2, "MGA": 0}
# Each sign stands for one currency here. All others get their code, so "$" is never Canadian.
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "KRW": "₩", "INR": "₹"}


@dataclass(frozen=True)
class Money:
    amount: Decimal  # in whole units, unless `in_minor_units`
    currency: str  # "" if it is not known
    in_minor_units: bool = False  # without a currency, they cannot be converted

    def __str__(self) -> str:
        if self.in_minor_units:
            return f"{self.amount:,f} minor units (currency unknown)"
        if not self.currency:
            return f"{self.amount:,f} (currency unknown)"
        needed = -int(self.amount.normalize(_EXACT).as_tuple().exponent)
        decimals = max(DECIMALS[self.currency], needed)
        minus = "-" if self.amount < 0 else ""
        sign = _SIGNS.get(self.currency, f"{self.currency} ")
        return f"{minus}{sign}{self.amount.copy_abs():,.{decimals}f}"


def currency_code(value: Any) -> str:
    """Its ISO 4217 code, or "" if it names none."""
    code = value.strip().upper() if isinstance(value, str) and value.isascii() else ""
    return code if code in DECIMALS else ""


def read(value: Any, currency: Any, unit: Unit) -> Money | None:
    """None unless the value is a plain number, or the text of one."""
    if not isinstance(value, str | int | Decimal) or not NUMERAL.fullmatch(str(value)):
        return None
    amount, code = Decimal(str(value)), currency_code(currency)
    if unit == "major":
        return Money(amount, code)
    if not code:
        return Money(amount, "", in_minor_units=True)
    decimals = _STRIPE_DECIMALS if unit == "stripe" else DECIMALS
    return Money(amount.scaleb(-decimals[code], _EXACT), code)


def totals(amounts: Iterable[Money]) -> list[Money]:
    """One sum for each currency. Those whose currency is unknown are summed apart, and come first."""
    by_currency = defaultdict(list)
    for money in amounts:
        by_currency[money.currency, money.in_minor_units].append(money.amount)
    return [Money(reduce(_EXACT.add, by_currency[key]), *key) for key in sorted(by_currency)]
