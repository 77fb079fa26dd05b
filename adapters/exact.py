"""JSON that keeps every number exactly as it was written."""

import hashlib
import json
from decimal import Decimal
from typing import Any

import msgspec

from content.numbers import Number


def _encode_number(value: object) -> msgspec.Raw:
    if isinstance(value, Number):
        return msgspec.Raw(value.literal)
    raise TypeError(f"{type(value).__name__} is not JSON")


_in_order = msgspec.json.Encoder(enc_hook=_encode_number, decimal_format="number")
_sorted = msgspec.json.Encoder(enc_hook=_encode_number, decimal_format="number", order="sorted")
_decoder = json.JSONDecoder(parse_float=Number)


def loads(text: str) -> Any:
    """Read JSON that Sendoff wrote. Text from outside goes through `intake.read_json`."""
    return _decoder.decode(text)


def dumps(value: object) -> bytes:
    return _in_order.encode(value)


def canonical(value: object) -> str:
    """One spelling whatever the order of keys: sorted, with no spaces. Not for payloads, whose order counts."""
    return _sorted.encode(value).decode()


def pretty(value: object) -> str:
    return msgspec.json.format(dumps(value), indent=2).decode()


def sha256(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _by_value(literal: str) -> msgspec.Raw:
    # Decimal.normalize() would round to 28 digits.
    sign, digits, exponent = Decimal(literal).as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    power = int(exponent) + len(digits) - len(significant)
    return msgspec.Raw(f"{'-' * sign}{significant}e{power}" if significant else "0")


_value_decoder = json.JSONDecoder(parse_float=_by_value, parse_int=_by_value)


def content_hash(text: str) -> str:
    """A hash that is equal for equal content, so that 10.50 and 10.5 are the same amount."""
    return sha256(canonical(_value_decoder.decode(text)))


def same_in_order(first: str, second: str) -> bool:
    """Whether two texts hold equal content, as for `content_hash`, with their keys in the same order too."""
    return first == second or dumps(_value_decoder.decode(first)) == dumps(_value_decoder.decode(second))
