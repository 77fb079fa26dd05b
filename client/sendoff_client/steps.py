"""The steps of a run, recorded so that a rerun does only what is unfinished."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, TypedDict
from uuid import uuid4

from sendoff_client import exact
from sendoff_client.drivers import Call, Flow, Link
from sendoff_client.errors import Invalid, Refused, SendoffError, Unavailable, described
from sendoff_client.exchanges import Reply, request
from sendoff_client.models import RunSummary
from sendoff_client.performing import Exceptions
from sendoff_client.signatures import as_result_of

logger = logging.getLogger("sendoff_client")

Cost = Decimal | float


class StepOptions(TypedDict, total=False):
    cost: Cost
    unavailable_on: Exceptions
    returns: Any


@dataclass
class _Attempt:
    """One try at a step."""

    run: str
    name: str
    cost: Decimal
    warnings: list[str] = field(default_factory=list)
    empty: bool | None = None
    nonce: str = field(default_factory=lambda: uuid4().hex)

    def record(self, link: Link, outcome: str, output: Any = None) -> Flow[Reply]:
        fields = {"run": self.run, "name": self.name, "cost": self.cost, "nonce": self.nonce, "outcome": outcome}
        body = fields | {"output": output, "warning": " ".join(self.warnings)[:2000]}
        return request(link, "/runs/steps", exact.store(body))

    def record_error(self, link: Link, outcome: str, error: Exception) -> Flow[None]:
        self.warnings.insert(0, described(error))
        try:
            yield from self.record(link, outcome)
        except SendoffError as unrecorded:
            if outcome == "unavailable":  # the caller may go on without it, and reviewers would not be warned
                raise
            logger.error("The failure of step %r could not be recorded: %s", self.name, unrecorded)


_current: ContextVar[_Attempt] = ContextVar("sendoff_step")


def note_step(*, cost: Cost = 0, warning: str = "", empty: bool | None = None) -> None:
    """Inside a step: add to its cost, warn the run's reviewers, or say whether it found nothing."""
    current = _current.get(None)
    if current is None:
        raise SendoffError("note_step() works only inside a function that run.step() calls.")
    current.cost += Decimal(str(cost))
    if warning:
        current.warnings.append(warning)
    if empty is not None:
        current.empty = empty


def step(
    link: Link,
    run: str,
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    cost: Cost = 0,
    unavailable_on: Exceptions = (),
    returns: Any = None,
) -> Flow[Any]:
    reply = yield from request(link, "/runs/steps/start", exact.dumps({"run": run, "name": name, "cost": cost}))
    if reply.body["step"]:
        return as_result_of(function, exact.restore(reply.response.content)["step"]["output"], returns)
    current = _Attempt(run, name, Decimal(str(cost)))
    try:
        output = yield Call(partial(function, *args), {_current: current})
    except Exception as error:
        unavailable = isinstance(error, (Unavailable, unavailable_on))
        yield from current.record_error(link, "unavailable" if unavailable else "failed", error)
        if unavailable and not isinstance(error, Unavailable):
            raise Unavailable(described(error)) from error
        raise
    if current.empty is None:
        current.empty = isinstance(output, list | tuple | dict | set) and not output
    try:
        reply = yield from current.record(link, "empty" if current.empty else "done", output)
    except (Invalid, ValueError) as error:
        unfit = Invalid(f"The output of step {name!r} cannot be recorded. {error}", 422, "invalid")
        yield from current.record_error(link, "failed", unfit)
        raise unfit from error
    # The recorded output, not ours: another process may have been first, and a rerun must see the same.
    return as_result_of(function, exact.restore(reply.response.content)["output"], returns)


def summary(link: Link, run: str) -> Flow[RunSummary]:
    try:
        return RunSummary.model_validate((yield from request(link, "/runs/summary", query={"run": run})).body)
    except Refused as error:
        if error.code != "not_found":
            raise
        return RunSummary(run=run, sentence=f'Run "{run}" has done nothing yet.')


def key_in(run: str, name: str) -> str:
    """Readable where that is unambiguous and fits."""
    key = f"{run}/{name}"
    return key if "/" not in name and len(key) <= 255 else exact.key_of(run, name)
