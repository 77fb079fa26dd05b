"""What a `condition` node can test. It compares exactly, and fails rather than guess."""

import operator
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from workflows.language.references import Absent, BadValue, described, spelled

_NUMERAL = re.compile(r"\s*[+-]?[0-9]{1,100}(\.[0-9]{1,100})?\s*")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _number(value: Any) -> Decimal | None:
    if _is_number(value) or (isinstance(value, str) and _NUMERAL.fullmatch(value)):
        return Decimal(str(value).strip())
    return None


def _equal(left: Any, right: Any) -> bool:
    if _is_number(left) or _is_number(right):
        return _number(left) == _number(right)
    if isinstance(left, bool) or isinstance(right, bool):
        return spelled(left).lower() == spelled(right).lower()
    return left == right


def _ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    if _number(left) is not None and _number(right) is not None:
        return compare(_number(left), _number(right))
    if all(isinstance(side, str) and _DATE.fullmatch(side) for side in (left, right)):
        return compare(date.fromisoformat(left), date.fromisoformat(right))
    raise BadValue(f"cannot order {described(left)} and {described(right)}, only numbers or dates like 2027-01-31")


def _contains(left: Any, right: Any) -> bool:
    if isinstance(left, str):
        return spelled(right).casefold() in left.casefold()
    if isinstance(left, list):
        return any(_equal(item, right) for item in left)
    raise BadValue(f"can search a text or a list, not {described(left)}")


def _is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": _equal,
    "not_equals": lambda left, right: not _equal(left, right),
    "greater_than": partial(_ordered, operator.gt),
    "less_than": partial(_ordered, operator.lt),
    "at_least": partial(_ordered, operator.ge),
    "at_most": partial(_ordered, operator.le),
    "contains": _contains,
}
TESTS: dict[str, Callable[[Any], bool]] = {
    "is_empty": _is_empty,
    "not_empty": lambda value: not _is_empty(value),
    "available": lambda value: not isinstance(value, Absent),
}
_SPELLINGS = {name.replace("_", ""): name for name in (*COMPARISONS, *TESTS)} | {
    "==": "equals",
    "=": "equals",
    "!=": "not_equals",
    ">": "greater_than",
    "<": "less_than",
    ">=": "at_least",
    "<=": "at_most",
    "isnotempty": "not_empty",
}


def operator_named(text: str) -> str:
    name = _SPELLINGS.get(re.sub(r"[\s_-]", "", text).lower())
    if name is None:
        raise ValueError(f"there is no operator {text[:80]!r}; the operators are: {', '.join([*COMPARISONS, *TESTS])}")
    return name


def holds(name: str, left: Any, right: Any) -> bool:
    """Raises ValueError."""
    if name != "available" and (isinstance(left, Absent) or isinstance(right, Absent)):
        raise BadValue("cannot test a source that was unavailable; test it with the operator available first")
    return TESTS[name](left) if name in TESTS else COMPARISONS[name](left, right)
