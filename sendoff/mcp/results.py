"""Answers as a model gets them."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

from adapters import exact
from approvals.actions import Refusal
from ledger.models import Operation
from sendoff.api import endpoints
from sendoff.api.endpoints import present

ECHO_LIMIT = 20_000


def view_of(operation: Operation, *, full: bool = False) -> dict[str, Any]:
    return _for_a_model(present([operation], masked=False)[0], operation, full=full)


def _for_a_model(view: dict[str, Any], operation: Operation, *, full: bool = False) -> dict[str, Any]:
    """The message comes first, and a model's own large payload does not fill its context again."""
    view = {"message": view["message"]} | view
    if not full and not operation.edited and len(operation.current.payload) > ECHO_LIMIT:
        del view["payload"]
        view["payload_omitted"] = "It is large, and as you gave it. `get_operation` with `full` returns it."
    return view


def answered(content: dict[str, Any], *, is_error: bool = False) -> dict[str, Any]:
    text = exact.dumps(content).decode()
    result: dict[str, Any] = {"content": [{"type": "text", "text": text}], "isError": is_error}
    with suppress(ArithmeticError):
        result["structuredContent"] = as_floats(text)
    return result


def refused(refusal: Refusal) -> dict[str, Any]:
    problem = endpoints.describe_problem(refusal, masked=False)
    content = {"message": problem.pop("detail")} | {k: v for k, v in problem.items() if k not in ("type", "title")}
    if refusal.operation:
        content["operation"] = _for_a_model(content["operation"], refusal.operation)
    if refusal.retry_after is not None:
        content["retry_after"] = round(refusal.retry_after, 1)
    # On an error, frameworks tell the model to change its call and try again. A twin must not teach it that.
    return answered(content, is_error=refusal.code != "twin")


def as_floats(text: str) -> Any:
    """JSON as the SDK can carry it. Raises `ArithmeticError` if that would change a number."""

    def unchanged(literal: str) -> float:
        if Decimal(repr(number := float(literal))) != Decimal(literal):
            raise ArithmeticError(literal)
        return number

    return json.loads(text, parse_float=unchanged)
