"""Functions that need a person's approval: those that the agent runs, and those that only describe a send."""

import functools
import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from sendoff_client import exact, operations
from sendoff_client.drivers import Call, Flow, Link
from sendoff_client.errors import Conflict, Invalid, NoEffect, not_done
from sendoff_client.exchanges import Deadline
from sendoff_client.models import Operation
from sendoff_client.operations import Options
from sendoff_client.performing import Ending, Exceptions, perform, stored_result
from sendoff_client.signatures import Signature, as_result_of

logger = logging.getLogger("sendoff_client")


@dataclass(frozen=True)
class Invocation:
    """One call's arguments by name."""

    reviewed: Mapping[str, Any]
    unreviewed: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Action:
    """A function that returns a payload, which Sendoff delivers."""

    link: Link
    function: Callable[..., Any]
    channel: str
    name: str
    timeout: float | None
    repeats: bool
    unreviewed: Collection[str]
    options: Mapping[str, Any]  # each a value, or a function of the call's arguments

    def __post_init__(self) -> None:
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError(f"{self.name} is a generator, whose work would be done after its approval has ended")
        strange = self.options.keys() - Options.__annotations__.keys()
        if strange:
            raise TypeError(f"{min(strange)!r} is not an option; they are: {', '.join(Options.__annotations__)}")
        self.signature = Signature(self.function, self.unreviewed)

    def payload(self, call: Invocation) -> Flow[Any]:
        return (yield Call(self.signature.call({**self.signature.typed(call.reviewed), **call.unreviewed})))

    def propose(self, call: Invocation, identity: object = None) -> Flow[Operation]:
        """`identity` tells this call from any other. It makes the key, unless the action names its own."""
        payload = yield from self.payload(call)
        arguments = {**self.signature.typed(call.reviewed), **call.unreviewed}
        options = {name: value(arguments) if callable(value) else value for name, value in self.options.items()}
        identified = identity is not None and not options.get("key")
        if identified:
            options["key"] = exact.key_of(self.channel, self.name, options.get("run"), identity)
        submit = operations.submit_again_if_done if self.repeats else operations.submit
        try:
            return (yield from submit(self.link, self.channel, payload, **options))
        except Conflict as conflict:
            if not identified:
                raise
            return conflict.operation  # the same call, though its payload came out otherwise: it may hold the time

    def finish(self, call: Invocation, operation: Operation, timeout: float | None) -> Flow[Ending]:
        return Ending((yield from operations.wait(self.link, operation, timeout)))

    def result(self, ending: Ending) -> Flow[Any]:
        yield from ()
        return ending.operation

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Flow[Any]:
        call = Invocation(*self.signature.split(args, kwargs))
        operation = yield from self.propose(call)
        return (yield from self.result((yield from self.finish(call, operation, self.timeout))))

    def wrap(self) -> Any:
        """A real function, blocking or async like the original, so that methods and frameworks still work."""

        def blocking(*args: Any, **kwargs: Any) -> Any:
            return self.link.drive(self.run(args, kwargs))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await self.link.adrive(self.run(args, kwargs))

        wrapper = awaited if inspect.iscoroutinefunction(self.function) else blocking
        cast(Any, functools.update_wrapper(wrapper, self.function)).__sendoff__ = self
        return wrapper


@dataclass
class Gate(Action):
    """A function that the agent itself runs, with the approved arguments."""

    no_effect: Exceptions = ()
    retry_on: Exceptions = ()

    def payload(self, call: Invocation) -> Flow[Any]:
        yield from ()
        return {"tool": self.name, "arguments": self.signature.shown(call.reviewed)}

    def finish(self, call: Invocation, operation: Operation, timeout: float | None) -> Flow[Ending]:
        shown = self.signature.shown(call.reviewed)

        def prepare(approved: Operation) -> Callable[[], Any]:
            try:
                arguments = self.signature.approved(approved_arguments(approved, self.name), shown)
            except Invalid as error:
                raise NoEffect(f"Not run after its edit. {error}") from error
            return self.signature.call({**arguments, **call.unreviewed})

        return perform(self.link, operation, prepare, Deadline(timeout), self.no_effect, self.retry_on)

    def result(self, ending: Ending) -> Flow[Any]:
        if ending.ran:
            return ending.value
        if not ending.operation.sent:
            raise not_done(ending.operation) from ending.error
        if ending.operation.twin:
            logger.warning("%s was not run again: operation %s has done the same.", self.name, ending.operation.id)
        return as_result_of(self.function, (yield from stored_result(self.link, ending.operation)))


def approved_arguments(operation: Operation, tool: str) -> dict[str, Any]:
    """An approval of another tool is no approval of this one."""
    payload = operation.payload or {}
    if payload.get("tool") != tool.strip():
        raise NoEffect(f"Not run: the approved version names the tool {payload.get('tool')!r}, not {tool!r}.")
    return payload.get("arguments", {})
