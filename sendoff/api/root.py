"""Assembles the API, and turns every error into a problem document."""

import logging
from functools import cached_property
from importlib.metadata import version
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError

from approvals.actions import Refusal
from approvals.actions.answers import invalid
from content import intake
from sendoff.api import batches, channels, operations, problems, runs
from sendoff.api.endpoints import BearerToken, is_masked, unauthenticated

logger = logging.getLogger(__name__)


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, *args: Any, **kwargs: Any) -> Any:
        return self._document

    @cached_property
    def _document(self) -> Any:
        """Built once, since that is slow and anyone may ask for it."""
        schema = super().get_openapi_schema()
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            for status, answer in operation["responses"].items():
                if int(status) >= 400 and "application/json" in answer.get("content", {}):
                    operation["responses"][status] = answer | {
                        "content": {problems.MEDIA_TYPE: answer["content"]["application/json"]}
                    }
        return schema


api = _Api(
    title="Sendoff",
    version=version("sendoff"),
    description="An agent proposes an action, a person approves it, and Sendoff delivers exactly what was approved.",
    auth=BearerToken(),
    urls_namespace="api",
)
api.add_router("", operations.router)
api.add_router("", batches.router)
api.add_router("", runs.router)
api.add_router("", channels.router)
api.add_router("", "sendoff.api.workflows.router")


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
        case OperationalError() | InterfaceError():
            logger.error("The database could not be used: %s", error)
            advice = "The database is unavailable or full. Send the same request again later, with the same key."
            return Refusal(503, "unavailable", advice, retry_after=2)
    logger.error("A request failed", exc_info=error)
    return Refusal(500, "internal", "Sendoff failed to handle this. Sending it again with the same key is safe.")


def _as_problem(request: HttpRequest, error: Any) -> HttpResponse:
    return problems.response(refusal_for(error), masked=is_masked(request))


for _handled in (Exception, ValidationError, AuthenticationError):
    api.add_exception_handler(_handled, _as_problem)
