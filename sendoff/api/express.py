"""Answers many single submissions, or many single decisions, as one set.

For a small request, a thread of its own and the way through Django cost several times more than the work
itself. So the server's front collects those that arrive together and brings them here. They go through the
same authentication, actions and presentation as the routes in `operations.py`, which take all the others.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from django.db import InterfaceError, OperationalError, connection
from starlette.types import Scope

from adapters import exact
from approvals import actions
from approvals.actions import Answer, Done, Refusal
from approvals.actions.answers import answer_of, in_order
from approvals.callers import Caller, authenticate
from content import intake
from sendoff.api import problems
from sendoff.api.endpoints import admitted
from sendoff.api.presenting import present
from sendoff.api.root import refusal_for
from sendoff.config import config
from sendoff.server.bridge import Reply

MAX_BYTES = 64 * 1024
_ROUTE = re.compile(r"/api/v1/operations(?:/([0-9a-f-]{36})/decision)?")
_HEADERS = [("Content-Type", "application/json"), ("X-Content-Type-Options", "nosniff")]


@dataclass(frozen=True)
class Call:
    token: str
    id: str | None  # of the operation to decide on; None for a submission
    body: bytes


def call_in(scope: Scope, body: bytes) -> Call | None:
    route = _ROUTE.fullmatch(scope["path"]) if scope["method"] == "POST" and len(body) <= MAX_BYTES else None
    scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    return Call(token.decode("latin-1").strip(), route[1], body) if route and scheme.lower() == b"bearer" else None


def answer(calls: Sequence[Call]) -> list[Reply | None]:
    """All submissions or all decisions. None leaves a call that could keep the others waiting to its route."""
    bodies = [answer_of(intake.read_json, call.body) for call in calls]
    quick = [(call, body) for call, body in zip(calls, bodies, strict=True) if _is_quick(call, body)]
    try:
        replies = iter(_answer(quick))
    except (OperationalError, InterfaceError) as error:
        connection.close()
        replies = iter([Reply.of(problems.response(refusal_for(error)))] * len(quick))
    except Exception:
        return [None] * len(calls)  # each on its own, so that one call's fault does not fail the others
    return [next(replies) if _is_quick(call, body) else None for call, body in zip(calls, bodies, strict=True)]


def _is_quick(call: Call, body: Any) -> bool:
    if not isinstance(body, dict):
        return False
    if call.id:
        return "payload" not in body
    channel = config().routes.get(name) if isinstance(name := body.get("channel"), str) else None
    return channel is not None and not channel.adapter.checks_outside


def _answer(calls: Sequence[tuple[Call, Any]]) -> list[Reply]:
    known: Callable[[str], Caller | None] = cache(partial(authenticate, via="api"))
    callers = [answer_of(admitted, known(call.token)) for call, _ in calls]
    act: Any = actions.decide_each if calls and calls[0][0].id else actions.submit_each
    requests = (
        caller if isinstance(caller, Refusal) else (caller, body, call.id) if call.id else (caller, body)
        for caller, (call, body) in zip(callers, calls, strict=True)
    )
    answers: list[Answer] = in_order(requests, act)
    masked = bool(calls and calls[0][0].id)  # only an agent can submit, and only a person decide
    views = iter(present([answer.operation for answer in answers if isinstance(answer, Done)], masked=masked))
    return [
        Reply(201 if answer.created else 200, _HEADERS, exact.dumps(next(views)))
        if isinstance(answer, Done)
        else Reply.of(problems.response(answer, masked=masked))
        for answer in answers
    ]
