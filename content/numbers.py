from decimal import Decimal
from typing import Any, Self


class Number(Decimal):
    """A number with a fraction or an exponent that remembers its spelling."""

    __slots__ = ("literal",)  # a payload may hold half a million
    literal: str

    def __new__(cls, literal: str) -> Self:
        number = super().__new__(cls, literal)
        number.literal = literal
        return number

    def __str__(self) -> str:
        return self.literal

    def __format__(self, spec: str, /, *context: Any) -> str:
        return super().__format__(spec) if spec else self.literal
