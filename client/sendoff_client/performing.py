"""On an `agent` channel: win the claim, keep it while the work is done, and report how it ended."""

import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from sendoff_client import exact
from sendoff_client.drivers import Call, Flow, Link, Sleep
from sendoff_client.errors import Conflict, Invalid, NoEffect, Refused, SendoffError, ToolError, Unreachable, described
from sendoff_client.exchanges import Deadline, request
from sendoff_client.models import Operation
from sendoff_client.operations import path_of, wait

logger = logging.getLogger("sendoff_client")

Outcome = Literal["done", "error", "retry", "failed", "unknown"]
Exceptions = type[Exception] | tuple[type[Exception], ...]


@dataclass(frozen=True)
class Claim:
    """The right to perform one approved version, once."""

    operation: Operation
    request_id: str  # the same for every attempt at this version: pass it on as an idempotency key
    nonce: str
    lease: float


_claim: ContextVar[Claim] = ContextVar("sendoff_claim")


def current_claim() -> Claim:
    """Inside a gated function: the claim under which it runs."""
    try:
        return _claim.get()
    except LookupError:
        raise SendoffError("current_claim() works only inside a gated function.") from None


def claim(link: Link, operation: Operation, deadline: Deadline) -> Flow[Claim | Operation]:
    """Wait for the approval and win the claim. Otherwise the operation, as it ended or as the time ran out."""
    while operation.underway:
        if not operation.claimable:
            operation = yield from wait(link, operation, deadline.left)
        if not operation.claimable:
            break
        nonce = uuid4().hex
        body = exact.dumps({"nonce": nonce, "version": operation.version})
        try:
            # A claim that was won unseen would end as unknown, so it is asked for as long as the wait lasts.
            patience = max(link.patience, deadline.left)
            reply = yield from request(link, f"{path_of(operation)}/claim", body, patience=patience)
        except Conflict as conflict:
            operation = conflict.operation.model_copy(update={"twin": operation.twin})
            if conflict.code == "claim_lost":
                yield from report(link, operation.id, nonce, "retry", detail="The claim lapsed. The call never began.")
            if not deadline.left or conflict.code == "no_channel":
                break
            if operation.claimable:
                yield Sleep(min(deadline.left, 1))
        else:
            headers = reply.response.headers
            won = Claim(reply.operation, headers["Sendoff-Request-Id"], nonce, float(headers["Sendoff-Lease"]))
            logger.info("Performing operation %s as request %s", operation.id, won.request_id)
            return won
    return operation


def heartbeats(link: Link, id: str, nonce: str, lease: float) -> Flow[None]:
    """Until it is stopped, or the claim ends: by a report, or at the channel's time-out."""
    with suppress(Refused, Unreachable):
        while True:
            yield Sleep(lease / 3)
            yield from heartbeat(link, id, nonce, max(lease, link.patience))


def heartbeat(link: Link, id: str, nonce: str, patience: float, timeout: float | None = None) -> Flow[None]:
    """`timeout` is how long the call may run in all, unless its channel says."""
    body: dict[str, Any] = {"nonce": nonce}
    if timeout:
        body["timeout"] = timeout
    yield from request(link, f"{path_of(id)}/heartbeat", exact.dumps(body), patience=patience)


def report(
    link: Link, id: str, nonce: str, outcome: Outcome, *, result: Any = None, detail: str = "", hurried: bool = False
) -> Flow[Operation | None]:
    """None if the server could not be told. The operation then becomes unknown when its lease ends."""
    path, fields = f"{path_of(id)}/outcome", {"nonce": nonce, "outcome": outcome, "detail": detail}
    try:
        if result is not None:
            try:
                return (yield from request(link, path, exact.store(fields | {"result": result}))).operation
            except (Invalid, ValueError, TypeError, RecursionError) as error:  # that it happened matters more
                logger.warning("The result of operation %s was not stored, so a replay returns None: %s", id, error)
            except SendoffError:
                hurried = True  # a proxy may refuse or drop so large a body
        return (yield from request(link, path, exact.dumps(fields), patience=0 if hurried else None)).operation
    except SendoffError as error:
        logger.error("Operation %s ended as %r, but that could not be reported: %s", id, outcome, error)
        return None


@dataclass(frozen=True)
class Ending:
    operation: Operation
    ran: bool = False  # the function ran here and returned `value`
    value: Any = None
    error: Exception | None = None


def perform(
    link: Link,
    operation: Operation,
    prepare: Callable[[Operation], Callable[[], Any]],
    deadline: Deadline,
    no_effect: Exceptions,
    retry_on: Exceptions,
) -> Flow[Ending]:
    """See an operation through. `prepare` makes the call from the approved version, or raises `NoEffect`."""
    error: Exception | None = None
    while isinstance(held := (yield from claim(link, operation, deadline)), Claim):
        id = held.operation.id
        function = None
        try:
            function = prepare(held.operation)
            value = yield Call(function, {_claim: held}, heartbeats(link, id, held.nonce, held.lease))
        except Exception as raised:
            error = raised
        except GeneratorExit:
            raise
        except BaseException as stopped:  # Ctrl-C, or a cancelled task
            detail = f"It was stopped: {described(stopped)}"
            yield from report(link, id, held.nonce, "unknown", detail=detail, hurried=True)
            raise
        else:
            done = yield from report(link, id, held.nonce, "done", result=value)
            return Ending(done or _unreported(held.operation), True, value)
        verdict: Outcome = "failed" if function is None else _classify(error, no_effect, retry_on)
        result = error.result if isinstance(error, ToolError) else None
        told = yield from report(link, id, held.nonce, verdict, result=result, detail=described(error))
        operation = told or _unreported(held.operation)
    return Ending(held, error=error)


def _classify(error: Exception, no_effect: Exceptions, retry_on: Exceptions) -> Outcome:
    if isinstance(error, NoEffect):
        return "retry" if error.retry else "failed"
    if isinstance(error, ToolError):
        return "error"
    if isinstance(error, retry_on):
        return "retry"
    return "failed" if isinstance(error, no_effect) else "unknown"


def _unreported(operation: Operation) -> Operation:
    """What the server is going to say of it."""
    message = "It was started, and Sendoff could not be told how it ended. Do not repeat it: an admin settles it."
    return operation.model_copy(update={"state": "unknown", "message": message})


def stored_result(link: Link, operation: Operation) -> Flow[Any]:
    """Read again, since an `Operation` no longer tells the result's floats from its Decimals."""
    if operation.receipt is None or operation.receipt.result is None:
        return None
    reply = yield from request(link, path_of(operation))
    return (exact.restore(reply.response.content)["receipt"] or {}).get("result")
