"""The settings that say which fields hold money, and in what currency."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from adapters.base import Section
from adapters.fields import FilledLine, field_at, refuse
from content import money
from content.money import Money, Unit

_FIELD = re.compile(r"\{[^{}]+\}")


def _currency(text: str) -> str:
    if _FIELD.fullmatch(text) or not text:
        return text
    if not money.currency_code(text):
        raise ValueError("must be an ISO 4217 code such as USD, or a field in braces such as {currency}")
    return money.currency_code(text)


def steps_of(name: str) -> list[str]:
    """A form's lines[0][price] is JSON's lines.0.price."""
    return re.findall(r"[^.\[\]]+", name)


class Amounts(Section):
    amounts: list[FilledLine] = Field([], description="The fields that hold money, such as amount or lines.*.price.")
    amount_unit: Unit | None = Field(
        None, description="What those count: major (58.00), minor (5800, by ISO 4217) or stripe (Stripe's minor units)."
    )
    currency: Annotated[str, AfterValidator(_currency)] = Field(
        "", description="Their currency: a code such as USD, or a field such as {currency}. By default, that of a fact."
    )

    @model_validator(mode="after")
    def _unit_is_stated(self) -> Self:
        if self.amounts and not self.amount_unit:  # a guess could be wrong a hundredfold
            refuse([(("amount_unit",), "is required with amounts: major, minor or stripe")])
        return self

    @property
    def may_lack_currency(self) -> bool:
        return bool(self.amounts) and not money.currency_code(self.currency)

    def is_amount(self, name: str) -> bool:
        steps = steps_of(name)
        for pattern in map(steps_of, self.amounts):
            if len(pattern) == len(steps) and all(a in ("*", b) for a, b in zip(pattern, steps, strict=True)):
                return True
        return False

    def currency_in(self, fields: Any, otherwise: str = "") -> str:
        """The code that applies to these fields, or "". `otherwise` counts only if they name no currency at all."""
        named: Any = self.currency or None
        if _FIELD.fullmatch(self.currency):
            named = field_at(fields, self.currency[1:-1])
        return money.currency_code(otherwise if named is None else named)

    def money(self, name: str, value: Any, currency: str) -> Money | None:
        """None unless this field is an amount, and holds a plain number."""
        if self.amount_unit and self.is_amount(name):
            return money.read(value, currency, self.amount_unit)
        return None
