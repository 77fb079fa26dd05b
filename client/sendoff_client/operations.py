"""Submitting, reading, awaiting, revising and cancelling, as flows."""

import random
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack
from uuid import UUID, uuid4

from pydantic import BaseModel

from sendoff_client import exact
from sendoff_client.drivers import Flow, Link, Sleep
from sendoff_client.errors import Conflict, Refused, Unreachable
from sendoff_client.exchanges import Deadline, request
from sendoff_client.models import Operation, Review, ReviewOutcome, State

LONGEST_HOLD = 25.0  # shorter than the idle time-out of common proxies
Reference = Operation | str | UUID
Payload = Mapping[str, Any] | BaseModel | str


class Options(TypedDict, total=False):
    key: str | None
    run: str | None
    title: str
    reason: str
    warnings: Sequence[str]
    sources: Sequence[Mapping[str, str]]
    requested_by: str
    expires_in: int | None
    send_at: datetime | str | None  # with a zone
    repeat_of: Reference | None
    after: Reference | None
    callback_url: str | None  # under a prefix that an admin allowed


def _id_of(value: Any) -> Any:
    return value.id if isinstance(value, Operation) else value


def path_of(operation: Reference) -> str:
    try:
        return f"/operations/{UUID(str(_id_of(operation)).strip())}"
    except ValueError:
        raise Refused(f"{operation!r} is not the id of an operation.", 404, "not_found") from None


def submit(link: Link, channel: str, payload: Payload, **options: Unpack[Options]) -> Flow[Operation]:
    """Propose an action, and return at once.

    If the same content is already there under another key, that operation comes back with `twin` set.
    """
    fields = {name: _id_of(value) for name, value in options.items()}
    for name in ("send_at", "callback_url"):
        if fields.get(name) is None:  # an older server does not know it
            fields.pop(name, None)
    key = fields["key"] = options.get("key") or str(uuid4())
    body = exact.dumps({"channel": channel, "payload": payload, **fields})
    try:
        return (yield from request(link, "/operations", body)).operation
    except Conflict as conflict:
        if conflict.code != "twin":
            raise
        return conflict.operation.model_copy(update={"twin": True})
    except Unreachable as error:
        raise Unreachable(f"{error} It may have been stored; submit it again with the key {key}.", key) from None


def submit_again_if_done(link: Link, channel: str, payload: Payload, **options: Unpack[Options]) -> Flow[Operation]:
    """Like `submit`, but a twin that was sent is proposed anew, marked as a repeat."""
    operation = yield from submit(link, channel, payload, **options)
    if operation.twin and operation.state == "sent":
        options["repeat_of"] = operation
        return (yield from submit(link, channel, payload, **options))
    return operation


def get(link: Link, operation: Reference) -> Flow[Operation]:
    """The operation as it stands now."""
    return (yield from request(link, path_of(operation))).operation


def wait(link: Link, operation: Reference, timeout: float | None = None) -> Flow[Operation]:
    """Wait until it is no longer underway, or is yours to perform. It outlasts any outage of the server.

    When `timeout` runs out the operation comes back as last seen, still underway. That is not a failure.
    """
    deadline = Deadline(timeout)
    latest = operation if isinstance(operation, Operation) else None
    twin = latest is not None and latest.twin
    while True:
        # The first answer for a bare id is not held, so that there is something to return in an outage.
        held, patience = 0.0, deadline.left
        if latest:
            held, patience = min(deadline.left, LONGEST_HOLD), 0
        began = time.monotonic()
        try:
            query = {"wait": f"{held:.3f}"}
            reply = yield from request(link, path_of(operation), query=query, held=held, patience=patience)
            latest = reply.operation.model_copy(update={"twin": twin})
            if not latest.underway or latest.claimable:
                return latest
        except (Unreachable, Refused) as error:
            # Some proxies answer 404 while the server behind them restarts.
            passing = not isinstance(error, Refused) or error.status == 429 or error.code == "not_sendoff"
            if latest is None or not passing:
                raise
        if not deadline.left:
            return latest
        if held and time.monotonic() - began < 1:  # the server is down or stopping
            yield Sleep(min(deadline.left, random.uniform(0.2, 1)))


def revise(
    link: Link,
    operation: Operation,
    payload: Payload,
    *,
    sources: Sequence[Mapping[str, str]] | None = None,
    send_at: datetime | str | None = None,
) -> Flow[Operation]:
    """Replace the payload of the version that you hold. This voids any approval.

    Its time stays, unless `send_at` is a new one, or "now" to clear it.
    """
    fields: dict[str, Any] = {"version": operation.version, "payload": payload, "sources": sources}
    if send_at is not None:
        fields["send_at"] = send_at
    body = exact.dumps(fields)
    try:
        return (yield from request(link, f"{path_of(operation)}/revise", body)).operation
    except Conflict as conflict:
        now = conflict.operation
        if conflict.code == "stale" and (yield from _is_that_revision(link, now, operation, payload, send_at)):
            return now
        raise


def _is_that_revision(
    link: Link, now: Operation, seen: Operation, payload: Payload, send_at: datetime | str | None
) -> Flow[bool]:
    """Whether the next version is this very revision, whose reply was lost. Only the server can compare content."""
    has_changed = (now.payload, now.send_at) != (seen.payload, seen.send_at)
    if now.key and now.version == seen.version + 1 and not now.edited and has_changed:
        with suppress(Conflict):
            # A replay, or a conflict: it stores nothing.
            yield from submit(link, now.channel, payload, key=now.key, send_at=send_at or seen.send_at)
            return True
    return False


def cancel(link: Link, operation: Reference) -> Flow[Operation]:
    """Withdraw it. Raises `Conflict` if it is too late."""
    return (yield from request(link, f"{path_of(operation)}/cancel", "{}")).operation


def operations(
    link: Link, *, state: State | Sequence[State] = (), run: str | None = None, limit: int = 100
) -> Flow[list[Operation]]:
    """Your newest operations, up to `limit`."""
    query: dict[str, Any] = {"state": state if isinstance(state, str) else ",".join(state), "run": run or ""}
    return list(map(Operation.model_validate, (yield from _items(link, "/operations", query, limit))))


def reviews(
    link: Link, *, channel: str = "", outcome: ReviewOutcome | Sequence[ReviewOutcome] = (), limit: int = 20
) -> Flow[list[Review]]:
    """Your newest proposals beside what people approved, with their comments: examples for a prompt."""
    query = {"channel": channel, "outcome": outcome if isinstance(outcome, str) else ",".join(outcome)}
    return list(map(Review.model_validate, (yield from _items(link, "/reviews", query, limit))))


def _items(link: Link, path: str, query: dict[str, Any], limit: int) -> Flow[list[Any]]:
    found: list[Any] = []
    while len(found) < limit:
        page = (yield from request(link, path, query=query | {"limit": min(limit - len(found), 100)})).body
        found += page["items"]
        if not page["next"]:
            break
        query["cursor"] = page["next"]
    return found


def channels(link: Link) -> Flow[list[dict[str, Any]]]:
    """The channels that this token may use, each with its payload's schema."""
    return (yield from request(link, "/channels")).body["items"]
