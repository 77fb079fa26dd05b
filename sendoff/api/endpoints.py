"""What every endpoint shares: the caller, the body, the answer, and their description in OpenAPI."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja.security import HttpBearer
from pydantic import BaseModel

from adapters import exact
from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.callers import Caller, authenticate
from content import intake
from ledger.models import Agent, Operation
from sendoff.api import problems
from sendoff.api.presenting import present
from sendoff.config import config
from sendoff.server import threads

PROBLEMS = frozenset({400, 401, 403, 404, 409, 410, 413, 422, 429, 503})
BURST_SECONDS = 2

_buckets: dict[int, tuple[float, float]] = {}  # for each agent: the requests that it has left, and as of when
_buckets_lock = threading.Lock()


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def admitted(caller: Caller | None) -> Caller:
    if caller is None:
        raise problems.unauthenticated()
    if isinstance(caller.who, Agent):
        _limit_rate(caller.who)
    return caller


def _limit_rate(agent: Agent) -> None:
    """Each web process counts for itself."""
    rate, now = config().limits.requests_per_second, time.monotonic()
    with _buckets_lock:
        left, seen_at = _buckets.get(agent.pk, (rate * BURST_SECONDS, now))
        left = min(left + (now - seen_at) * rate, rate * BURST_SECONDS)
        if left < 1:
            message = f"More than {rate:,} requests a second. Nothing was done."
            raise Refusal(429, "rate_limited", message, retry_after=1)
        _buckets[agent.pk] = left - 1, now


def sign_in(requests: Sequence[HttpRequest]) -> list[Caller | Refusal]:
    """Each token is read once for all of these requests."""
    holder_of = cache(partial(authenticate, via="api"))
    answers: list[Caller | Refusal] = []
    for request in requests:
        token = bearer_token(request.META.get("HTTP_AUTHORIZATION", ""))
        request.auth = answer_of(admitted, holder_of(token))  # type: ignore[attr-defined]
        answers.append(caller_of(request))
    return answers


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Caller:
        return done(sign_in([request])[0])


async def on_a_thread(view: Callable[..., Any], request: HttpRequest, *arguments: Any) -> Any:
    """For an asynchronous route: sign in, call the view, and describe its errors. All three use the database."""

    def call() -> Any:
        try:
            done(sign_in([request])[0])
            return view(request, *arguments)
        except Exception as error:
            return problem_for(request, error)

    return await threads.api.run(call)


def problem_for(request: HttpRequest, error: Any) -> HttpResponse:
    return problems.response(problems.refusal_for(error), masked=is_masked(request))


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


def described(
    answer: Any, body: type[BaseModel] | None = None, *, statuses: Sequence[int] = (200,), signs_in: bool = False
) -> dict[str, Any]:
    """Keyword arguments for a route. An asynchronous one `signs_in` by itself, on a thread."""
    extra: dict[str, Any] = {}
    route: dict[str, Any] = {
        "response": {frozenset(statuses): answer, PROBLEMS: problems.Problem},
        "openapi_extra": extra,
    }
    if signs_in:
        route["auth"] = None
        extra["security"] = [{BearerToken.__name__: []}]
    if body:
        schema = body.model_json_schema()
        content = {"application/json": {"schema": inlined(schema, schema.pop("$defs", {}))}}
        extra["requestBody"] = {"required": True, "content": content}
    return route


def inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """A schema without references, which would point nowhere once it is placed in another document."""
    if isinstance(schema, list):
        return [inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    target = definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/"), {})
    return {key: inlined(item, definitions) for key, item in (target | schema).items() if key != "$ref" or not target}
