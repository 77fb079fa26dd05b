"""A question for a person: which of a few choices, or values that fit a schema."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from pydantic import BaseModel

from sendoff_client import operations
from sendoff_client.drivers import Flow, Link
from sendoff_client.errors import not_done
from sendoff_client.models import Operation
from sendoff_client.operations import Options


def ask(
    link: Link,
    text: str,
    choices: Sequence[str] = (),
    *,
    schema: Mapping[str, Any] | type[BaseModel] | str | None = None,
    channel: str = "ask",
    timeout: float | None = None,
    repeats: bool = False,
    **options: Unpack[Options],
) -> Flow[Operation]:
    """Ask, and wait. Returns the operation with its `answer`, or raises `NotDone`: `Pending` if `timeout` runs out.

    Asking the same again finds the earlier question and its answer. With `repeats`, one that is answered is asked anew.
    """
    if isinstance(schema, type):
        schema = schema.model_json_schema()
    payload = {"text": text, "choices": choices, "schema": schema}
    operation = yield from operations.submit(link, channel, payload, **options)
    while operation.twin and not _may_join(operation, options, repeats):
        options["repeat_of"] = operation
        operation = yield from operations.submit(link, channel, payload, **options)
    if operation.underway:
        operation = yield from operations.wait(link, operation, timeout)
    if operation.state != "answered":
        raise not_done(operation)
    return operation


def _may_join(twin: Operation, options: Options, repeats: bool) -> bool:
    """The same words may be about another order, as a key, a run, a title or a reason shows."""
    if options.get("key") or (repeats and twin.state == "answered"):
        return False
    about = (options.get("run") or None, options.get("title") or "", options.get("reason") or "")
    return (twin.run, twin.title, twin.reason) == about
