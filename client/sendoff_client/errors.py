"""What the client raises, and the exceptions by which your own code tells it what happened."""

from collections.abc import Sequence
from typing import Any

from sendoff_client.models import Operation


class SendoffError(Exception):
    def __str__(self) -> str:
        return str(self.args[0])  # the other arguments are there so that it can be pickled


class Unreachable(SendoffError):
    """No answer came, so the request may or may not have been stored. Repeating it with `key` is safe."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message, key)
        self.key = key


class Refused(SendoffError):
    """Sendoff answered, and did not do it. `errors` lists each fault's `path` and `message`."""

    def __init__(self, message: str, status: int, code: str, errors: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message, status, code, errors)
        self.status, self.code, self.errors = status, code, list(errors)


class Invalid(Refused):
    """The content is at fault. Nothing was stored."""


class CapReached(Refused):
    """The run has spent its cap, so the step did not start."""


class Conflict(Refused):
    """`operation` is in the way: its key has other content, it has moved on, or it is too late."""

    def __init__(self, message: str, code: str, operation: Operation) -> None:
        super().__init__(message, 409, code)
        self.operation, self.args = operation, (message, code, operation)


class NotDone(SendoffError):
    """A gated call has no result. The subclass says why, and `operation.message` what to do."""

    def __init__(self, operation: Operation) -> None:
        super().__init__(operation)
        self.operation = operation


class Pending(NotDone):
    """The wait ran out. Call again with the same arguments to go on waiting."""


class Rejected(NotDone):
    """Rejected, cancelled or expired."""


class ChangesRequested(NotDone):
    """What the reviewer asks for is in `operation.comment`."""


class Failed(NotDone):
    """Approved, but it certainly took no effect."""


class Unknown(NotDone):
    """It may have taken effect. Do not repeat it: an admin settles it."""


class RanWithError(NotDone):
    """It ran, and reported an error. Part of it may have been done."""


def not_done(operation: Operation) -> NotDone:
    if operation.ran_with_error:
        return RanWithError(operation)
    if operation.underway:
        return Pending(operation)
    if operation.state in ("rejected", "cancelled", "expired"):
        return Rejected(operation)
    return {"changes_requested": ChangesRequested, "failed": Failed}.get(operation.state, Unknown)(operation)


class NoEffect(Exception):
    """Raise it in a gated function to promise that nothing happened. With `retry`, the function may run again."""

    def __init__(self, reason: str = "", *, retry: bool = False) -> None:
        super().__init__(reason)
        self.retry = retry


class ToolError(Exception):
    """Raise it in a gated function whose work ran to its end and failed, as a command does with a non-zero status."""

    def __init__(self, reason: str = "", *, result: Any = None) -> None:
        super().__init__(reason)
        self.result = result


class Unavailable(Exception):
    """Raise it in a step whose source did not answer. `run.step` records that, then raises it."""


def described(error: BaseException, limit: int = 1900) -> str:
    """An exception as text that the server can store."""
    if isinstance(error, NoEffect | ToolError | Unavailable):
        return storable(str(error), limit)
    return storable(f"{type(error).__name__}: {error}", limit)


def storable(text: str, limit: int = 1900) -> str:
    return text.encode(errors="replace").decode().replace("\0", "?").removesuffix(": ")[:limit]
