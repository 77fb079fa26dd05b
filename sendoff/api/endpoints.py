"""What every endpoint shares: the caller, the body, the answer, and their description in OpenAPI."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from http import HTTPStatus
from typing import Any, Literal
from uuid import UUID

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja.errors import AuthenticationError, ValidationError
from ninja.security import HttpBearer
from pydantic import BaseModel, Field
from starlette.types import Message, Receive

from adapters import exact
from approvals.actions import Refusal, review_mark
from approvals.actions.answers import answer_of, done, invalid
from approvals.config import config, operation_url
from approvals.explanations import approvers_of_each, is_agents_turn, message_for, warnings_for
from approvals.judge.advice import all_flags
from approvals.permissions import Caller, authenticate
from approvals.questions import answer_to
from content import intake, masking
from ledger.models import Agent, Operation, with_versions
from ledger.models.operations import LARGE
from ledger.states import State
from sendoff.api import threads

logger = logging.getLogger(__name__)

PROBLEM_TYPE = "application/problem+json"
PROBLEMS = frozenset({400, 401, 403, 404, 409, 410, 413, 422, 429, 503})
BURST_SECONDS = 2
FULL_ANSWER = 10 * 2**20  # bytes of payloads, receipts and warnings
OMITTED = ("payload", "receipt", "warnings")

_buckets: dict[int, tuple[float, float]] = {}  # for each agent: the requests that it has left, and as of when
_buckets_lock = threading.Lock()


class BouncedRecipient(BaseModel):
    address: str = Field(description="Empty once it is purged")
    status: str = Field(description="Such as 5.1.1 (RFC 3463)")
    reason: str = Field(description="The words of whoever wrote the delivery report")


class Receipt(BaseModel):
    request_id: str
    channel: str = Field(description="The channel that delivered it, which may be the fallback")
    remote_id: str
    reply: str
    result: Any = Field(None, description="What a tool returned, or the JSON reply of an `http` channel")
    status: str | None = Field(None, description="The provider's latest report, or `ran_with_error`")
    failed: bool = Field(False, description="The provider later reported a failure, or it ran, with an error")
    bounced: list[BouncedRecipient] = Field([], description="The recipients whom a mail did not reach")
    not_bounced: int | None = Field(None, description="After a bounce: how many others got it, as far as is known")


class FlagView(BaseModel):
    level: Literal["danger", "warning", "note"]
    code: str
    text: str


class Review(BaseModel):
    flags: list[FlagView] = Field(description="What the operation's page points out, the gravest first")
    mark: str = Field(description="Give it as a decision's `seen`")


class OperationView(BaseModel):
    """Describes what `present` builds, for the OpenAPI document."""

    id: UUID
    key: str | None
    run: str | None
    channel: str
    state: State
    final: bool
    claimable: bool = Field(description="Approved on an `agent` channel: the agent is to claim and perform it now")
    version: int
    digest: str
    payload: dict[str, Any] | None = Field(description="Null once purged. For a person's token, secrets are masked")
    edited: bool = Field(description="A reviewer changed the payload")
    approvals: list[str] = Field(description="Who has approved this version")
    decided_for: dict[str, str] = Field(description="For each who decided this version as a cover, who was away")
    resend_approvals: list[str] | None = Field(description="Who has approved a resend that waits for its quorum")
    possibly_sent: bool = Field(description="It may have left before Sendoff was restored from a backup")
    attempts: int
    receipt: Receipt | None
    warnings: list[str]
    title: str
    reason: str
    comment: str = Field(description="The latest reviewer's comment")
    answer: Any = Field(description="To a question, once it is `answered`. Otherwise null")
    answered_by: list[str] = Field(description="Who gave that answer")
    repeat_of: UUID | None
    after: UUID | None
    send_at: datetime | None = Field(description="It does not leave before this time")
    created_at: datetime
    expires_at: datetime
    url: str
    message: str = Field(description="What happened and what to do next, in words for a model")
    review: Review | None = Field(description="Null except when a person gets one operation that is not final")


def fields_of(source: object, model: type[BaseModel], **given: Any) -> dict[str, Any]:
    """The model's fields, taken from `source` unless they are given. Validating them would round numbers."""
    return {name: given[name] if name in given else getattr(source, name) for name in model.model_fields}


