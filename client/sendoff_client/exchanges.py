"""One request to the API, repeated until it is answered. Every call that this client makes is safe to repeat."""

import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from sendoff_client import exact
from sendoff_client.drivers import Flow, Link, Send, Sleep
from sendoff_client.errors import CapReached, Conflict, Invalid, Refused, SendoffError, Unreachable
from sendoff_client.models import Operation

ANSWER_TIMEOUT = 30.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 3.0
NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)


@dataclass(frozen=True)
class Reply:
    body: dict[str, Any]
    response: httpx.Response

    @property
    def operation(self) -> Operation:
        return Operation.model_validate(self.body)


def request(
    link: Link,
    path: str,
    body: str | None = None,
    *,
    query: dict[str, Any] | None = None,
    held: float = 0,
    patience: float | None = None,
) -> Flow[Reply]:
    """GET, or POST if there is a body. `held` is how long the server may hold its answer."""
    deadline = Deadline(link.patience if patience is None else patience)
    method, content = "GET", None
    if body is not None:
        method, content = "POST", exact.encode(body)
    pause = FIRST_PAUSE
    in_doubt = False
    while True:
        timeout = held + min(ANSWER_TIMEOUT, max(deadline.left - held, 5))
        asked = 0.0
        try:
            response = yield Send(method, f"/api/v1{path}", content, timeout, query)
        except httpx.RequestError as error:
            reason = f"{type(error).__name__}: {error}".removesuffix(": ")
            in_doubt = in_doubt or not isinstance(error, NOT_SENT)
        else:
            answer = json_in(response)
            if response.is_success and answer:
                return Reply(answer, response)
            refusal = refusal_in(link, response)
            # Some proxies answer 404 while the server behind them restarts, perhaps after it stored this request.
            restarting = in_doubt and response.status_code == 404 and "code" not in answer
            if response.status_code not in (408, 429) and response.status_code < 500 and not restarting:
                raise refusal
            asked = retry_after(response)
            reason = str(refusal)
            in_doubt = in_doubt or response.status_code != 429
            if not in_doubt and asked >= deadline.left:
                raise refusal
        if asked >= deadline.left:
            raise Unreachable(f"Sendoff at {link.url} gave no answer ({reason}).")
        yield Sleep(min(max(asked, pause * random.uniform(0.5, 1)), deadline.left))
        pause = min(pause * 2, LONGEST_PAUSE)


def retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0


def json_in(response: httpx.Response) -> dict[str, Any]:
    with suppress(ValueError):
        body = exact.loads(response.content)
        if isinstance(body, dict):
            return body
    return {}


def refusal_in(link: Link, response: httpx.Response) -> SendoffError:
    problem, status = json_in(response), response.status_code
    if not {"code", "detail"} <= problem.keys():
        moved = f", pointing to {response.headers['Location']}" if response.has_redirect_location else ""
        message = f"{link.url} answered {status}{moved}, and not as Sendoff does. Check SENDOFF_URL and any proxy."
        return Refused(message, status, "not_sendoff")
    if problem.get("operation"):
        return Conflict(problem["detail"], problem["code"], Operation.model_validate(problem["operation"]))
    kind: type[Refused] = Refused
    if status in (413, 422):
        kind = Invalid
    elif problem["code"] == "cap_reached":
        kind = CapReached
    return kind(problem["detail"], status, problem["code"], problem.get("errors", ()))
