"""The two clients, one blocking and one async. Their logic is in flows: see `drivers`."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from sendoff_client import asking, confirming, operations, steps
from sendoff_client.drivers import Flow, Link
from sendoff_client.gating import Action, Gate
from sendoff_client.models import Operation, RunSummary
from sendoff_client.operations import Options, Payload
from sendoff_client.performing import Exceptions
from sendoff_client.steps import StepOptions

P = ParamSpec("P")
T = TypeVar("T")


class _Proposing(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Any]], /
    ) -> Callable[P, Coroutine[Any, Any, Operation]]: ...
    @overload
    def __call__(self, function: Callable[P, Any], /) -> Callable[P, Operation]: ...


class _Client:
    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 60) -> None:
        """The defaults are $SENDOFF_URL and $SENDOFF_TOKEN. A request is repeated for up to `patience` seconds."""
        self.link = Link(url, token, patience, keeps_async_connections=isinstance(self, AsyncSendoff))

    def gate(
        self,
        channel: str = "tools",
        *,
        name: str | None = None,
        timeout: float | None = None,
        repeats: bool = False,
        unreviewed: Collection[str] = (),
        no_effect: Exceptions = (),
        retry_on: Exceptions = (),
        **options: Any,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorate a function, blocking or async, so that it runs only when approved, with the approved arguments.

        A call returns the function's result, or the stored one if it has run already. Otherwise it raises `NotDone`.
        An exception leaves the operation unknown, unless it is a `NoEffect` or is listed in `no_effect` or `retry_on`.
        `options` are those of `submit`; each may be a function of the dict of the call's arguments.
        """
        _require_parentheses(channel)

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            common = (self.link, function, channel, name or function.__name__, timeout, repeats, unreviewed, options)
            return Gate(*common, no_effect, retry_on).wrap()

        return decorate

    def proposal(
        self,
        channel: str,
        *,
        name: str | None = None,
        timeout: float | None = None,
        repeats: bool = False,
        unreviewed: Collection[str] = (),
        **options: Any,
    ) -> _Proposing:
        """Decorate a function that returns a payload. A call submits that, waits, and returns the operation."""
        _require_parentheses(channel)

        def decorate(function: Callable[..., Any]) -> Any:
            common = (self.link, function, channel, name or function.__name__, timeout, repeats, unreviewed, options)
            return Action(*common).wrap()

        return decorate


def _require_parentheses(channel: object) -> None:
    if not isinstance(channel, str):
        raise TypeError('The decorator takes the name of a channel: write @sendoff.gate() or @sendoff.proposal("mail")')


def _blocking(flow: Callable[Concatenate[Link, P], Flow[T]]) -> Callable[Concatenate[_Client, P], T]:
    @functools.wraps(flow)
    def method(self: _Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.link.drive(flow(self.link, *args, **kwargs))

    return _returning_its_result(method)


def _awaited(
    flow: Callable[Concatenate[Link, P], Flow[T]],
) -> Callable[Concatenate[_Client, P], Coroutine[Any, Any, T]]:
    @functools.wraps(flow)
    async def method(self: _Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.link.adrive(flow(self.link, *args, **kwargs))

    return _returning_its_result(method)


def _returning_its_result(method: Any) -> Any:
    """So that `help` shows `Operation` rather than the flow's generator type."""
    signature = inspect.signature(method)
    method.__signature__ = signature.replace(return_annotation=signature.return_annotation.__args__[-1])
    return method


class Sendoff(_Client, AbstractContextManager["Sendoff"]):
    """The blocking client. Threads may share one."""

    submit = _blocking(operations.submit)
    get = _blocking(operations.get)
    wait = _blocking(operations.wait)
    revise = _blocking(operations.revise)
    cancel = _blocking(operations.cancel)
    channels = _blocking(operations.channels)
    reviews = _blocking(operations.reviews)
    ask = _blocking(asking.ask)
    confirm = _blocking(confirming.confirm)
    list = _blocking(operations.operations)

    def run(self, name: str) -> "Run":
        return Run(self.link, name)

    def close(self) -> None:
        self.link.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSendoff(_Client, AbstractAsyncContextManager["AsyncSendoff"]):
    """The asyncio client. A wait holds a connection, but no thread."""

    submit = _awaited(operations.submit)
    get = _awaited(operations.get)
    wait = _awaited(operations.wait)
    revise = _awaited(operations.revise)
    cancel = _awaited(operations.cancel)
    channels = _awaited(operations.channels)
    reviews = _awaited(operations.reviews)
    ask = _awaited(asking.ask)
    confirm = _awaited(confirming.confirm)
    list = _awaited(operations.operations)

    def run(self, name: str) -> "AsyncRun":
        return AsyncRun(self.link, name)

    async def aclose(self) -> None:
        await self.link.aclose()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


@dataclass(frozen=True)
class _Run:
    link: Link
    name: str

    def _submit(self, name: str, channel: str, payload: Payload, options: Options) -> Flow[Operation]:
        options["run"] = self.name
        options["key"] = options.get("key") or steps.key_in(self.name, name)
        return operations.submit(self.link, channel, payload, **options)


class Run(_Run):
    """One piece of work. Give a rerun the same name."""

    def step(self, name: str, function: Callable[..., T], *args: Any, **options: Unpack[StepOptions]) -> T:
        """The recorded output of this step, calling `function(*args)` only if there is none.

        A crash just after the function ends loses the record, so the function must be safe to run twice.
        """
        return self.link.drive(steps.step(self.link, self.name, name, function, args, **options))

    def submit(self, name: str, channel: str, payload: Payload, **options: Unpack[Options]) -> Operation:
        """Submit under a key made of the run's name and `name`, so that a rerun gets the same operation."""
        return self.link.drive(self._submit(name, channel, payload, options))

    def summary(self) -> RunSummary:
        return self.link.drive(steps.summary(self.link, self.name))


class AsyncRun(_Run):
    """Like `Run`. A step's function may be async; a blocking one runs in a thread."""

    @overload
    async def step(
        self, name: str, function: Callable[..., Awaitable[T]], *args: Any, **options: Unpack[StepOptions]
    ) -> T: ...
    @overload
    async def step(self, name: str, function: Callable[..., T], *args: Any, **options: Unpack[StepOptions]) -> T: ...
    async def step(self, name: str, function: Callable[..., Any], *args: Any, **options: Unpack[StepOptions]) -> Any:
        return await self.link.adrive(steps.step(self.link, self.name, name, function, args, **options))

    async def submit(self, name: str, channel: str, payload: Payload, **options: Unpack[Options]) -> Operation:
        return await self.link.adrive(self._submit(name, channel, payload, options))

    async def summary(self) -> RunSummary:
        return await self.link.adrive(steps.summary(self.link, self.name))
