"""Errors as RFC 9457 problem details."""

import math
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from pydantic import BaseModel, Field

from adapters import exact
from approvals.actions import Refusal
from content.intake import printable
from sendoff.api.presenting import OperationView, present

MEDIA_TYPE = "application/problem+json"


class Fault(BaseModel):
    path: str
    message: str


class Problem(BaseModel):
    """Describes what `describe` builds, for the OpenAPI document."""

    type: str
    title: str
    status: int
    code: str = Field(description="Such as `twin`, `key_conflict`, `stale` or `too_late`")
    detail: str
    errors: list[Fault] = Field([], description="With a 422: every fault")
    operation: OperationView | None = Field(None, description="With a 409: the operation in the way, as it stands")


def describe(refusal: Refusal, *, masked: bool = True) -> dict[str, Any]:
    problem: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "code": refusal.code,
        "detail": printable(refusal.message),
    }
    if refusal.faults:
        problem["errors"] = [{"path": fault.path, "message": fault.message} for fault in refusal.faults]
    if refusal.operation:
        [problem["operation"]] = present([refusal.operation], masked=masked)
    return problem


def response(refusal: Refusal, *, masked: bool = True) -> HttpResponse:
    answer = HttpResponse(exact.dumps(describe(refusal, masked=masked)), MEDIA_TYPE, refusal.status)
    if refusal.retry_after is not None:
        answer["Retry-After"] = str(math.ceil(refusal.retry_after))
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        answer["WWW-Authenticate"] = "Bearer"
    return answer