def present(operations: Sequence[Operation], *, masked: bool) -> list[dict[str, Any]]:
    """Encode the result with `adapters.exact`, which keeps the payload's numbers as they are."""
    return [view for view, _ in present_each(operations, masked=masked)]


def present_each(operations: Sequence[Operation], *, masked: bool) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each view, and whether the answer is full with it. From then on, large operations come without their bulk."""
    warnings = warnings_for(with_versions(operations, lazily=True))
    approvers = approvers_of_each(operations)
    total = 0
    for operation in operations:
        size = len(exact.dumps([operation.receipt, warnings[operation.id]]))
        is_brief = total >= FULL_ANSWER and bool(operation.weight or size > LARGE)
        if not is_brief:
            total += size + len(operation.current.payload.encode())
        view = _view(operation, warnings[operation.id], approvers[operation.id], is_brief=is_brief)
        yield masked_view(view) if masked else view, total >= FULL_ANSWER


def review_of(operation: Operation, reader: Caller) -> dict[str, Any]:
    mark = review_mark(operation)
    flags = all_flags(operation, reader)
    return {"flags": [{"level": flag.level, "code": flag.code, "text": flag.text} for flag in flags], "mark": mark}


def _view(operation: Operation, warnings: list[str], approvers: list[str], *, is_brief: bool) -> dict[str, Any]:
    receipt, payload = None, ""
    if not is_brief:
        receipt, payload = operation.receipt, operation.current.payload
    if receipt and receipt.get("result"):
        receipt = receipt | {"result": exact.loads(receipt["result"])}
    view = fields_of(
        operation,
        OperationView,
        claimable=is_agents_turn(operation),
        payload=exact.loads(payload) if payload else None,
        approvals=approvers,
        decided_for=operation.decided_for or {},
        resend_approvals=operation.approvals if operation.resend_asked else None,
        receipt=receipt,
        warnings=warnings,
        answer=answer_to(operation),
        answered_by=operation.approvals if operation.state == State.ANSWERED else [],
        repeat_of=operation.repeat_of_id,
        after=operation.after_id,
        url=operation_url(operation),
        message=message_for(operation),
        review=None,
    )
    if is_brief:  # absent, since a null payload means that it was purged
        return {name: value for name, value in view.items() if name not in OMITTED} | {"omitted": OMITTED}
    return view


def masked_view(view: dict[str, Any]) -> dict[str, Any]:
    written = ("payload", "receipt", "warnings", "title", "reason", "comment", "answer", "message")
    return view | {name: masking.mask_value(view[name]) for name in written if view.get(name)}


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
    why += " One from OAuth also expires, and works only at /mcp."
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


def describe_problem(refusal: Refusal, *, masked: bool = True, view: dict[str, Any] | None = None) -> dict[str, Any]:
    """`view` is that of its operation, if that has been presented already."""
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
        problem["operation"] = view or present([refusal.operation], masked=masked)[0]
    return problem


def problem_response(refusal: Refusal, *, masked: bool = True) -> HttpResponse:
    answer = HttpResponse(exact.dumps(describe_problem(refusal, masked=masked)), PROBLEM_TYPE, refusal.status)
    if refusal.retry_after is not None:
        answer["Retry-After"] = str(math.ceil(refusal.retry_after))
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        answer["WWW-Authenticate"] = "Bearer"
    return answer


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def admitted(caller: Caller | None) -> Caller:
    if caller is None:
        raise unauthenticated()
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
    return problem_response(refusal_for(error), masked=is_masked(request))


def replaying(body: bytes, receive: Receive) -> Receive:
    """For an application that is to read a body which has been read already."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def caller_of(request: HttpRequest) -> Caller:
    return request.auth  # type: ignore[attr-defined]


def is_masked(request: HttpRequest) -> bool:
    """An agent gets back what it sent. A person reveals secrets in the browser, where that is recorded."""
    return not isinstance(getattr(getattr(request, "auth", None), "who", None), Agent)


def body_of(request: HttpRequest) -> Any:
    """Read as JSON whatever the Content-Type says, and by intake rather than by the framework."""
    return intake.read_request(request.body)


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
        "response": {frozenset(statuses): answer, PROBLEMS: Problem},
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
