"""What every endpoint shares: the caller, the body, the answer, and their description in OpenAPI."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer
from pydantic import BaseModel

from adapters import exact
from approvals.actions import Refusal, rate_limits
from approvals.callers import Caller, authenticate
from content import intake
from ledger.models import Agent, Operation
from sendoff.api.presenting import present
from sendoff.api.problems import Problem

PROBLEMS = frozenset({400, 401, 403, 404, 409, 410, 413, 422, 429, 503})


def caller_for(token: str, via: str) -> Caller:
    return admitted(authenticate(token.strip(), via))


def admitted(caller: Caller | None) -> Caller:
    if caller is None:
        raise unauthenticated()
    if isinstance(caller.who, Agent):
        rate_limits.count_request(caller.who)
    return caller


def unauthenticated() -> Refusal:
    why = "It may be mistyped or revoked, or wait to be reconfirmed after a restore."
    return Refusal(401, "unauthenticated", f"Send a valid token as `Authorization: Bearer TOKEN`. {why}")


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Caller:
        return caller_for(token, "api")


def caller_of(request: HttpRequest) -> Caller:
    return request.auth  # type: ignore[attr-defined]


def is_masked(request: HttpRequest) -> bool:
    """An agent gets back what it sent. A person reveals secrets in the browser, where that is recorded."""
    return not isinstance(getattr(getattr(request, "auth", None), "who", None), Agent)


def body_of(request: HttpRequest) -> Any:
    """Read as JSON whatever the Content-Type says, and by intake rather than by the framework."""
    return intake.read_json(request.body)


def reply(content: object, status: int = 200) -> HttpResponse:
    return HttpResponse(exact.dumps(content), "application/json", status)


def views_of(request: HttpRequest, operations: Sequence[Operation]) -> list[dict[str, Any]]:
    return present(operations, masked=is_masked(request))


def reply_with(request: HttpRequest, operation: Operation, status: int = 200) -> HttpResponse:
    return reply(views_of(request, [operation])[0], status)


def described(answer: Any, body: type[BaseModel] | None = None, *, statuses: Sequence[int] = (200,)) -> dict[str, Any]:
    """Keyword arguments for a route."""
    route: dict[str, Any] = {"response": {frozenset(statuses): answer, PROBLEMS: Problem}}
    if body:
        schema = body.model_json_schema()
        content = {"application/json": {"schema": inlined(schema, schema.pop("$defs", {}))}}
        route["openapi_extra"] = {"requestBody": {"required": True, "content": content}}
    return route


def inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """A schema without references, which would point nowhere once it is placed in another document."""
    if isinstance(schema, list):
        return [inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    target = definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/"), {})
    return {key: inlined(item, definitions) for key, item in (target | schema).items() if key != "$ref" or not target}
