"""Errors as RFC 9457 problem details."""

import logging
import math
from http import HTTPStatus
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpResponse
from ninja.errors import AuthenticationError, ValidationError
from pydantic import BaseModel, Field

from adapters import exact
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from content import intake
from sendoff.api.presenting import OperationView, present

logger = logging.getLogger(__name__)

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


def unauthenticated() -> Refusal:
    why = "It may be mistyped or revoked, or wait to be reconfirmed after a restore."
    return Refusal(401, "unauthenticated", f"Send a valid token as `Authorization: Bearer TOKEN`. {why}")


def refusal_for(error: Exception) -> Refusal:
    """What to tell the caller about any exception."""
    match error:
        case Refusal():
            return error
        case intake.Invalid():
            return invalid(error.faults)
        case ValidationError():
            return invalid([intake.fault(entry["loc"][1:], entry["msg"]) for entry in error.errors])
        case AuthenticationError():
            return unauthenticated()
        case SuspiciousOperation():
            return Refusal(400, "bad_request", "The request could not be read.")
        case OperationalError() | InterfaceError():
            logger.error("The database could not be used: %s", error)
            advice = "The database is unavailable or full. Send the same request again later, with the same key."
            return Refusal(503, "unavailable", advice, retry_after=2)
    logger.error("A request failed", exc_info=error)
    return Refusal(500, "internal", "Sendoff failed to handle this. Sending it again with the same key is safe.")


def describe(refusal: Refusal, *, masked: bool = True) -> dict[str, Any]:
    problem: dict[str, Any] = {
        "type": "about:blank",
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "code": refusal.code,
        "detail": intake.printable(refusal.message),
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
